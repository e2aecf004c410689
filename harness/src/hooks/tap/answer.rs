//! An HTTP answer to a review, from a hook or from the tap itself.

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Response, StatusCode, header};
use http_body_util::Full;
use serde_json::{Value, json};

use crate::cluster::client::JSON;

pub struct Answer {
    pub status: StatusCode,
    /// The API server acts on some of these, such as `Retry-After`.
    pub headers: HeaderMap,
    /// The body is never compressed.
    pub body: Bytes,
}

impl Answer {
    pub fn json(body: impl Into<Bytes>) -> Self {
        Self::new(StatusCode::OK, JSON, body.into())
    }

    pub fn plain(status: StatusCode, body: &'static str) -> Self {
        Self::new(status, "text/plain", body.into())
    }

    pub fn allowing(review: &Value) -> Self {
        Self::to_review(review, json!({"allowed": true}))
    }

    pub fn refusing(review: &Value, message: &str) -> Self {
        let status = json!({"code": 403, "reason": "Forbidden", "message": message});
        Self::to_review(review, json!({"allowed": false, "status": status}))
    }

    fn to_review(review: &Value, mut response: Value) -> Self {
        response["uid"] = review["request"]["uid"].clone();
        let answer = json!({
            "apiVersion": review["apiVersion"],
            "kind": "AdmissionReview",
            "response": response,
        });
        Self::json(answer.to_string())
    }

    fn new(status: StatusCode, media: &'static str, body: Bytes) -> Self {
        let media = (header::CONTENT_TYPE, HeaderValue::from_static(media));
        Self {
            status,
            headers: HeaderMap::from_iter([media]),
            body,
        }
    }
}

impl From<Answer> for Response<Full<Bytes>> {
    fn from(answer: Answer) -> Self {
        let mut response = Self::new(Full::new(answer.body));
        *response.status_mut() = answer.status;
        *response.headers_mut() = answer.headers;
        response
    }
}
