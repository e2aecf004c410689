//! A config with its manifests and scenarios, checked against each other.

pub(crate) mod config;
pub(crate) mod manifests;
mod policies;
mod references;
pub(crate) mod scenario;
mod servers;
pub(crate) mod source;
pub(crate) mod workload;

use std::path::Path;

use self::{
    config::Config,
    manifests::{Declared, Manifests, Print, declared_hooks},
    references::KnownNames,
    scenario::Scenario,
    source::Problems,
};
use crate::k8s::{
    object::Fields,
    registration::{Hook, Phase},
};

#[derive(Clone, Debug)]
pub(crate) struct Project {
    pub config: Config,
    pub manifests: Manifests,
    /// The hooks that the manifests declare. Servers and steps may register more.
    pub hooks: Vec<Declared<Hook>>,
    /// Whether the manifests or a scenario have a mutating policy.
    pub has_mutating_policies: bool,
    /// Whether a step may register hooks. This is unknown until the scenarios have been read.
    steps_register_hooks: Option<bool>,
}

/// How much of a project is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reading {
    WithoutScenarios,
    /// With the scenarios, if their folder exists.
    WithScenariosIfAny,
    WithScenarios,
}

impl Project {
    /// Reads the manifests that a config names, and checks the two against each other.
    pub fn new(mut config: Config, print: Print, problems: &mut Problems) -> Self {
        // A key that could not be read would count as missing.
        if problems.is_empty() {
            config.check(problems);
        }
        let manifests = Manifests::load(&config, print, problems);
        // With a manifest unread, the workload that seems to be missing may be in it.
        if problems.is_empty() {
            servers::complete(&mut config, &manifests, problems);
        }
        for mask in &mut config.mask {
            mask.add_kinds(manifests.objects().filter(|object| object.is_crd()));
        }
        let mut hooks = Vec::new();
        for document in &manifests.installed {
            let declared = declared_hooks(&document.value, &document.place);
            hooks.extend(problems.keep(declared).unwrap_or_default());
        }
        // With a manifest or an entry unread, a name that seems unknown may be in it.
        if !config.is_deployed() && problems.is_empty() {
            for hook in &hooks {
                problems.keep(hook.entry(&config.webhooks));
            }
        }
        let has_mutating_policies = policies::enable_mutating(&mut config, manifests.objects());
        Self {
            has_mutating_policies,
            config,
            manifests,
            hooks,
            steps_register_hooks: None,
        }
    }

    /// Reads a project, and gives every mistake at once. `adjust` applies the caller's settings.
    pub fn load(
        path: &Path,
        adjust: impl FnOnce(&mut Config),
        reading: Reading,
        print: Print,
    ) -> Result<(Self, Vec<Scenario>), Problems> {
        let mut problems = Problems::default();
        let Some(mut config) = Config::read(path, &mut problems) else {
            return Err(problems);
        };
        adjust(&mut config);
        let mut project = Self::new(config, print, &mut problems);
        let folder = project.config.root.join(&project.config.scenarios);
        let scenarios = match reading {
            Reading::WithScenarios => project.scenarios(&mut problems),
            Reading::WithScenariosIfAny if folder.exists() => project.scenarios(&mut problems),
            Reading::WithScenariosIfAny | Reading::WithoutScenarios => Vec::new(),
        };
        if !scenarios.is_empty() {
            let mut objects = scenarios.iter().flat_map(Scenario::objects);
            let registers = objects.any(|object| object.is_registration() || object.converts());
            project.steps_register_hooks = Some(registers);
        }
        if !project.has_mutating_policies {
            let objects = scenarios.iter().flat_map(Scenario::objects);
            project.has_mutating_policies = policies::enable_mutating(&mut project.config, objects);
        }
        problems.or((project, scenarios))
    }

    /// Whether an entry of `webhooks` is of no use until some hook leads to it.
    pub fn needs_hooks_of(&self, index: usize) -> bool {
        match self.steps_register_hooks {
            Some(registers) => !registers,
            None => self.config.webhooks[index].from.is_some(),
        }
    }

    /// Whether some server is left to register its hooks itself, so that their names are not known.
    pub fn has_self_registering_server(&self) -> bool {
        let entries = &self.config.webhooks;
        let mut registrations = self
            .manifests
            .objects()
            .filter(|object| object.is_registration());
        let has_empty = registrations.any(|object| object.items("/webhooks").is_empty());
        entries.iter().enumerate().any(|(index, entry)| {
            let mut admission = self
                .hooks
                .iter()
                .filter(|hook| hook.phase != Phase::Conversion);
            let has_hooks = admission.any(|hook| hook.entry(entries) == Ok(index));
            entry.has_account() && (has_empty || !has_hooks)
        })
    }

    /// Whether some server is likely to read and change its registrations.
    pub fn has_self_managing_server(&self) -> bool {
        let mut admission = self
            .hooks
            .iter()
            .filter(|hook| hook.phase != Phase::Conversion);
        self.config
            .webhooks
            .iter()
            .any(|entry| entry.from.is_some())
            || admission.any(|hook| hook.rules.is_empty())
    }

    /// A project with the default config and the given manifests.
    #[cfg(test)]
    pub fn of_objects(objects: &[serde_json::Value]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let list = serde_json::json!({"apiVersion": "v1", "kind": "List", "items": objects});
        std::fs::write(folder.path().join("list.json"), list.to_string()).unwrap();
        let config = folder.path().join("admitkit.yaml");
        std::fs::write(&config, "manifests: [list.json]").unwrap();
        let no_command: Print = |_, _, _| unreachable!("the config names no command");
        Self::load(&config, |_| {}, Reading::WithoutScenarios, no_command)
            .unwrap()
            .0
    }

    /// Whether an environment that was started for one serves the other.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.config.place.text() == other.config.place.text()
            && self.manifests.objects().eq(other.manifests.objects())
    }

    /// Reads the scenarios, and checks the names that they use.
    pub fn scenarios(&self, problems: &mut Problems) -> Vec<Scenario> {
        let are_names_known = problems.is_empty();
        let scenarios = scenario::load(&self.config, problems);
        if are_names_known {
            self.check_names(&scenarios, problems);
        }
        scenarios
    }

    /// Finds the hooks, policies and custom kinds that scenarios name and the manifests lack.
    pub fn check_names(&self, scenarios: &[Scenario], problems: &mut Problems) {
        if self.config.is_deployed() {
            return;
        }
        let known = KnownNames::of(self);
        for scenario in scenarios {
            known.check(scenario, problems);
        }
    }
}
