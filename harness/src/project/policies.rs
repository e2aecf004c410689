//! What a project's policies ask of the API server.

use serde_json::Value;

use super::config::Config;
use crate::k8s::{
    object::{ADMISSION_GROUP, Fields},
    policy::is_mutating_kind,
};

/// The versions of Kubernetes, by minor number, in which mutating policies became alpha, beta and
/// stable.
const ALPHA: u32 = 32;
const BETA: u32 = 34;
const STABLE: u32 = 36;

/// Whether there is a mutating policy among `objects`. If so, turns the feature on.
pub fn enable_mutating<'a>(
    config: &mut Config,
    mut objects: impl Iterator<Item = &'a Value>,
) -> bool {
    let found =
        objects.find(|object| object.group() == ADMISSION_GROUP && is_mutating_kind(object.kind()));
    if let Some(policy) = found {
        add_flags(config, policy.api_version());
    }
    found.is_some()
}

/// The API server reads policies in its newest API version, whichever they are written in. The
/// flags come first, so that the user's own win.
fn add_flags(config: &mut Config, api_version: &str) {
    let versions: &[_] = match config.kubernetes.minor {
        ..ALPHA => return,
        ALPHA..BETA => &["v1alpha1"],
        BETA..STABLE => &["v1alpha1", "v1beta1"],
        STABLE.. if api_version.ends_with("/v1") => return,
        STABLE.. => &["v1beta1"],
    };
    let apis: Vec<_> = versions
        .iter()
        .map(|version| format!("{ADMISSION_GROUP}/{version}=true"))
        .collect();
    let mut flags = vec![format!("--runtime-config={}", apis.join(","))];
    if config.kubernetes.minor < STABLE {
        flags.push("--feature-gates=MutatingAdmissionPolicy=true".to_owned());
    }
    config.api_server_args.splice(..0, flags);
}
