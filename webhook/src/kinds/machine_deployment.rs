//! MachineDeployment: rollout defaults, and a selector that matches its own machines in its own cluster.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{Context, Hook, Kind, Phase, Resource, Rules, admit};
use crate::{
    admission::defaults::Defaults,
    admission::object::{Labels, Object, text},
    admission::refusal::{FieldError, Refusal},
    admission::review::Operation::{Create, Update},
    kinds::Definition,
    values::selector::{LabelSelector, is_label_value},
};

const DEPLOYMENTS: Resource = Resource {
    group: "cluster.x-k8s.io",
    version: "v1alpha3",
    kind: "MachineDeployment",
    plural: "machinedeployments",
};

pub const KIND: Kind = Kind {
    resource: DEPLOYMENTS,
    hooks: &[
        Hook {
            phase: Phase::Mutate,
            name: "default.machinedeployment.cluster.x-k8s.io",
            operations: &[Create, Update],
        },
        Hook {
            phase: Phase::Validate,
            name: "validation.machinedeployment.cluster.x-k8s.io",
            operations: &[Create, Update],
        },
    ],
    needs: &[],
    definitions: &[Definition {
        scales: true,
        older_versions: &["v1alpha2"],
        ..Definition::of::<Spec>(DEPLOYMENTS, &["md"])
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
    max_surge: Option<Value>,
    max_unavailable: Option<Value>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Template {
    metadata: TemplateMetadata,
}

#[derive(Default, Deserialize, JsonSchema)]
struct TemplateMetadata {
    labels: Option<Labels>,
}

impl Rules for Spec {
    async fn defaults(
        Object { metadata, spec }: &Object<Self>,
        _: &Context<'_>,
    ) -> Result<Defaults, Refusal> {
        let mut defaults = Defaults::default();
        for (field, value, default) in [
            ("replicas", spec.replicas, 1),
            ("minReadySeconds", spec.min_ready_seconds, 0),
            ("revisionHistoryLimit", spec.revision_history_limit, 1),
            (
                "progressDeadlineSeconds",
                spec.progress_deadline_seconds,
                600,
            ),
        ] {
            if value.is_none() {
                defaults.set(&["spec", field], default);
            }
        }

        let Strategy {
            r#type,
            rolling_update,
        } = &spec.strategy;
        if r#type.is_empty() {
            defaults.set(&["spec", "strategy", "type"], ROLLING_UPDATE);
        }
        if r#type.is_empty() || r#type == ROLLING_UPDATE {
            if rolling_update.max_surge.is_none() {
                defaults.set(&["spec", "strategy", "rollingUpdate", "maxSurge"], 1);
            }
            if rolling_update.max_unavailable.is_none() {
                defaults.set(&["spec", "strategy", "rollingUpdate", "maxUnavailable"], 0);
            }
        }

        // An empty selector would adopt every machine of the cluster, so it gets the deployment's name.
        if spec.selector == LabelSelector::default() {
            let generated = metadata.generated_name();
            spec.select(
                &mut defaults,
                DEPLOYMENT_LABEL,
                generated.as_ref().unwrap_or(&metadata.name),
            );
            if let Some(name) = generated {
                defaults.set(&["metadata", "name"], name);
            }
        }
        let cluster = text(spec.cluster_name.as_ref());
        spec.select(&mut defaults, CLUSTER_LABEL, cluster);
        // The API server would refuse a bad label before the validating hook could say where it came from.
        if is_label_value(cluster) && lacks(Some(&metadata.labels), CLUSTER_LABEL, cluster) {
            defaults.set(&["metadata", "labels", CLUSTER_LABEL], cluster);
        }
        Ok(defaults)
    }

    async fn create(new: &Object<Self>, _: &Context<'_>) -> Result<(), Refusal> {
        Refusal::unless_valid(
            &DEPLOYMENTS,
            &new.metadata.name,
            new.spec.selector_error(None).into_iter().collect(),
        )
    }

    fn update(
        Object {
            metadata,
            spec: new,
        }: &Object<Self>,
        old: &Object<Self>,
    ) -> Result<(), Refusal> {
        let mut errors = Vec::from_iter(new.selector_error(Some(&old.spec.selector)));
        if text(new.cluster_name.as_ref()) != text(old.spec.cluster_name.as_ref()) {
            errors.push(FieldError::invalid(
                "spec.clusterName",
                &new.cluster_name,
                "field is immutable",
            ));
        }
        Refusal::unless_valid(&DEPLOYMENTS, &metadata.name, errors)
    }
}

fn lacks(labels: Option<&Labels>, label: &str, value: &str) -> bool {
    labels
        .and_then(|labels| labels.get(label))
        .is_none_or(|held| held != value)
}

/// The selector as its user wrote it.
fn without_cluster(selector: &LabelSelector) -> LabelSelector {
    let mut selector = selector.clone();
    selector.match_labels.remove(CLUSTER_LABEL);
    selector
}

impl Spec {
    /// Puts a label in both the selector and the machines' template.
    fn select(&self, defaults: &mut Defaults, label: &'static str, value: &str) {
        if lacks(Some(&self.selector.match_labels), label, value) {
            defaults.set(&["spec", "selector", "matchLabels", label], value);
        }
        if lacks(self.template.metadata.labels.as_ref(), label, value) {
            defaults.set(&["spec", "template", "metadata", "labels", label], value);
        }
    }

    fn selector_error(&self, stored: Option<&LabelSelector>) -> Option<FieldError> {
        let labels = self.template.metadata.labels.as_ref();
        match self.selector.parse() {
            Ok(selector) if selector.matches(labels.unwrap_or(&Labels::new())) => None,
            Ok(selector) => Some(FieldError::invalid(
                "spec.template.labels",
                labels,
                format_args!("must match spec.selector \"{selector}\""),
            )),
            Err(_) if stored.map(without_cluster) == Some(without_cluster(&self.selector)) => None,
            Err(error) => Some(FieldError::invalid("spec.selector", &self.selector, error)),
        }
    }
}
