//! Asks the API server whether an account could ever register a hook.

use k8s_openapi::api::authorization::v1::{ResourceRule, SubjectRulesReviewStatus};
use serde::Deserialize;
use serde_json::json;

use super::Grant;
use crate::{cluster::client::JSON, host::listen::BoxError};

const REVIEWS: &str = "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews";
const VERBS: [&str; 4] = ["*", "create", "update", "patch"];
const RESOURCES: [&str; 4] = [
    "*",
    "mutatingwebhookconfigurations",
    "validatingwebhookconfigurations",
    "customresourcedefinitions",
];
const GROUPS: [&str; 3] = ["*", "admissionregistration.k8s.io", "apiextensions.k8s.io"];

#[derive(Deserialize)]
struct Review {
    status: SubjectRulesReviewStatus,
}

/// Whether it may write some registration or CRD. Only a complete answer rules that out.
pub async fn may_register(grant: &Grant) -> bool {
    match rules(grant).await {
        Ok(rules) => rules.incomplete || rules.resource_rules.iter().any(lets_register),
        Err(error) => {
            tracing::debug!(%error, "cannot list a server's rights");
            true
        }
    }
}

/// Lists the rules, since a question about one request would miss a right to certain names.
async fn rules(grant: &Grant) -> Result<SubjectRulesReviewStatus, BoxError> {
    // Rights to cluster-scoped kinds are the same in every namespace.
    let review = json!({"spec": {"namespace": "default"}});
    let request = http::Request::post(REVIEWS)
        .header(http::header::CONTENT_TYPE, JSON)
        .header(
            http::header::AUTHORIZATION,
            format!("Bearer {}", grant.token),
        )
        .body(review.to_string().into_bytes())?;
    // Through the proxy, this would pass for a request of the server's own.
    let review: Review = grant.proxy.onward_client().request(request).await?;
    Ok(review.status)
}

fn lets_register(rule: &ResourceRule) -> bool {
    has_any(&rule.verbs, &VERBS)
        && has_any(rule.api_groups.as_deref().unwrap_or_default(), &GROUPS)
        && has_any(rule.resources.as_deref().unwrap_or_default(), &RESOURCES)
}

fn has_any(granted: &[String], wanted: &[&str]) -> bool {
    granted.iter().any(|word| wanted.contains(&word.as_str()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_right_to_write_hooks_counts() {
        let (admission, hooks) = (GROUPS[1], RESOURCES[1]);
        for (group, resource, verb, counts) in [
            ("*", "*", "*", true),
            (admission, hooks, "patch", true),
            (admission, hooks, "watch", false),
            (admission, "validatingadmissionpolicies", "create", false),
            ("apps", "*", "*", false),
        ] {
            let rule = json!({"apiGroups": [group], "resources": [resource], "verbs": [verb]});
            let found = lets_register(&serde_json::from_value(rule).unwrap());
            assert_eq!(found, counts, "{verb} {group}/{resource}");
        }
    }
}
