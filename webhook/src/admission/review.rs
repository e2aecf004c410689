//! AdmissionReview on the wire, which is the same in v1 and v1beta1.
//!
//! kube's types are not used: they write a patch as an array of numbers and parse the objects before the envelope.

use std::borrow::Cow;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::admission::refusal::Refusal;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Review<'a> {
    api_version: Version,
    kind: ReviewKind,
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

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request<'a> {
    #[serde(borrow)]
    pub uid: Cow<'a, str>,
    #[serde(borrow)]
    pub kind: Option<RequestKind<'a>>,
    pub operation: Operation,
    #[serde(borrow, default)]
    pub namespace: Cow<'a, str>,
    #[serde(borrow, default)]
    pub name: Cow<'a, str>,
    pub dry_run: Option<bool>,
    #[serde(borrow)]
    pub object: Option<&'a RawValue>,
    #[serde(borrow)]
    pub old_object: Option<&'a RawValue>,
}

#[derive(Debug, Deserialize)]
pub struct RequestKind<'a> {
    #[serde(borrow)]
    pub kind: Cow<'a, str>,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, PartialEq, Eq)]
#[serde(rename_all = "UPPERCASE")]
pub enum Operation {
    Create,
    Update,
    Delete,
    Connect,
}

impl Operation {
    pub fn name(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Update => "update",
            Self::Delete => "delete",
            Self::Connect => "connect",
        }
    }
}

/// A hook's answer: a JSON Patch, if there is anything to change, or a refusal.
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
        let response = Response {
            uid: &self.request.uid,
            allowed: verdict.is_ok(),
            status: verdict.as_ref().err(),
            patch: patch.map(|patch| STANDARD.encode(patch)),
            patch_type: patch.map(|_| "JSONPatch"),
            warnings,
        };
        serde_json::to_vec(&Answer {
            api_version: self.api_version,
            kind: self.kind,
            response,
        })
        .expect("an answer has only string keys")
    }
}
