//! How a snapshot names a step's request. Users store this text, so it must not change.

use super::Located;
use crate::{
    k8s::object::Fields,
    project::{
        config::serde_name,
        scenario::{Action, FieldValidation},
    },
    transcript::Subject,
};

/// The step's object, or the kind alone for a collection.
pub fn subject(action: &Action, located: &Located) -> Subject {
    let prefix = action
        .object()
        .map_or("", |object| object.text("/metadata/generateName"));
    let name = if located.name.is_empty() && !prefix.is_empty() {
        format!("{prefix}{{generated}}")
    } else {
        located.name.clone()
    };
    let kind = located.resource.kind.clone();
    Subject { kind, name }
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
    if action.field_validation != FieldValidation::Strict {
        options.push(format!(
            "fieldValidation: {}",
            serde_name(action.field_validation)
        ));
    }
    if action.bypass {
        options.push("bypass".to_owned());
    }
    if let Some(fault) = &action.fault {
        options.push(format!("fault: {}", serde_name(fault.with)));
    }
    options
}
