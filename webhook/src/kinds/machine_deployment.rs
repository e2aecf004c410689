//! MachineDeployment: rollout defaults, and a selector that matches its own machines in its own
//! cluster.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    definition::Definition,
    kind::{Hook, Kind},
    rules::{Context, Rules, admit},
};
use crate::{
    admission::{
        defaults::Defaults,
        lazy::{IntOrString, Labels, ShortLabels},
        object::{Object, or_empty},
        refusal::{FieldError, Refusal},
        resource::Resource,
        review::Operation::{Create, Update},
    },
    values::{
        go_types::{GoField, GoType},
        selector::{LabelSelector, is_label_value},
    },
};

pub const KIND: Kind = Kind {
    resource: Spec::RESOURCE,
    hooks: &[
        Hook::mutating(
            "default.machinedeployment.cluster.x-k8s.io",
            &[Create, Update],
        ),
        Hook::validating(
            "validation.machinedeployment.cluster.x-k8s.io",
            &[Create, Update],
        ),
    ],
    rights: &[],
    definitions: &[Definition {
        has_scale: true,
        older_versions: &["v1alpha2"],
        ..Definition::of::<Spec>(Spec::RESOURCE, &["md"])
    }],
    admit: admit::<Spec>,
};

const CLUSTER_LABEL: &str = "cluster.x-k8s.io/cluster-name";
const DEPLOYMENT_LABEL: &str = "cluster.x-k8s.io/deployment-name";
const ROLLING_UPDATE: &str = "RollingUpdate";

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    cluster_name: Option<String>,
    replicas: Option<i64>,
    min_ready_seconds: Option<i64>,
    revision_history_limit: Option<i64>,
    progress_deadline_seconds: Option<i64>,
    strategy: Strategy,
    selector: LabelSelector,
    template: Template,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Strategy {
    r#type: String,
    rolling_update: RollingUpdate,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct RollingUpdate {
    max_surge: Option<IntOrString>,
    max_unavailable: Option<IntOrString>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Template {
    metadata: TemplateMetadata,
}

#[derive(Default, Deserialize, JsonSchema)]
struct TemplateMetadata {
    labels: Option<ShortLabels>,
}

impl Rules for Spec {
    const RESOURCE: Resource = Resource {
        group: "cluster.x-k8s.io",
        version: "v1alpha3",
        kind: "MachineDeployment",
        plural: "machinedeployments",
    };

    const GO_FIELDS: &[GoField] = &[
        (&["minReadySeconds"], GoType::Int32),
        (&["progressDeadlineSeconds"], GoType::Int32),
        (&["replicas"], GoType::Int32),
        (&["revisionHistoryLimit"], GoType::Int32),
        (
            &["strategy", "rollingUpdate", "maxSurge"],
            GoType::IntOrString,
        ),
        (
            &["strategy", "rollingUpdate", "maxUnavailable"],
            GoType::IntOrString,
        ),
        (&["template", "spec", "nodeDrainTimeout"], GoType::Duration),
    ];

    async fn defaults(new: &Object<Self>, _: &Context<'_>) -> Result<Defaults, Refusal> {
        let mut defaults = Defaults::default();
        default_numbers(&new.spec, &mut defaults);
        default_strategy(&new.spec.strategy, &mut defaults);
        default_labels(new, &mut defaults);
        Ok(defaults)
    }

    async fn create(new: &Object<Self>, _: &Context<'_>) -> Result<(), Refusal> {
        Self::unless_valid(new, Vec::from_iter(selector_error(&new.spec, None)))
    }

    async fn update(
        new: &Object<Self>,
        old: &Object<Self>,
        _: &Context<'_>,
    ) -> Result<(), Refusal> {
        let mut errors = Vec::from_iter(selector_error(&new.spec, Some(&old.spec.selector)));
        let cluster = &new.spec.cluster_name;
        if or_empty(cluster.as_ref()) != or_empty(old.spec.cluster_name.as_ref()) {
            errors.push(FieldError::invalid(
                "spec.clusterName",
                cluster,
                "field is immutable",
            ));
        }
        Self::unless_valid(new, errors)
    }
}

/// An explicit zero is kept.
fn default_numbers(spec: &Spec, defaults: &mut Defaults) {
    for (field, written, default) in [
        ("replicas", spec.replicas, 1),
        ("minReadySeconds", spec.min_ready_seconds, 0),
        ("revisionHistoryLimit", spec.revision_history_limit, 1),
        (
            "progressDeadlineSeconds",
            spec.progress_deadline_seconds,
            600,
        ),
    ] {
        if written.is_none() {
            defaults.set(&["spec", field], default);
        }
    }
}

fn default_strategy(strategy: &Strategy, defaults: &mut Defaults) {
    match strategy.r#type.as_str() {
        "" => defaults.set(&["spec", "strategy", "type"], ROLLING_UPDATE),
        ROLLING_UPDATE => {}
        _ => return,
    }
    if strategy.rolling_update.max_surge.is_none() {
        defaults.set(&["spec", "strategy", "rollingUpdate", "maxSurge"], 1);
    }
    if strategy.rolling_update.max_unavailable.is_none() {
        defaults.set(&["spec", "strategy", "rollingUpdate", "maxUnavailable"], 0);
    }
}

fn default_labels(Object { metadata, spec }: &Object<Spec>, defaults: &mut Defaults) {
    // An empty selector would adopt every machine of the cluster.
    if spec.selector.is_empty() {
        let generated = metadata.generated_name();
        select(
            spec,
            DEPLOYMENT_LABEL,
            generated.as_ref().unwrap_or(&metadata.name),
            defaults,
        );
        if let Some(name) = generated {
            defaults.set(&["metadata", "name"], name);
        }
    }
    let cluster = or_empty(spec.cluster_name.as_ref());
    select(spec, CLUSTER_LABEL, cluster, defaults);
    // The API server would refuse a bad label before the validating hook could name its source.
    if is_label_value(cluster) && !has_label(&metadata.labels, CLUSTER_LABEL, cluster) {
        defaults.set(&["metadata", "labels", CLUSTER_LABEL], cluster);
    }
}

/// Puts a label in both the selector and the machines' template.
fn select(spec: &Spec, key: &'static str, value: &str, defaults: &mut Defaults) {
    if !has_label(&spec.selector.match_labels, key, value) {
        defaults.set(&["spec", "selector", "matchLabels", key], value);
    }
    let template_labels = spec.template.metadata.labels.as_ref();
    if !template_labels.is_some_and(|labels| has_label(labels, key, value)) {
        defaults.set(&["spec", "template", "metadata", "labels", key], value);
    }
}

fn has_label<const MOST: usize>(labels: &Labels<MOST>, key: &str, value: &str) -> bool {
    labels.get(key).is_some_and(|held| held == value)
}

/// The selector must parse, unless it is the `stored` one, and must match the template's labels.
fn selector_error(spec: &Spec, stored: Option<&LabelSelector>) -> Option<FieldError> {
    let selector = match spec.selector.parse() {
        Ok(selector) => selector,
        Err(_) if stored.is_some_and(|stored| is_unchanged(&spec.selector, stored)) => return None,
        Err(error) => return Some(FieldError::invalid("spec.selector", &spec.selector, error)),
    };
    let labels = spec.template.metadata.labels.as_ref();
    if selector.matches(labels.unwrap_or(&Labels::default())) {
        return None;
    }
    let detail = format!("must match spec.selector \"{selector}\"");
    Some(FieldError::invalid("spec.template.labels", labels, detail))
}

/// Compares two selectors as their user wrote them, without the label that the defaults add.
fn is_unchanged(new: &LabelSelector, old: &LabelSelector) -> bool {
    let (mut new_labels, mut old_labels) = (new.match_labels.sorted(), old.match_labels.sorted());
    new_labels.remove(CLUSTER_LABEL);
    old_labels.remove(CLUSTER_LABEL);
    new_labels == old_labels && new.match_expressions == old.match_expressions
}
