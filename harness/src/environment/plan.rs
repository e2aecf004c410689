//! Sorts the manifests into the stages of an installation.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Value, json};

use super::account::{self, Account};
use crate::{
    cluster::backends::Foundation,
    host::runtime::fingerprint,
    k8s::{
        crd::Crd,
        object::{Fields, RBAC_GROUP},
        policy::Policy,
        resource::{TypeName, built_in_plural},
    },
    project::{
        Project,
        manifests::Manifests,
        source::{Document, Place},
    },
};

/// Part of the foundation's fingerprint. Raise it whenever the harness stores something else for
/// the same manifests, such as other markers, so that no seed of the old form is used.
const FOUNDATION_FORMAT: u32 = 4;

/// What is installed, in the order of its fields.
///
/// The first four stages are the foundation. It is the same on every run and free of secrets, so a
/// seed may hold it.
#[derive(Default)]
pub struct Plan<'a> {
    pub namespaces: Vec<Item<'a>>,
    pub crds: Vec<Item<'a>>,
    pub rights: Vec<Item<'a>>,
    pub early_policies: Vec<Item<'a>>,

    /// These name the tap, whose address differs from run to run.
    pub converting_crds: Vec<Item<'a>>,
    pub fixtures: Vec<Item<'a>>,
    /// What the entries' `from` name, and their Pods. A Pod may need a fixture's PriorityClass.
    pub workloads: Vec<Item<'a>>,
    pub late_policies: Vec<Item<'a>>,
    pub registrations: Vec<Item<'a>>,
    /// Objects of kinds that convert, which needs the webhook to be running.
    pub converted_fixtures: Vec<Item<'a>>,

    /// The kinds that the policies take parameters from.
    pub parameter_kinds: BTreeSet<TypeName>,
    pub uses_tap: bool,
    /// For each entry of `webhooks`, the account that it runs as.
    pub accounts: Vec<Account>,
}

/// One of the user's manifests, which may be megabytes large, or an object that the plan adds.
pub type Item<'a> = std::borrow::Cow<'a, Document>;

/// An object of the harness' own, in the form of a manifest.
pub fn generated(object: impl Serialize) -> Item<'static> {
    Item::Owned(Document {
        value: json!(object),
        place: Place::named("admitkit's own objects"),
    })
}

impl<'a> Plan<'a> {
    pub fn new(project: &'a Project) -> Self {
        let mut plan = Self::default();
        if project.config.is_deployed() {
            return plan;
        }
        let manifests = &project.manifests;
        let mut policies = Vec::new();
        for document in &manifests.installed {
            let object = &document.value;
            if object.is_policy() || object.is_policy_binding() {
                policies.push(Item::Borrowed(document));
            } else {
                plan.stage_of(object, manifests)
                    .push(Item::Borrowed(document));
            }
        }
        let mut typed = manifests.policies.iter();
        if typed.any(|policy| plan.must_follow_fixtures(policy, manifests)) {
            plan.late_policies = policies;
        } else {
            plan.early_policies = policies;
        }
        let typed = manifests.policies.iter();
        plan.parameter_kinds = typed.filter_map(|p| p.spec.param_kind.clone()).collect();
        plan.uses_tap = !project.config.webhooks.is_empty() || project.has_mutating_policies;
        plan.add_accounts(project);
        plan.add_workloads(project);
        plan.add_missing_namespaces(manifests);
        plan
    }

