//! AdmissionReview on the wire, which is the same in v1 and v1beta1.
//!
//! kube's types are not used, since they write a patch as an array of numbers and parse the objects
//! before the envelope.

use std::borrow::Cow;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{json, refusal::Refusal};

/// A review that borrows from the body in which it came.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Review<'a> {
    api_version: Version,
    kind: ReviewKind,
    /// What the API server asks about.
    #[serde(borrow)]
    pub request: Request<'a>,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
enum Version {
    #[serde(rename = "admission.k8s.io/v1")]
    V1,
    #[serde(rename = "admission.k8s.io/v1beta1")]
    V1Beta1,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
enum ReviewKind {
    AdmissionReview,
}

/// The write that is under review.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request<'a> {
    /// The review's own id, which the answer repeats.
    #[serde(borrow)]
    pub uid: Cow<'a, str>,
    /// The kind of the objects.
    #[serde(borrow)]
    pub kind: Option<RequestKind<'a>>,
    /// What is done to the object.
    pub operation: Operation,
    /// The object's namespace.
    #[serde(borrow, default)]
    pub namespace: Cow<'a, str>,
    /// The object's name, if it has one yet.
    #[serde(borrow, default)]
    pub name: Cow<'a, str>,
    dry_run: Option<bool>,
    /// The object as it would be stored. A delete has none.
    #[serde(borrow)]
    pub object: Option<&'a RawValue>,
    /// The object as it is stored. A create has none.
    #[serde(borrow)]
    pub old_object: Option<&'a RawValue>,
}

impl Request<'_> {
    /// Whether nothing will be stored, in which case a hook must not write either.
    pub fn is_dry_run(&self) -> bool {
        self.dry_run == Some(true)
    }

    /// Whether a create comes from a server-side apply.
    ///
    /// Its options are those of any create, so only the object's field managers tell.
    pub fn is_apply(&self) -> bool {
        let metadata = self
            .object
            .and_then(|object| json::field(object, "metadata"));
        let managers = metadata.and_then(|metadata| json::field(metadata, "managedFields"));
        managers
            .into_iter()
            .flat_map(json::items)
            .filter_map(|manager| json::string(json::field(manager, "operation")?))
            .any(|operation| operation == "Apply")
    }
}

/// The kind of the objects in a request.
#[derive(Debug, Deserialize)]
pub struct RequestKind<'a> {
    /// The kind's name.
    #[serde(borrow)]
    pub kind: Cow<'a, str>,
}

/// What a request does to its object.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, PartialEq, Eq)]
#[serde(rename_all = "UPPERCASE")]
#[expect(missing_docs, reason = "these are Kubernetes' own terms")]
pub enum Operation {
    Create,
    Update,
    Delete,
    Connect,
}

impl Operation {
    /// The name in logs and metrics.
    pub fn name(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Update => "update",
            Self::Delete => "delete",
            Self::Connect => "connect",
        }
    }
}

/// A hook's decision: a JSON Patch, if there is anything to change, or a refusal.
pub type Verdict = Result<Option<Vec<u8>>, Refusal>;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Answer<'a> {
    api_version: Version,
    kind: ReviewKind,
    response: Response<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Response<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<&'a Refusal>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'static str>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    warnings: &'a [String],
}

impl Review<'_> {
    /// The response body, in the caller's version.
    pub fn answer(&self, verdict: &Verdict, warnings: &[String]) -> Vec<u8> {
        let patch = verdict.as_ref().ok().and_then(Option::as_ref);
        let answer = Answer {
            api_version: self.api_version,
            kind: self.kind,
            response: Response {
                uid: &self.request.uid,
                allowed: verdict.is_ok(),
                status: verdict.as_ref().err(),
                patch: patch.map(|patch| STANDARD.encode(patch)),
                patch_type: patch.map(|_| "JSONPatch"),
                warnings,
            },
        };
        serde_json::to_vec(&answer).expect("an answer has only string keys")
    }
}
