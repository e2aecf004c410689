//! A config with its manifests and scenarios, checked against each other.

pub(crate) mod config;
pub(crate) mod manifests;
mod printer;
pub(crate) mod scenario;
pub(crate) mod source;

use std::{collections::BTreeSet, path::Path};

use crate::{
    config::Config,
    input::Problems,
    manifest::{Hook, Manifests, Phase},
    object::{ADMISSION_GROUP, Fields},
    scenario::Scenario,
};

#[derive(Clone, Debug)]
pub(crate) struct Project {
    pub config: Config,
    pub manifests: Manifests,
    pub hooks: Vec<Hook>,
}

impl Project {
    pub fn new(mut config: Config, problems: &mut Problems) -> Self {
        // A key that could not be read would count as missing.
        if problems.0.is_empty() {
            config.check(problems);
        }
        let manifests = Manifests::load(
            &config,
            |command, place| printer::print(command, &config.root, place),
            problems,
        );
        config
            .mask
            .iter_mut()
            .for_each(|mask| mask.add_kinds(manifests.objects().filter(|object| object.is_crd())));
        let hooks = manifests.hooks();
        // With a manifest or an entry unread, a name that seems unknown may be in it.
        if !config.is_deployed() && problems.0.is_empty() {
            for hook in &hooks {
                problems.keep(hook.entry(&config.webhooks));
            }
        }
        Self {
            config,
            manifests,
            hooks,
        }
    }

    /// Reads everything, and gives every mistake at once. `adjust` applies the caller's own settings.
    pub fn load(
        path: &Path,
        adjust: impl FnOnce(&mut Config),
        with_scenarios: bool,
    ) -> Result<(Self, Vec<Scenario>), Problems> {
        let mut problems = Problems::default();
        let Some(mut config) = Config::read(path, &mut problems) else {
            return Err(problems);
        };
        adjust(&mut config);
        let project = Self::new(config, &mut problems);
        let scenarios = if with_scenarios {
            project.scenarios(&mut problems)
        } else {
            Vec::new()
        };
        problems.or((project, scenarios))
    }

    /// Whether an environment that was started for one serves the other.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.config.place.text() == other.config.place.text()
            && self.manifests.objects().eq(other.manifests.objects())
    }

    pub fn scenarios(&self, problems: &mut Problems) -> Vec<Scenario> {
        let are_names_known = problems.0.is_empty() && !self.config.is_deployed();
        let scenarios = scenario::load(&self.config, problems);
        if are_names_known {
            for scenario in &scenarios {
                self.check_names(scenario, problems);
            }
        }
        scenarios
    }

    /// Finds the hooks, policies and custom kinds that a scenario names and the manifests lack.
    fn check_names(&self, scenario: &Scenario, problems: &mut Problems) {
        if scenario
            .objects()
            .any(|object| object.group() == ADMISSION_GROUP || object.is_crd())
        {
            return;
        }
        let hooks: BTreeSet<_> = self
            .hooks
            .iter()
            .filter(|h| h.phase != Phase::Conversion)
            .map(|h| h.name.as_str())
            .collect();
        let policies = self
            .manifests
            .objects()
            .filter(|object| object.is_policy())
            .map(Fields::name);
        let deciders: BTreeSet<_> = hooks.iter().copied().chain(policies).collect();
        for step in scenario.all_steps() {
            let faulted = step
                .action
                .fault
                .iter()
                .map(|fault| ("fault", &fault.hook, &hooks));
            let expected = step
                .expect
                .hooks
                .iter()
                .flatten()
                .map(|name| ("expect", name, &hooks));
            for (key, name, known) in faulted
                .chain(expected)
                .chain(step.expect.by.iter().map(|by| ("expect", by, &deciders)))
            {
                if !known.contains(name.as_str()) {
                    let problem = step.place.at(key).problem(format_args!(
                        "the manifests have no hook or policy `{name}`"
                    ));
                    problems.add(problem.suggest(name, known));
                }
            }
            let Some(object) = step
                .action
                .object()
                .filter(|_| step.action.subresource.is_none())
            else {
                continue;
            };
            let crds = self
                .manifests
                .objects()
                .filter(|crd| crd.is_crd() && crd.text("/spec/group") == object.group());
            let kinds: Vec<_> = crds.map(|crd| crd.text("/spec/names/kind")).collect();
            if !kinds.is_empty() && !kinds.contains(&object.kind()) {
                let problem = step.place.problem(format_args!(
                    "{} has no kind `{}`",
                    object.group(),
                    object.kind()
                ));
                problems.add(problem.suggest(object.kind(), kinds));
            }
        }
    }
}
