//! A webhook that refuses Widgets with a `forbidden` label.

use axum::{Json, Router, routing::post};
use serde_json::{Value, json};

pub fn router() -> Router {
    Router::new().route("/validate", post(validate))
}

async fn validate(Json(review): Json<Value>) -> Json<Value> {
    let request = &review["request"];
    let allowed = request["object"]["metadata"]["labels"]["forbidden"].is_null();
    let status = json!({"code": 403, "message": "forbidden label"});
    let response = json!({"uid": request["uid"], "allowed": allowed, "status": status});
    Json(json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response}))
}
