//! The only changes to users' objects: their hooks' `clientConfig`, and which requests they apply to.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use super::{Error, Installer};
use crate::{api::BYPASS, input::Place, manifest::hooks_of, object::Fields, tap::Listener, transcript::TAG};

impl Installer {
    pub(super) fn client_config(&self, listener: &Listener, path: &str) -> Value {
        json!({"url": format!("{}{path}", listener.base), "caBundle": STANDARD.encode(self.authority.pem())})
    }

    /// Makes an object fit to be stored here. With `rename`, it is kept apart from other runs' copies.
    pub fn prepare(&self, object: &mut Value, place: &Place, rename: bool) -> Result<(), Error> {
        for hook in hooks_of(object, place) {
            if self.listener.get().is_some_and(|tap| hook.declaration.text("/clientConfig/url").starts_with(&tap.base))
            {
                continue;
            }
            let upstream = self.upstreams[hook.entry(&self.project.config.webhooks)?].clone();
            let listener =
                self.listener.get().ok_or_else(|| place.problem("a `deployed` run cannot register hooks"))?;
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
            hooks.iter_mut().for_each(|hook| add_condition(hook, scope));
        }
        // The tap lets bypassing requests past hooks, but a policy has to be told.
        if object.is_policy() {
            let extra = "request.userInfo.extra";
            let unless_bypass = format!("!(has({extra}) && '{TAG}' in {extra} && '{BYPASS}' in {extra}['{TAG}'])");
            add_condition(&mut object["spec"], &scope.unwrap_or(unless_bypass));
        }
        if let Some(tenancy) = self.tenancy.as_ref().filter(|_| rename) {
            let is_renamed = object.is_registration() || object.is_policy() || object.is_policy_binding();
            for pointer in ["/metadata/name", "/spec/policyName"].into_iter().filter(|_| is_renamed) {
                if let Some(Value::String(name)) = object.pointer_mut(pointer) {
                    name.push_str(&tenancy.suffix());
                }
            }
        }
        Ok(())
    }
}

fn add_condition(owner: &mut Value, expression: &str) {
    const NAME: &str = "admitkit/scope";
    let others = owner.items("/matchConditions").iter().filter(|condition| condition["name"] != NAME).cloned();
    let conditions = std::iter::once(json!({"name": NAME, "expression": expression})).chain(others).collect();
    if let Some(fields) = owner.as_object_mut() {
        fields.insert("matchConditions".into(), conditions);
    }
}
