//! How a snapshot names a step's request. Users store this text, so it must not change.

use super::Located;
use crate::{
    k8s::object::Fields,
    project::{config::serde_name, scenario::Action},
};

/// The step's object as `Kind/name`, or the kind alone for a collection.
pub fn subject(action: &Action, located: &Located) -> String {
    if !located.name.is_empty() {
        return located.title();
    }
    let kind = &located.resource.kind;
    let prefix = action
        .object()
        .map_or("", |object| object.text("/metadata/generateName"));
    if prefix.is_empty() {
        kind.clone()
    } else {
        format!("{kind}/{prefix}{{generated}}")
    }
}

/// What is unusual about how the step asked, such as "dry run".
pub fn options(action: &Action, located: &Located, own_namespace: &str) -> Vec<String> {
    let mut options = Vec::new();
    if !located.namespace.is_empty() && located.namespace != own_namespace {
        options.push(format!("in {}", located.namespace));
    }
    options.extend(action.selector.clone());
    options.extend(action.subresource.clone());
    if action.api_version.is_some() {
        options.push(located.resource.version.clone());
    }
    if let Some(user) = &action.user {
        options.push(format!("as {}", user.name));
    }
    if action.dry_run {
        options.push("dry run".to_owned());
    }
    if action.bypass {
        options.push("bypass".to_owned());
    }
    if let Some(fault) = &action.fault {
        options.push(format!("fault: {}", serde_name(fault.with)));
    }
    options
}
