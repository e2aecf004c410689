//! What the audit and the fuzzer know about Pods and their templates.

use serde_json::Value;

use super::edit::nodes;
use crate::k8s::object::Fields;

/// The lists in which a Pod's spec has containers from the start.
pub(crate) const CONTAINER_LISTS: [&str; 2] = ["containers", "initContainers"];
/// How the API server's own admission begins the name of the token volume that it gives a Pod.
const TOKEN_VOLUME: &str = "kube-api-access-";

/// Whether the object is a Pod itself, and not something with a template.
pub(crate) fn is_pod(object: &Value) -> bool {
    object.kind() == "Pod" && object.group().is_empty()
}

/// The pointer to the first Pod spec in an object of any kind, custom ones too.
pub(crate) fn spec_pointer(object: &Value) -> Option<String> {
    let mut specs = nodes(object).into_iter().filter(|(_, node)| {
        let first = node.items("/containers").first();
        first.is_some_and(|container| container["name"].is_string())
    });
    specs.next().map(|(pointer, _)| pointer)
}

/// Whether it is the volume that the API server gives each Pod, or a mount of that.
pub(crate) fn is_token_volume(item: &Value) -> bool {
    item.text("/name").starts_with(TOKEN_VOLUME)
}

/// Takes out the token volume and its mounts. Its name is new for each request, and a Pod that is
/// created without it gets one.
pub(crate) fn remove_token_volume(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            for key in ["volumes", "volumeMounts"] {
                let Some(Value::Array(items)) = fields.get_mut(key) else {
                    continue;
                };
                let count = items.len();
                items.retain(|item| !is_token_volume(item));
                if items.is_empty() && count > 0 {
                    fields.remove(key);
                }
            }
            fields.values_mut().for_each(remove_token_volume);
        }
        Value::Array(items) => items.iter_mut().for_each(remove_token_volume),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn finds_the_spec_in_a_template() {
        let job = json!({"spec": {"template": {"spec": {"containers": [{"name": "a"}]}}}});
        assert_eq!(spec_pointer(&job).unwrap(), "/spec/template/spec");
        assert_eq!(spec_pointer(&json!({"spec": {"containers": ["a"]}})), None);
    }

    #[test]
    fn removes_the_token_volume_and_no_other() {
        let token = json!({"name": "kube-api-access-x2b4c"});
        let mut spec = json!({
            "volumes": [{"name": "data"}, token],
            "containers": [{"name": "a", "volumeMounts": [token]}],
        });
        remove_token_volume(&mut spec);
        let expected = json!({"volumes": [{"name": "data"}], "containers": [{"name": "a"}]});
        assert_eq!(spec, expected);
    }
}
