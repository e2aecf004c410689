//! What holds for any object at any hook.

use std::future;

use admitkit_webhook::{admission::json, kinds};
use base64::{Engine, engine::general_purpose::STANDARD};
use proptest::{collection, prelude::*, sample::select};
use serde_json::{Value, json, value::RawValue};

use crate::{
    requests::{ask, review, router_with},
    seeded,
};

/// The keys that some rule reads.
const KEYS: &str = "metadata|spec|name|generateName|labels|finalizers|deletionTimestamp|cidr|\
    capacity|prefixBits|regions|consumer|apiVersion|availabilityZones|parentSubnet|network|\
    subnets|region|resources|limits|cpu|volumeSize|type|selector|matchLabels|matchExpressions|key|\
    operator|values|template|strategy|rollingUpdate|maxSurge|endpoints|public-address|\
    public-ports|upstream-clusters";
const TEXTS: &[&str] = &[
    "",
    "a",
    "a/b/c",
    "In",
    "1e999999999999",
    "1e-2147483648",
    "1Ei",
    "::/0",
    "10.0.0.1",
    "é",
    "..",
    "\":null,\\",
    "RollingUpdate",
];
/// A key that no rule reads.
const UNKNOWN: &str = "unknown";

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map_into(),
        any::<i64>().prop_map_into(),
        select(TEXTS).prop_map_into(),
    ];
    leaf.prop_recursive(5, 48, 6, |inner| {
        let key = select(KEYS.split('|').collect::<Vec<_>>());
        prop_oneof![
            1 => collection::vec(inner.clone(), 0..3).prop_map_into(),
            4 => collection::btree_map(key, inner, 0..6).prop_map(Value::from_iter),
        ]
    })
}

/// A map with any of these fields, each perhaps null, and with the unknown one.
fn map<const N: usize>(fields: [(&'static str, BoxedStrategy<Value>); N]) -> BoxedStrategy<Value> {
    let entries = fields.map(|(key, value)| {
        prop_oneof![
            2 => Just(None),
            1 => Just(Some((key, Value::Null))),
            5 => value.prop_map(move |value| Some((key, value))),
        ]
    });
    Vec::from(entries)
        .prop_map(|entries| {
            entries
                .into_iter()
                .flatten()
                .chain([(UNKNOWN, json!("kept"))])
                .collect()
        })
        .boxed()
}

fn text() -> BoxedStrategy<Value> {
    select(&["", "a", "mysql", "RollingUpdate"][..])
        .prop_map(Value::from)
        .boxed()
}

fn number() -> BoxedStrategy<Value> {
    (0..3_i64).prop_map(Value::from).boxed()
}

fn labels() -> BoxedStrategy<Value> {
    map([("cluster.x-k8s.io/cluster-name", text())])
}

/// An object with the fields of all three kinds that get defaults, of the right types.
fn well_typed() -> BoxedStrategy<Value> {
    let group_label = json!({"epic.acnodal.io/owning-lbservicegroup": "group", UNKNOWN: "kept"});
    let metadata = map([
        ("name", text()),
        ("generateName", text()),
        ("labels", Just(group_label).boxed()),
        ("finalizers", Just(json!(["other"])).boxed()),
    ]);
    let spec = map([
        ("type", text()),
        ("version", text()),
        ("volumeSize", text()),
        (
            "resources",
            map([("limits", map([("cpu", number())])), ("requests", map([]))]),
        ),
        ("clusterName", text()),
        ("replicas", number()),
        (
            "strategy",
            map([
                ("type", text()),
                ("rollingUpdate", map([("maxSurge", number())])),
            ]),
        ),
        ("selector", map([("matchLabels", labels())])),
        ("template", map([("metadata", map([("labels", labels())]))])),
        ("tunnel-key", text()),
        ("envoy-replica-count", number()),
        ("public-address", Just(json!("10.0.0.1")).boxed()),
    ]);
    map([("metadata", metadata), ("spec", spec)])
}

fn any_object() -> impl Strategy<Value = Value> {
    prop_oneof![
        any_json(),
        any_json().prop_map(|spec| json!({"spec": spec})),
        well_typed()
    ]
}

fn any_path(prefix: &str) -> impl Strategy<Value = String> + use<> {
    let paths = kinds::ALL.iter().flat_map(|kind| kind.paths());
    select(
        paths
            .filter(|path| path.starts_with(prefix))
            .collect::<Vec<_>>(),
    )
}

/// The response in a cluster that has every group and account, and nothing else.
#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn respond(path: &str, review: &Value) -> Value {
    let router = router_with(|path| {
        if !path.contains("/lbservicegroups/") && !path.contains("/accounts/") {
            return future::ready((404, json!({"status": "Failure", "code": 404})));
        }
        let group = json!({
            "metadata": {"labels": {"epic.acnodal.io/owning-account": "a"}},
            "spec": {"envoy-template": {}, "envoy-replica-count": 0},
        });
        future::ready((200, group))
    });
    ask(&router, path, review).await["response"].take()
}

/// The object after the response's patch, if it has one.
fn patched(object: &Value, response: &Value) -> Option<Value> {
    let patch = STANDARD.decode(response["patch"].as_str()?).unwrap();
    let patch: json_patch::Patch = serde_json::from_slice(&patch).unwrap();
    let mut object = object.clone();
    json_patch::patch(&mut object, &patch).unwrap();
    Some(object)
}

fn mutated(path: &str, object: &Value) -> Option<Value> {
    patched(
        object,
        &respond(path, &review("CREATE", object, &Value::Null)),
    )
}

fn count_unknown(object: &Value) -> usize {
    object.to_string().matches(UNKNOWN).count()
}

/// The model of [`json::without_null_fields`], on a tree.
fn drop_null_fields(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_null_fields);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_null_fields),
        _ => {}
    }
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn any_json_gets_a_well_formed_answer(
        path in any_path("/"),
        operation in "CREATE|UPDATE|DELETE|CONNECT",
        object in any_object(),
        old in any_json(),
    ) {
        let response = respond(&path, &review(&operation, &object, &old));
        let has_error_code = response["status"]["code"].as_u64().is_some_and(|code| code >= 400);
        prop_assert_eq!(&response["uid"], "7");
        prop_assert_eq!(response["allowed"] == false, has_error_code);
        prop_assert_eq!(response["patchType"].is_string(), patched(&object, &response).is_some());
        prop_assert!(path.starts_with("/mutate") || response["patch"].is_null());
    }

    #[test]
    fn a_patch_keeps_unknown_fields_and_is_empty_the_second_time(
        path in any_path("/mutate"),
        object in well_typed(),
    ) {
        if let Some(once) = mutated(&path, &object) {
            prop_assert_eq!(count_unknown(&once), count_unknown(&object));
            prop_assert_eq!(mutated(&path, &once), None);
        }
    }

    #[test]
    fn dropping_nulls_from_text_agrees_with_dropping_them_from_a_tree(mut value in any_json()) {
        let text = RawValue::from_string(format!("{value:#}")).unwrap();
        drop_null_fields(&mut value);
        prop_assert_eq!(json::without_null_fields(&text), value.to_string());
    }
}
