//! The only changes to users' objects: their hooks' `clientConfig`, and which requests they apply to.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use super::{Error, Installer, guard::SCENARIO_LABEL};
use crate::{
    api::BYPASS,
    input::Place,
    manifest::{Rule, declared_hooks},
    object::Fields,
    tap::Listener,
    transcript::TAG,
};

impl Installer {
    pub(super) fn client_config(&self, listener: &Listener, path: &str) -> Value {
        json!({"url": format!("{}{path}", listener.base), "caBundle": STANDARD.encode(self.authority.pem())})
    }

    /// Makes an object fit to be stored here. With `rename`, it is kept apart from other runs' copies.
    pub fn prepare(&self, object: &mut Value, place: &Place, rename: bool) -> Result<(), Error> {
        for hook in declared_hooks(object, place).unwrap_or_default() {
            if self.listener.get().is_some_and(|tap| {
                hook.declaration
                    .text("/clientConfig/url")
                    .starts_with(&tap.base)
            }) {
                continue;
            }
            let upstream = self.upstreams[hook.entry(&self.project.config.webhooks)?].clone();
            let listener = self
                .listener
                .get()
                .ok_or_else(|| place.problem("a `deployed` run cannot register hooks"))?;
            let parent = hook.pointer.trim_end_matches("/clientConfig").to_owned();
            let client = self.client_config(listener, &self.tap.route(hook, upstream));
            if let Some(Value::Object(declaration)) = object.pointer_mut(&parent) {
                declaration.insert("clientConfig".into(), client);
            }
        }

        let scope = self.tenancy.as_ref().map(super::Tenancy::condition);
        if let (true, Some(scope), Some(Value::Array(hooks))) =
            (object.is_registration(), &scope, object.get_mut("webhooks"))
        {
            for hook in hooks {
                add_condition(hook, scope);
            }
        }
        // The tap lets bypassing requests past hooks, but a policy has to be told.
        if object.is_policy() {
            let extra = "request.userInfo.extra";
            let unless_bypass =
                format!("!(has({extra}) && '{TAG}' in {extra} && '{BYPASS}' in {extra}['{TAG}'])");
            add_condition(&mut object["spec"], &scope.unwrap_or(unless_bypass));
        }
        let Some(tenancy) = &self.tenancy else {
            return Ok(());
        };
        if object.is_policy() && object["spec"]["paramKind"].is_object() {
            self.confine(&mut object["spec"]["matchConstraints"], place)?;
        }
        let is_renamed = rename
            && (object.is_registration() || object.is_policy() || object.is_policy_binding());
        let binds_ours = object.is_policy_binding()
            && self
                .project
                .manifests
                .has_policy(object.text("/spec/policyName"));
        if rename && object.is_policy_binding() && !binds_ours {
            return Err(Error::Conflict(format!(
                "{} would turn on a policy that is not among the manifests",
                object.title()
            )));
        }
        for (pointer, _) in [
            ("/metadata/name", is_renamed),
            ("/spec/policyName", binds_ours),
        ]
        .iter()
        .filter(|(_, is_due)| *is_due)
        {
            if let Some(Value::String(name)) = object.pointer_mut(pointer) {
                name.push_str(&tenancy.suffix());
            }
        }
        Ok(())
    }

    /// A missing parameter denies a request before any match condition is asked, so a policy that has parameters is
    /// also kept to the scenarios' namespaces.
    fn confine(&self, constraints: &mut Value, place: &Place) -> Result<(), Error> {
        let discovery = self.discovery();
        json_patch::merge(
            constraints,
            &json!({"namespaceSelector": {"matchLabels": {SCENARIO_LABEL: self.barrier.name}}}),
        );
        for rule in constraints["resourceRules"]
            .as_array_mut()
            .into_iter()
            .flatten()
            .filter(|rule| rule.is_object())
        {
            let is_named = |plural: &str| {
                rule.texts("/resources")
                    .any(|named| named.split('/').next() == Some(plural))
            };
            let mut named = discovery.0.iter().filter(|resource| {
                is_named(&resource.plural)
                    && crate::k8s::view::read::<Rule>(rule)
                        .unwrap_or_default()
                        .has_group(&resource.group)
            });
            if rule["scope"] == "Cluster" || named.any(|resource| !resource.namespaced) {
                let cause = "has parameters and matches a cluster-scoped kind, so it could refuse other users' requests";
                return Err(Error::Conflict(format!("the policy at {place} {cause}")));
            }
            rule["scope"] = "Namespaced".into();
        }
        Ok(())
    }
}

fn add_condition(owner: &mut Value, expression: &str) {
    const NAME: &str = "admitkit/scope";
    let others = owner
        .items("/matchConditions")
        .iter()
        .filter(|condition| condition["name"] != NAME)
        .cloned();
    let conditions = std::iter::once(json!({"name": NAME, "expression": expression}))
        .chain(others)
        .collect();
    if let Some(fields) = owner.as_object_mut() {
        fields.insert("matchConditions".into(), conditions);
    }
}
