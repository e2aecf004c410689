//! Which custom kinds have their storage opened at the start.
//!
//! The API server builds a kind's validators and cache on its first request, which for a large CRD
//! takes tens of milliseconds. A step can be that first request, but a watch would be told to come
//! back in a second.

use k8s_openapi::api::rbac::v1::PolicyRule;
use serde_json::Value;

use super::plan::Plan;
use crate::k8s::{crd::Crd, object::Fields, rule::lists, view};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Storage {
    /// Every kind's, since the user's own code may watch any.
    #[default]
    All,
    /// That of the kinds which a webhook has the right to watch, or a policy reads.
    Watched,
}

impl Storage {
    pub(super) fn includes(self, crd: &Crd, plan: &Plan) -> bool {
        let mut parameters = plan.parameter_kinds.iter();
        let mut rights = plan.rights.iter();
        self == Self::All
            || parameters.any(|name| crd.defines(name.group(), &name.kind))
            || rights.any(|right| may_grant_watch(&right.value, crd))
    }
}

/// Whether a role allows watching the kind, or a binding is to a role that allows everything.
fn may_grant_watch(object: &Value, crd: &Crd) -> bool {
    if object["roleRef"]["name"] == "cluster-admin" {
        return true;
    }
    let mut rules = object
        .items("/rules")
        .iter()
        .flat_map(view::read::<PolicyRule>);
    rules.any(|rule| {
        lists(&rule.verbs, "watch")
            && lists(&rule.api_groups.unwrap_or_default(), &crd.group)
            && lists(&rule.resources.unwrap_or_default(), &crd.names.plural)
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_right_to_watch_the_kind_counts() {
        let spec = json!({"group": "example.com", "names": {"plural": "gadgets"}});
        let crd = Crd::read(&json!({"spec": spec})).unwrap();
        let grants = [
            ("watch", "gadgets"),
            ("*", "*"),
            ("get", "*"),
            ("watch", "widgets"),
        ]
        .map(|(verb, plural)| {
            let rule = json!({"verbs": [verb], "apiGroups": ["*"], "resources": [plural]});
            may_grant_watch(&json!({"rules": [rule]}), &crd)
        });
        assert_eq!(grants, [true, true, false, false]);
    }
}
