//! KuberLogicService: a database gets at least the default resources, keeps its type, and never
//! loses disk.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{
    definition::Definition,
    kind::{Hook, Kind},
    rules::{Context, Rules, admit},
};
use crate::{
    admission::{
        defaults::Defaults,
        lazy::IntOrString,
        object::Object,
        refusal::{FieldError, Refusal},
        resource::Resource,
        review::Operation::{Create, Update},
    },
    values::{
        go_types::{EACH, GoField, GoType},
        quantity::Quantity,
    },
};

pub const KIND: Kind = Kind {
    resource: Spec::RESOURCE,
    hooks: &[
        Hook::mutating("mkuberlogicservice.kuberlogic.com", &[Create, Update]),
        Hook::validating("vkuberlogicservice.kuberlogic.com", &[Create, Update]),
    ],
    rights: &[],
    definitions: &[Definition::of::<Spec>(Spec::RESOURCE, &["kls"])],
    admit: admit::<Spec>,
};

// These are the defaults, and on create also the minimums.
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

#[derive(Default, Deserialize, JsonSchema)]
struct Amounts {
    cpu: Option<IntOrString>,
    memory: Option<IntOrString>,
}

impl Rules for Spec {
    const RESOURCE: Resource = Resource {
        group: "kuberlogic.com",
        version: "v1",
        kind: "KuberLogicService",
        plural: "kuberlogicservices",
    };

    const GO_FIELDS: &[GoField] = &[
        (&["replicas"], GoType::Int32),
        (&["resources", "limits", EACH], GoType::Quantity),
        (&["resources", "requests", EACH], GoType::Quantity),
    ];

    async fn defaults(new: &Object<Self>, _: &Context<'_>) -> Result<Defaults, Refusal> {
        let spec = &new.spec;
        let mut defaults = Defaults::default();
        if spec.volume_size.is_empty() {
            defaults.set(&["spec", "volumeSize"], VOLUME_SIZE);
        }
        if spec.resources.limits.is_none() {
            let limits = json!({"cpu": LIMIT_CPU, "memory": LIMIT_MEMORY});
            defaults.set(&["spec", "resources", "limits"], limits);
        }
        if spec.resources.requests.is_none() {
            let requests = json!({"cpu": REQUEST_CPU, "memory": REQUEST_MEMORY});
            defaults.set(&["spec", "resources", "requests"], requests);
        }
        match (spec.r#type.as_str(), spec.version.as_str()) {
            ("postgresql", "") => defaults.set(&["spec", "version"], "13"),
            ("mysql", "") => defaults.set(&["spec", "version"], "5.7.26"),
            _ => {}
        }
        Ok(defaults)
    }

    async fn create(new: &Object<Self>, _: &Context<'_>) -> Result<(), Refusal> {
        let none = Amounts::default();
        let limits = new.spec.resources.limits.as_ref().unwrap_or(&none);
        let requests = new.spec.resources.requests.as_ref().unwrap_or(&none);

        let mut errors = Vec::new();
        for (subject, written, minimum) in [
            ("limits cpu", &limits.cpu, LIMIT_CPU),
            ("limits memory", &limits.memory, LIMIT_MEMORY),
            ("requests cpu", &requests.cpu, REQUEST_CPU),
            ("requests memory", &requests.memory, REQUEST_MEMORY),
        ] {
            errors.extend(too_small(subject, &amount(written.as_ref()), minimum));
        }
        match volume_size(&new.spec) {
            Ok(size) => errors.extend(too_small("volume size", &size, VOLUME_SIZE)),
            Err(error) => errors.push(error.to_string()),
        }
        collected(errors)
    }

    async fn update(
        new: &Object<Self>,
        old: &Object<Self>,
        _: &Context<'_>,
    ) -> Result<(), Refusal> {
        let (new, old) = (&new.spec, &old.spec);
        let mut errors = Vec::new();
        if new.r#type != old.r#type {
            errors.push("type can not be changed".to_owned());
        }
        if new.volume_size != old.volume_size {
            match (volume_size(new), volume_size(old)) {
                (Err(error), _) => errors.push(error.to_string()),
                (Ok(new), Ok(old)) if new < old => {
                    errors.push("volume size can not be decreased".to_owned());
                }
                // This includes the repair of a stored size that does not parse.
                (Ok(_), _) => {}
            }
        }
        collected(errors)
    }

    fn unless_valid(_: &Object<Self>, errors: Vec<FieldError>) -> Result<(), Refusal> {
        collected(errors.iter().map(ToString::to_string).collect())
    }
}

/// A missing amount counts as zero. One that does not parse has been refused as a Go field.
fn amount(written: Option<&IntOrString>) -> Quantity {
    written
        .and_then(|written| Quantity::from_json(written.raw()).ok())
        .unwrap_or_default()
}

fn volume_size(spec: &Spec) -> Result<Quantity, FieldError> {
    let size = &spec.volume_size;
    size.parse()
        .map_err(|error| FieldError::invalid("spec.volumeSize", size, error))
}

fn too_small(subject: &str, amount: &Quantity, minimum: &'static str) -> Option<String> {
    (*amount < Quantity::literal(minimum)).then(|| format!("{subject} is too small, min {minimum}"))
}

/// Refuses with a line for each error, unless there are none.
fn collected(errors: Vec<String>) -> Result<(), Refusal> {
    if errors.is_empty() {
        return Ok(());
    }
    let lines: String = errors.into_iter().map(|error| error + "\n").collect();
    Err(Refusal::forbidden(format_args!(
        "Collected errors:\n{lines}"
    )))
}
