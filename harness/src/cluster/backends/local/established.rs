//! CRDs as the API server's controllers would leave them, to be written straight to etcd.
//!
//! Those controllers write each new CRD three or four times, one CRD after the other, and each
//! write costs as much as the create. A dry run has the server validate and default a CRD once, and
//! only its status is ours.

use std::collections::HashSet;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinitionNames;
use serde_json::{Value, json};

use crate::{
    cluster::{
        barriers::crds::{CRDS, LONG_AGO},
        client::{Api, Error, Reply, Request},
        concurrency::try_each_concurrently,
    },
    k8s::{object::Fields, view},
};

/// Kubernetes' own groups need this on their CRDs, and the server repeats it in a condition.
const APPROVAL: &str = "/metadata/annotations/api-approved.kubernetes.io";

/// Gives None if the server would refuse any of the CRDs or of their names. The ordinary way of
/// storing them then says why.
pub async fn prepare(api: &Api, crds: &[&Value]) -> Result<Option<Vec<Value>>, Error> {
    let replies = try_each_concurrently(crds, |crd| {
        let create = Request::post(CRDS, crd).with("fieldValidation", "Strict");
        api.send(create.dry_run())
    });
    let replies = replies.await?;
    if !replies.iter().all(Reply::is_ok) {
        return Ok(None);
    }
    let mut accepted: Vec<_> = replies.into_iter().map(|reply| reply.body).collect();
    if !are_names_distinct(&accepted) {
        return Ok(None);
    }
    accepted.iter_mut().for_each(establish);
    Ok(Some(accepted))
}

/// Within a group, no two CRDs may share the name of a resource or of a kind.
fn are_names_distinct(crds: &[Value]) -> bool {
    let mut taken = HashSet::new();
    for crd in crds {
        let Ok(names) = view::read::<CustomResourceDefinitionNames>(&crd["spec"]["names"]) else {
            return false;
        };
        let mut own = HashSet::from([names.plural, names.kind]);
        own.extend(names.singular);
        own.extend(names.list_kind);
        own.extend(names.short_names.unwrap_or_default());
        let group = crd.text("/spec/group");
        if !own.into_iter().all(|name| taken.insert((group, name))) {
            return false;
        }
    }
    true
}

fn establish(crd: &mut Value) {
    let mut conditions = vec![
        condition("NamesAccepted", "NoConflicts", "no conflicts found"),
        condition(
            "Established",
            "InitialNamesAccepted",
            "the initial names have been accepted",
        ),
    ];
    if is_protected(crd.text("/spec/group")) && crd.text(APPROVAL).starts_with("http") {
        conditions.push(condition(
            "KubernetesAPIApprovalPolicyConformant",
            "ApprovedAnnotation",
            &format!("approved in {}", crd.text(APPROVAL)),
        ));
    }
    crd["status"]["conditions"] = conditions.into();
    crd["status"]["acceptedNames"] = crd["spec"]["names"].clone();
}

fn condition(name: &str, reason: &str, message: &str) -> Value {
    json!({
        "type": name,
        "status": "True",
        "reason": reason,
        "message": message,
        "lastTransitionTime": LONG_AGO,
    })
}

fn is_protected(group: &str) -> bool {
    let dotted = format!(".{group}");
    dotted.ends_with(".k8s.io") || dotted.ends_with(".kubernetes.io")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn crd(group: &str, kind: &str, short_name: &str) -> Value {
        let plural = kind.to_lowercase();
        let names = json!({
            "kind": kind,
            "plural": plural,
            "singular": plural,
            "shortNames": [short_name],
        });
        json!({"spec": {"group": group, "names": names}})
    }

    #[test]
    fn names_clash_only_between_two_crds_of_one_group() {
        let sheep = crd("a", "Sheep", "s");
        assert!(are_names_distinct(&[sheep.clone(), crd("a", "Fish", "f")]));
        assert!(are_names_distinct(&[sheep.clone(), crd("b", "Sheep", "s")]));
        assert!(!are_names_distinct(&[sheep.clone(), crd("a", "Fish", "s")]));
        assert!(!are_names_distinct(&[sheep, crd("a", "Fish", "sheep")]));
    }
}
