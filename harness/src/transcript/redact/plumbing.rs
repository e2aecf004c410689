//! Hides what the harness and the API server's start put into objects, which a `get` would show.

use std::{borrow::Cow, sync::LazyLock};

use regex::Regex;
use serde_json::Value;

use super::generated::TIME;
use crate::{k8s::object::Fields, transcript::policies::scope};

const TAP: &str = "{tap}";
/// The API server writes these kinds' conditions as it starts, which may have been on another day.
const SET_UP_AT_START: [&str; 3] = ["CustomResourceDefinition", "APIService", "FlowSchema"];

/// A hook's address at the tap: a URL or only a path, with the tap's secret and a route's number.
static TAP_ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("(https://[^/ ]+)?/[a-z0-9]{32}/hook/[0-9]+").expect("a literal pattern")
});

pub fn hide(object: &mut Value) {
    if object.is_policy() {
        scope::restore(object);
    }
    if object.is_registration() {
        for hook in items_mut(object, "/webhooks") {
            scope::remove_condition(hook);
            hide_client(hook.get_mut("clientConfig"));
        }
    }
    if object.is_namespace()
        && let Some(Value::Object(labels)) = object.pointer_mut("/metadata/labels")
    {
        labels.retain(|key, _| !key.starts_with(scope::WITHOUT_LABEL));
    }
    if object.is_crd() {
        hide_client(object.pointer_mut("/spec/conversion/webhook/clientConfig"));
    }
    if SET_UP_AT_START.contains(&object.kind()) {
        for condition in items_mut(object, "/status/conditions") {
            if let Some(time) = condition.get_mut("lastTransitionTime") {
                *time = TIME.into();
            }
        }
    }
}

fn items_mut<'a>(object: &'a mut Value, pointer: &str) -> impl Iterator<Item = &'a mut Value> {
    let items = object.pointer_mut(pointer).and_then(Value::as_array_mut);
    items.into_iter().flatten()
}

fn hide_client(client: Option<&mut Value>) {
    if let Some(client) = client
        && [client.text("/url"), client.text("/service/path")]
            .iter()
            .any(|address| TAP_ADDRESS.is_match(address))
    {
        *client = TAP.into();
    }
}

/// Hides the tap's address, which the API server quotes when a call breaks.
pub fn hide_address(text: Cow<'_, str>) -> Cow<'_, str> {
    if text.contains("/hook/") {
        TAP_ADDRESS.replace_all(&text, TAP).into_owned().into()
    } else {
        text
    }
}
