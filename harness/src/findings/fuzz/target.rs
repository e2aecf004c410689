//! The kinds to fuzz, with their schemas and the scenarios' examples of them.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;

use crate::{
    api::{Reply, Request, Resource},
    coverage::deciders,
    environment::{Environment, Error},
    findings::fuzz::continued,
    manifest::Rule,
    object::Fields,
    scenario::{Scenario, Verb},
};

/// For a rule that matches everything: the kinds that such hooks are written for.
const COMMON: [&str; 8] = [
    "Pod",
    "Deployment",
    "StatefulSet",
    "Job",
    "Service",
    "ConfigMap",
    "Secret",
    "Ingress",
];

pub struct Target {
    pub resource: Arc<Resource>,
    pub verbs: Vec<Verb>,
    pub schema: Value,
    /// The OpenAPI document, which the schema's references point into.
    pub document: Arc<Value>,
    pub examples: Vec<Value>,
    contexts: Vec<Scenario>,
}

impl Target {
    pub async fn all(
        environment: &Environment,
        scenarios: &[Scenario],
    ) -> Result<Vec<Self>, Error> {
        let (project, discovery) = (&environment.project, environment.discovery());
        let rules: Vec<_> = deciders(project, project.hooks.iter().map(|hook| &**hook))
            .into_iter()
            .flat_map(|decider| decider.rules)
            .collect();
        let mut documents: BTreeMap<String, Arc<Value>> = BTreeMap::new();
        let mut targets = Vec::new();
        for resource in discovery
            .preferred()
            .filter(|resource| resource.can("create") && resource.can("delete"))
        {
            let is_it = |object: &&Value| {
                object.kind() == resource.kind && object.group() == resource.group
            };
            let contexts: Vec<_> = scenarios
                .iter()
                .filter(|scenario| scenario.objects().any(|object| is_it(&object)))
                .cloned()
                .collect();
            let is_custom = project
                .manifests
                .objects()
                .any(|crd| crd.is_crd() && crd.text("/spec/group") == resource.group);
            let is_likely =
                is_custom || !contexts.is_empty() || COMMON.contains(&resource.kind.as_str());
            let matches = |rule: &Rule| {
                let is_named = rule.resources.contains(&resource.plural);
                rule.has_group(&resource.group)
                    && rule.has_resource(&resource.plural, "")
                    && (is_named || is_likely)
            };
            let verbs = [
                (Verb::Create, crate::k8s::operation::Operation::Create),
                (Verb::Update, crate::k8s::operation::Operation::Update),
                (Verb::Delete, crate::k8s::operation::Operation::Delete),
            ]
            .into_iter();
            let verbs: Vec<_> = verbs
                .filter(|(_, op)| {
                    rules
                        .iter()
                        .any(|rule| matches(rule) && rule.has_operation(*op))
                })
                .map(|v| v.0)
                .collect();
            if verbs.is_empty() {
                continue;
            }
            let path = format!(
                "/openapi/v3{}",
                resource
                    .collection("")
                    .trim_end_matches(&resource.plural)
                    .trim_end_matches('/')
            );
            if documents
                .get(&path)
                .is_none_or(|document| schema(document, resource).is_none())
            {
                let has_it = |reply: &Reply| schema(&reply.body, resource).is_some();
                let reply = environment
                    .api()
                    .until(
                        &format!("the schema of {}", resource.kind),
                        Request::get(&path),
                        has_it,
                    )
                    .await;
                documents.insert(path.clone(), Arc::new(reply?.body));
            }
            let document = documents[&path].clone();
            let examples = contexts
                .iter()
                .flat_map(Scenario::objects)
                .filter(|object| is_it(object) && object.api_version() == resource.api_version())
                .cloned()
                .collect();
            let schema = schema(&document, resource).cloned().unwrap_or_default();
            targets.push(Self {
                resource: resource.clone(),
                verbs,
                schema,
                document,
                examples,
                contexts,
            });
        }
        Ok(targets)
    }

    /// The namespace and `given` for a batch.
    pub fn context(&self, random: &mut fastrand::Rng) -> Scenario {
        let context = random
            .choice(&self.contexts)
            .map(|scenario| continued(scenario, 0, []))
            .unwrap_or_default();
        Scenario {
            serial: context.serial || !self.resource.namespaced,
            ..context
        }
    }
}

fn schema<'a>(document: &'a Value, resource: &Resource) -> Option<&'a Value> {
    let is_it = |gvk: &Value| {
        gvk["kind"] == resource.kind
            && gvk["group"] == resource.group
            && gvk["version"] == resource.version
    };
    document["components"]["schemas"]
        .as_object()?
        .values()
        .find(|schema| {
            schema
                .items("/x-kubernetes-group-version-kind")
                .iter()
                .any(is_it)
        })
}