    fn stage_of(&mut self, object: &Value, manifests: &Manifests) -> &mut Vec<Item<'a>> {
        let definition = manifests.crd_object(object.group(), object.kind());
        if object.is_namespace() {
            &mut self.namespaces
        } else if object.converts() {
            &mut self.converting_crds
        } else if object.is_crd() {
            &mut self.crds
        } else if object.group() == RBAC_GROUP || object.kind() == "ServiceAccount" {
            &mut self.rights
        } else if object.is_registration() {
            &mut self.registrations
        } else if definition.is_some_and(Fields::converts) {
            &mut self.converted_fixtures
        } else {
            &mut self.fixtures
        }
    }

    /// Whether a policy would do harm if it were in effect before its parameters are stored.
    fn must_follow_fixtures(&self, policy: &Policy, manifests: &Manifests) -> bool {
        let Some(parameter) = &policy.spec.param_kind else {
            return false;
        };
        // A policy that loads before its parameters' CRD is served denies all for half a minute.
        if manifests.crd(parameter.group(), &parameter.kind).is_some() {
            return true;
        }
        // One that lacks its parameter refuses what it matches, even past the bypass.
        let mut fixtures = self.fixtures.iter().map(|fixture| &fixture.value);
        matches_kind(policy, manifests, parameter.group(), &parameter.kind)
            || fixtures.any(|object| matches_kind(policy, manifests, object.group(), object.kind()))
    }

    fn add_accounts(&mut self, project: &Project) {
        for (index, entry) in project.config.webhooks.iter().enumerate() {
            let stated = entry.service_account.as_deref().and_then(Account::parse);
            let needs_admin_rights = stated.is_none();
            let account = stated.unwrap_or_else(|| Account::of_webhook(index));
            // A server that somebody else starts gets no token.
            if entry.has_account() {
                if !self.rights.iter().any(|right| account.is(&right.value)) {
                    self.rights.push(generated(account.object()));
                }
                if needs_admin_rights {
                    let binding = account::admin_binding(&account.name, &account.subject());
                    self.rights.push(generated(binding));
                }
            }
            self.accounts.push(account);
        }
    }

    fn add_workloads(&mut self, project: &Project) {
        for entry in &project.config.webhooks {
            let Some(workload) = &entry.workload else {
                continue;
            };
            for value in workload.objects(entry.replicas()) {
                // Two entries may stand for two containers of one Pod.
                let mut known = self
                    .workloads
                    .iter()
                    .chain(&self.fixtures)
                    .map(|item| &item.value);
                if !known
                    .any(|old| old.title() == value.title() && old.namespace() == value.namespace())
                {
                    let place = workload.place.clone();
                    self.workloads.push(Item::Owned(Document { value, place }));
                }
            }
            // The Pod needs its own account, also if the entry names another.
            if let Some(account) = Account::parse(&workload.account())
                && !self.rights.iter().any(|right| account.is(&right.value))
            {
                self.rights.push(generated(account.object()));
            }
        }
    }

    fn add_missing_namespaces(&mut self, manifests: &Manifests) {
        let rights = self.rights.iter().map(|right| &right.value);
        let objects = manifests.objects().chain(rights);
        let mut missing: BTreeSet<_> = objects.map(Fields::namespace).collect();
        missing.remove("");
        for namespace in &self.namespaces {
            missing.remove(namespace.value.name());
        }
        let namespaces = missing.into_iter().map(|name| {
            generated(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}))
        });
        let namespaces: Vec<_> = namespaces.collect();
        self.namespaces.extend(namespaces);
    }

    pub fn has_policies(&self) -> bool {
        !self.early_policies.is_empty() || !self.late_policies.is_empty()
    }

    /// Identifies the foundation.
    pub fn foundation(&self) -> Foundation {
        let mut crds = BTreeMap::new();
        let mut served = Vec::new();
        for Document { value: crd, .. } in self.crds.iter().map(AsRef::as_ref) {
            // Whether a CRD's names are accepted depends on those of the others in its group.
            let all = self.crds.iter().chain(&self.converting_crds);
            let group = all
                .map(|other| &other.value["spec"])
                .filter(|spec| spec["group"] == crd["spec"]["group"]);
            let names: Vec<_> = group.map(|spec| &spec["names"]).collect();
            crds.insert(crd.name().to_owned(), fingerprint_of(&(crd, names)));
            served.push(Crd::read(crd).map(|crd| format!("{crd:?}")).ok());
        }
        let stages = [&self.namespaces, &self.rights, &self.early_policies];
        let documents = stages.into_iter().flatten();
        let objects: Vec<_> = documents.map(|document| &document.value).collect();
        Foundation {
            base: fingerprint_of(&(objects, served)),
            crds,
        }
    }
}

fn fingerprint_of(content: &impl Serialize) -> String {
    let bytes = serde_json::to_vec(&(FOUNDATION_FORMAT, content));
    fingerprint(bytes.expect("JSON values can be written as JSON"))
}

fn matches_kind(policy: &Policy, manifests: &Manifests, group: &str, kind: &str) -> bool {
    let plural = match manifests.crd(group, kind) {
        Some(crd) => crd.names.plural.clone(),
        None => built_in_plural(kind),
    };
    let mut rules = policy.rules().iter();
    rules.any(|rule| rule.has_group(group) && rule.has_resource(&plural, ""))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(api_version: &str, kind: &str, name: &str) -> Value {
        json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}})
    }

    fn policy(parameter: &Value, group: &str, plural: &str) -> Value {
        let mut policy = object(
            "admissionregistration.k8s.io/v1",
            "ValidatingAdmissionPolicy",
            "limit",
        );
        policy["spec"] = json!({
            "paramKind": {"apiVersion": parameter["apiVersion"], "kind": parameter["kind"]},
            "matchConstraints": {"resourceRules": [{"apiGroups": [group], "resources": [plural]}]},
        });
        policy
    }

    fn are_policies_late(objects: &[Value]) -> bool {
        let project = Project::of_objects(objects);
        let plan = Plan::new(&project);
        assert!(plan.has_policies());
        plan.early_policies.is_empty()
    }

    #[test]
    fn a_policy_that_matches_a_fixture_follows_it() {
        let limits = object("v1", "ConfigMap", "limits");
        let class = object("storage.k8s.io/v1", "StorageClass", "fast");
        let for_pods = policy(&limits, "", "pods");
        let for_classes = policy(&limits, "storage.k8s.io", "storageclasses");
        let for_own_kind = policy(&class, "storage.k8s.io", "storageclasses");
        assert!(!are_policies_late(&[for_pods, limits.clone()]));
        assert!(are_policies_late(&[for_classes, limits, class.clone()]));
        assert!(are_policies_late(&[for_own_kind, class]));
    }

    #[test]
    fn a_secret_is_no_part_of_the_foundation_but_its_namespace_is() {
        let fingerprints = [("a", "one"), ("a", "two"), ("b", "two")].map(|(namespace, word)| {
            let mut secret = object("v1", "Secret", "token");
            secret["metadata"]["namespace"] = namespace.into();
            secret["stringData"] = json!({"word": word});
            Plan::new(&Project::of_objects(&[secret])).foundation()
        });
        assert_eq!(fingerprints[0], fingerprints[1]);
        assert_ne!(fingerprints[1], fingerprints[2]);
    }
}
