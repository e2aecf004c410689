//! KuberLogicService: a database gets at least the default resources, keeps its type, and never loses disk.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Context, Hook, Kind, Phase, Resource, Rules, admit};
use crate::{
    admission::defaults::Defaults,
    admission::object::Object,
    admission::refusal::{FieldError, Refusal},
    admission::review::Operation::{Create, Update},
    kinds::Definition,
    values::quantity::Quantity,
};

const SERVICES: Resource = Resource {
    group: "kuberlogic.com",
    version: "v1",
    kind: "KuberLogicService",
    plural: "kuberlogicservices",
};

pub const KIND: Kind = Kind {
    resource: SERVICES,
    hooks: &[
        Hook {
            phase: Phase::Mutate,
            name: "mkuberlogicservice.kuberlogic.com",
            operations: &[Create, Update],
        },
        Hook {
            phase: Phase::Validate,
            name: "vkuberlogicservice.kuberlogic.com",
            operations: &[Create, Update],
        },
    ],
    needs: &[],
    definitions: &[Definition::of::<Spec>(SERVICES, &["kls"])],
    admit: admit::<Spec>,
};

// The defaults, which are also the minimums.
const LIMIT_CPU: &str = "250m";
const LIMIT_MEMORY: &str = "500M";
const REQUEST_CPU: &str = "10m";
const REQUEST_MEMORY: &str = "50M";
const VOLUME_SIZE: &str = "1G";

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    #[schemars(extend("enum" = ["postgresql", "mysql", "redis"]))]
    r#type: String,
    version: String,
    volume_size: String,
    resources: Resources,
}

#[derive(Default, Deserialize, JsonSchema)]
struct Resources {
    limits: Option<Amounts>,
    requests: Option<Amounts>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
struct Amounts {
    cpu: Option<Value>,
    memory: Option<Value>,
}

impl Rules for Spec {
    async fn defaults(
        Object { spec, .. }: &Object<Self>,
        _: &Context<'_>,
    ) -> Result<Defaults, Refusal> {
        let mut defaults = Defaults::default();
        if spec.volume_size.is_empty() {
            defaults.set(&["spec", "volumeSize"], VOLUME_SIZE);
        }
        if spec.resources.limits.is_none() {
            defaults.set(
                &["spec", "resources", "limits"],
                json!({"cpu": LIMIT_CPU, "memory": LIMIT_MEMORY}),
            );
        }
        if spec.resources.requests.is_none() {
            defaults.set(
                &["spec", "resources", "requests"],
                json!({"cpu": REQUEST_CPU, "memory": REQUEST_MEMORY}),
            );
        }
        match (spec.r#type.as_str(), spec.version.as_str()) {
            ("postgresql", "") => defaults.set(&["spec", "version"], "13"),
            ("mysql", "") => defaults.set(&["spec", "version"], "5.7.26"),
            _ => {}
        }
        Ok(defaults)
    }

    async fn create(Object { spec, .. }: &Object<Self>, _: &Context<'_>) -> Result<(), Refusal> {
        let limits = spec.resources.limits.clone().unwrap_or_default();
        let requests = spec.resources.requests.clone().unwrap_or_default();
        let minimums = [
            (
                "limits cpu",
                "spec.resources.limits.cpu",
                limits.cpu,
                LIMIT_CPU,
            ),
            (
                "limits memory",
                "spec.resources.limits.memory",
                limits.memory,
                LIMIT_MEMORY,
            ),
            (
                "requests cpu",
                "spec.resources.requests.cpu",
                requests.cpu,
                REQUEST_CPU,
            ),
            (
                "requests memory",
                "spec.resources.requests.memory",
                requests.memory,
                REQUEST_MEMORY,
            ),
            (
                "volume size",
                "spec.volumeSize",
                Some(spec.volume_size.as_str().into()),
                VOLUME_SIZE,
            ),
        ];
        collected(
            minimums
                .into_iter()
                .filter_map(|(subject, path, value, minimum)| {
                    match value
                        .as_ref()
                        .map_or(Ok(Quantity::default()), Quantity::from_json)
                    {
                        Ok(amount) if minimum.parse().is_ok_and(|minimum| amount >= minimum) => {
                            None
                        }
                        Ok(_) => Some(format!("{subject} is too small, min {minimum}")),
                        Err(error) => Some(FieldError::invalid(path, value, error).to_string()),
                    }
                }),
        )
    }

    fn update(
        Object { spec: new, .. }: &Object<Self>,
        Object { spec: old, .. }: &Object<Self>,
    ) -> Result<(), Refusal> {
        let mut errors = Vec::new();
        if new.r#type != old.r#type {
            errors.push("type can not be changed".to_owned());
        }
        if new.volume_size != old.volume_size {
            match (new.volume_size.parse::<Quantity>(), old.volume_size.parse()) {
                (Err(error), _) => {
                    errors.push(
                        FieldError::invalid("spec.volumeSize", &new.volume_size, error).to_string(),
                    );
                }
                (Ok(new), Ok(old)) if new < old => {
                    errors.push("volume size can not be decreased".to_owned())
                }
                // This includes the repair of a stored size that does not parse.
                (Ok(_), _) => {}
            }
        }
        collected(errors)
    }
}

fn collected(errors: impl IntoIterator<Item = String>) -> Result<(), Refusal> {
    let lines: String = errors.into_iter().map(|error| error + "\n").collect();
    if lines.is_empty() {
        Ok(())
    } else {
        Err(Refusal::forbidden(format_args!(
            "Collected errors:\n{lines}"
        )))
    }
}
