//! A container's environment variables.

use std::{collections::BTreeMap, sync::LazyLock};

use k8s_openapi::api::core::v1::{Container, EnvFromSource, EnvVarSource};
use regex::{Captures, Regex};

use super::{
    fields,
    sources::{Source, Sources},
};
use crate::hooks::server::Error;

pub type Variables = BTreeMap<String, String>;

static REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\$|\$\((?<name>[^)]*)\)").expect("a literal pattern"));

/// Replaces each `$(NAME)` that is known, and `$$` by `$`, as the kubelet does.
pub fn expand(text: &str, variables: &Variables) -> String {
    let expanded = REFERENCE.replace_all(text, |found: &Captures| match found.name("name") {
        Some(name) => variables
            .get(name.as_str())
            .map_or(&found[0], String::as_str)
            .to_owned(),
        None => "$".to_owned(),
    });
    expanded.into_owned()
}

/// The container's variables. Those in `own` win, and their sources are not even read.
pub async fn resolve(
    container: &Container,
    sources: &Sources,
    own: Variables,
) -> Result<Variables, Error> {
    let mut variables = Variables::new();
    for all in container.env_from.iter().flatten() {
        variables.extend(all_of(all, sources).await?);
    }
    variables.extend(own.clone());
    for variable in container.env.iter().flatten() {
        if own.contains_key(&variable.name) {
            continue;
        }
        let written = variable.value.as_deref().unwrap_or_default();
        let value = match &variable.value_from {
            Some(from) => value_of(from, sources).await?,
            None => Some(expand(written, &variables)),
        };
        variables.extend(value.map(|value| (variable.name.clone(), value)));
    }
    Ok(variables)
}

async fn all_of(from: &EnvFromSource, sources: &Sources) -> Result<Variables, Error> {
    let (source, optional) = match (&from.secret_ref, &from.config_map_ref) {
        (Some(secret), _) => (Source::Secret(secret.name.clone()), secret.optional),
        (_, Some(map)) => (Source::ConfigMap(map.name.clone()), map.optional),
        (None, None) => return Ok(Variables::new()),
    };
    let data = sources.read(&source).await?;
    if data.is_none() && optional != Some(true) {
        return Err(Error::PodLacks(source.to_string()));
    }
    let prefix = from.prefix.as_deref().unwrap_or_default();
    let variables = data.into_iter().flatten().map(|(key, value)| {
        (
            format!("{prefix}{key}"),
            String::from_utf8_lossy(&value).into_owned(),
        )
    });
    Ok(variables.collect())
}

async fn value_of(from: &EnvVarSource, sources: &Sources) -> Result<Option<String>, Error> {
    if let Some(field) = &from.field_ref {
        return Ok(Some(fields::field(&sources.pod, &field.field_path)));
    }
    if let Some(resource) = &from.resource_field_ref {
        return Ok(fields::resource(&sources.container, resource));
    }
    let (source, key, optional) = match (&from.secret_key_ref, &from.config_map_key_ref) {
        (Some(secret), _) => (
            Source::Secret(secret.name.clone()),
            &secret.key,
            secret.optional,
        ),
        (_, Some(map)) => (Source::ConfigMap(map.name.clone()), &map.key, map.optional),
        (None, None) => return Ok(None),
    };
    let is_optional = optional == Some(true);
    let data = sources.data(&source, is_optional).await?;
    match data.get(key) {
        Some(value) => Ok(Some(String::from_utf8_lossy(value).into_owned())),
        None if is_optional => Ok(None),
        None => Err(Error::PodLacks(format!("the key `{key}` of {source}"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_are_expanded_once_and_only_if_known() {
        let variables = Variables::from([("A".into(), "$(B)".into()), ("B".into(), "b".into())]);
        let expanded = expand("$(A) $(B) $(C) $$(B) $B $(", &variables);
        assert_eq!(expanded, "$(B) b $(C) $(B) $B $(");
    }
}
