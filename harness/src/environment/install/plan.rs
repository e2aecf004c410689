//! Sorts the manifests into the stages of an installation.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::{
    input::{Document, Place},
    manifest::Rule,
    object::{Fields, RBAC_GROUP},
    project::Project,
    runtime::fingerprint,
};

#[derive(Default)]
pub struct Plan {
    // The foundation: the same on every run and free of secrets, so a seed may hold it.
    pub namespaces: Vec<Document>,
    pub crds: Vec<Document>,
    pub rights: Vec<Document>,
    pub early_policies: Vec<Document>,

    pub converting_crds: Vec<Document>,
    pub fixtures: Vec<Document>,
    /// A policy that loads before its parameters' CRD is served denies everything for half a minute.
    pub late_policies: Vec<Document>,
    pub registrations: Vec<Document>,
    /// Of kinds that convert, which needs the webhook.
    pub converted_fixtures: Vec<Document>,
    pub uses_tap: bool,
    /// For each entry of `webhooks`, the namespace and name of the account that it runs as.
    pub accounts: Vec<(String, String)>,
}

pub fn generated(value: Value) -> Document {
    Document {
        value,
        place: Place::named("admitkit's own objects"),
    }
}

pub fn binding(name: &str, subject: &Value) -> Value {
    json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRoleBinding",
        "metadata": {"name": name},
        "roleRef": {"apiGroup": RBAC_GROUP, "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [subject],
    })
}

fn account(namespace: &str, name: &str) -> Document {
    generated(
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"namespace": namespace, "name": name}}),
    )
}

impl Plan {
    pub fn new(project: &Project) -> Self {
        let mut plan = Self::default();
        if project.config.is_deployed() {
            return plan;
        }
        let objects = project.manifests.objects();
        let crds = objects.clone().filter(|object| object.is_crd());
        let defines = |crd: &Value, object: &Value| {
            crd.text("/spec/group") == object.group()
                && crd.text("/spec/names/kind") == object.kind()
        };
        // A policy that lacks its parameter may refuse even the request that creates it.
        let judges_own_kind = |policy: &Value| {
            let mut rules = policy
                .items("/spec/matchConstraints/resourceRules")
                .iter()
                .filter_map(|rule| crate::k8s::view::read::<Rule>(rule).ok());
            let parameter = &policy["spec"]["paramKind"];
            let plural = parameter.kind().to_lowercase() + "s";
            parameter.is_object()
                && rules
                    .any(|rule| rule.has_group(parameter.group()) && rule.has_resource(&plural, ""))
        };
        let are_policies_late = objects
            .clone()
            .filter(|object| object.is_policy())
            .any(|policy| {
                judges_own_kind(policy)
                    || crds
                        .clone()
                        .any(|crd| defines(crd, &policy["spec"]["paramKind"]))
            });
        for document in &project.manifests.installed {
            let object = &document.value;
            let is_policy = object.is_policy() || object.is_policy_binding();
            let stage = match object {
                _ if object.is_namespace() => &mut plan.namespaces,
                _ if object.converts() => &mut plan.converting_crds,
                _ if object.is_crd() => &mut plan.crds,
                _ if object.group() == RBAC_GROUP || object.kind() == "ServiceAccount" => {
                    &mut plan.rights
                }
                _ if object.is_registration() => &mut plan.registrations,
                _ if is_policy && are_policies_late => &mut plan.late_policies,
                _ if is_policy => &mut plan.early_policies,
                _ if crds
                    .clone()
                    .any(|crd| crd.converts() && defines(crd, object)) =>
                {
                    &mut plan.converted_fixtures
                }
                _ => &mut plan.fixtures,
            };
            stage.push(document.clone());
        }
        plan.uses_tap = !project.config.webhooks.is_empty();
        plan.add_accounts(project);
        plan.add_namespaces(
            objects
                .map(|object| object.namespace().to_owned())
                .collect(),
        );
        plan
    }

    fn add_accounts(&mut self, project: &Project) {
        for (index, entry) in project.config.webhooks.iter().enumerate() {
            let own = format!("admitkit-webhook-{index}");
            let named = entry
                .service_account
                .as_ref()
                .and_then(|account| account.split_once('/'));
            let (namespace, name) = named.unwrap_or(("kube-system", &own));
            if entry.command.is_empty() && !entry.in_process {
                // Nothing is started, so nothing needs rights.
            } else if named.is_some() {
                self.add_account(namespace, name);
            } else {
                self.add_account(namespace, name);
                self.rights.push(generated(binding(
                    name,
                    &json!({"kind": "ServiceAccount", "namespace": namespace, "name": name}),
                )));
            }
            self.accounts.push((namespace.to_owned(), name.to_owned()));
        }
    }

    fn add_account(&mut self, namespace: &str, name: &str) {
        let is_it = |Document { value, .. }: &Document| {
            let stated = Some(value.namespace())
                .filter(|stated| !stated.is_empty())
                .unwrap_or("default");
            value.kind() == "ServiceAccount" && stated == namespace && value.name() == name
        };
        if !self.rights.iter().any(is_it) {
            self.rights.push(account(namespace, name));
        }
    }

    fn add_namespaces(&mut self, mut used: BTreeSet<String>) {
        used.extend(
            self.rights
                .iter()
                .map(|right| right.value.namespace().to_owned()),
        );
        used.retain(|name| {
            !name.is_empty()
                && !self
                    .namespaces
                    .iter()
                    .any(|namespace| namespace.value.name() == name)
        });
        self.namespaces.extend(used.iter().map(|name| {
            generated(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}))
        }));
    }

    /// Identifies the foundation.
    pub fn fingerprint(&self) -> String {
        let stages = [
            &self.namespaces,
            &self.crds,
            &self.rights,
            &self.early_policies,
        ];
        let objects: Vec<_> = stages
            .into_iter()
            .flatten()
            .map(|document| &document.value)
            .collect();
        fingerprint(serde_json::to_vec(&objects).unwrap_or_default())
    }
}
