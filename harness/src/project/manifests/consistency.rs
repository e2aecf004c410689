//! Mistakes in the manifests that no cluster would report, and that would leave something untested.

use std::collections::BTreeSet;

use super::{Manifests, selection};
use crate::{
    k8s::{
        crd,
        object::{ADMISSION_GROUP, Fields, MUTATING, VALIDATING},
        policy::{MUTATING_BINDING, MUTATING_POLICY, VALIDATING_BINDING, VALIDATING_POLICY},
    },
    project::{
        config::Config,
        source::{Document, Problem, Problems},
    },
};

const ADMISSION_KINDS: [&str; 6] = [
    MUTATING,
    VALIDATING,
    VALIDATING_POLICY,
    VALIDATING_BINDING,
    MUTATING_POLICY,
    MUTATING_BINDING,
];

/// All manifests must have been read, since what seems to be missing may be in one that was not.
pub fn check(manifests: &Manifests, config: &Config, problems: &mut Problems) {
    check_selection("include", &config.include, manifests, config, problems);
    check_selection("exclude", &config.exclude, manifests, config, problems);
    for document in &manifests.installed {
        problems.keep(check_group(document, manifests));
    }
    if !config.is_deployed() {
        check_bindings(manifests, problems);
    }
}

fn check_selection(
    key: &str,
    entries: &[String],
    manifests: &Manifests,
    config: &Config,
    problems: &mut Problems,
) {
    let documents = manifests.installed.iter().chain(&manifests.skipped);
    let objects = documents.map(|document| &document.value);
    for (index, entry) in entries.iter().enumerate() {
        if objects.clone().any(|one| selection::names(entry, one)) {
            continue;
        }
        let known: BTreeSet<_> = if entry.contains('/') {
            objects.clone().map(Fields::title).collect()
        } else {
            objects.clone().map(|one| one.kind().to_owned()).collect()
        };
        let message = format!("`{key}` names `{entry}`, which is not among the manifests");
        let place = config.place.at(key).at(index);
        problems.add(place.problem(message).suggest(entry, known));
    }
}

/// An object in a group that nobody serves is left out, as cert-manager's are. So a slip in the
/// group of a registration, policy or CRD would leave out the very thing that is to be tested.
fn check_group(Document { value, place }: &Document, manifests: &Manifests) -> Result<(), Problem> {
    let kind = value.kind();
    let group = if ADMISSION_KINDS.contains(&kind) {
        ADMISSION_GROUP
    } else if kind == crd::KIND {
        crd::GROUP
    } else {
        return Ok(());
    };
    if value.group() == group || manifests.crd(value.group(), kind).is_some() {
        return Ok(());
    }
    let version = value.api_version().rsplit('/').next().unwrap_or_default();
    let message = format!("there is no {kind} in {}", value.api_version());
    let problem = place.at("apiVersion").problem(message);
    Err(problem.help(format_args!("did you mean `{group}/{version}`?")))
}

/// The API server ignores a binding whose policy does not exist.
fn check_bindings(manifests: &Manifests, problems: &mut Problems) {
    for binding in &manifests.bindings {
        let policies = manifests.policies.iter();
        if policies.clone().any(|policy| policy.is_bound_by(binding)) {
            continue;
        }
        let name = &binding.spec.policy_name;
        let message = format!("the manifests have no policy `{name}` for this binding");
        let candidates = policies.filter(|policy| policy.phase == binding.phase);
        let problem = binding.place.at("spec").at("policyName").problem(message);
        problems.add(problem.suggest(name, candidates.map(|policy| &policy.name)));
    }
}
