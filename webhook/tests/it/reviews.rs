//! What holds for any object at any hook.

use std::convert::Infallible;

use admitkit_webhook::{kinds, server::Router, server::options::Options};
use base64::{Engine, engine::general_purpose::STANDARD};
use clap::Parser;
use kube::client::Body;
use proptest::{collection, prelude::*, sample::select};
use serde_json::{Map, Value, json};

use crate::{
    router::{ask, review},
    seeded,
};

const KEYS: &str = "metadata spec name generateName labels finalizers deletionTimestamp cidr capacity prefixBits regions \
    consumer apiVersion availabilityZones parentSubnet network subnets region resources limits cpu volumeSize type selector \
    matchLabels matchExpressions key operator values template strategy rollingUpdate endpoints public-address upstream-clusters";
const TEXTS: [&str; 12] = [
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
    "RollingUpdate",
];
const UNKNOWN: &str = "unknown";

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map_into(),
        any::<i64>().prop_map_into(),
        select(&TEXTS[..]).prop_map_into()
    ];
    leaf.prop_recursive(5, 48, 6, |inner| {
        let keys = select(KEYS.split_whitespace().map(str::to_owned).collect::<Vec<_>>());
        prop_oneof![1 => collection::vec(inner.clone(), 0..3).prop_map_into(), 4 => collection::btree_map(keys, inner, 0..6).prop_map(Value::from_iter)]
    })
}

/// A map with any of these fields, each perhaps null, and one that no rule knows.
fn map<const N: usize>(fields: [(&'static str, BoxedStrategy<Value>); N]) -> BoxedStrategy<Value> {
    let fields = fields.map(|(key, value)| prop_oneof![2 => Just(None), 1 => Just(Some((key, Value::Null))), 5 => value.prop_map(move |v| Some((key, v)))]);
    let entry = |(key, value): (&str, Value)| (key.to_owned(), value);
    Vec::from(fields)
        .prop_map(move |set| {
            set.into_iter()
                .flatten()
                .chain([(UNKNOWN, json!("kept"))])
                .map(entry)
                .collect::<Map<_, _>>()
                .into()
        })
        .boxed()
}

/// Has the fields of all three kinds that get defaults, with the right types.
fn well_typed() -> BoxedStrategy<Value> {
    let text = || {
        select(&["", "a", "mysql", "RollingUpdate"][..])
            .prop_map(Value::from)
            .boxed()
    };
    let number = || (0..3_i64).prop_map(Value::from).boxed();
    let labels = || map([("cluster.x-k8s.io/cluster-name", text())]);
    let group =
        Just(json!({"epic.acnodal.io/owning-lbservicegroup": "group", UNKNOWN: "kept"})).boxed();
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
    let finalizers = Just(json!(["other"])).boxed();
    map([
        (
            "metadata",
            map([
                ("name", text()),
                ("generateName", text()),
                ("labels", group),
                ("finalizers", finalizers),
            ]),
        ),
        ("spec", spec),
    ])
}

/// With a cluster that has every group and account, and nothing else.
fn router() -> Router {
    let cluster = tower::service_fn(async |request: http::Request<Body>| {
        let exists = ["/lbservicegroups/", "/accounts/"]
            .iter()
            .any(|kind| request.uri().path().contains(kind));
        let group = json!({"metadata": {"labels": {"epic.acnodal.io/owning-account": "a"}}, "spec": {"envoy-template": {}, "envoy-replica-count": 0}});
        let (code, body) = if exists {
            (200, group)
        } else {
            (404, json!({"status": "Failure", "code": 404}))
        };
        Ok::<_, Infallible>(
            http::Response::builder()
                .status(code)
                .body(Body::from(body.to_string().into_bytes()))
                .unwrap(),
        )
    });
    Router::new(
        &Options::parse_from(["webhook"]),
        Some(kube::Client::new(cluster, "default")),
    )
}

fn paths(prefix: &str) -> Vec<String> {
    kinds::ALL
        .iter()
        .flat_map(|kind| kind.paths())
        .filter(|path| path.starts_with(prefix))
        .collect()
}

fn run<T>(test: impl AsyncFnOnce(Router) -> T) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap();
    runtime.block_on(async { test(router()).await })
}

/// The object after the answer's patch, if it has one.
fn patched(object: &Value, answer: &Value) -> Option<Value> {
    let patch = STANDARD
        .decode(answer["response"]["patch"].as_str()?)
        .unwrap();
    let mut object = object.clone();
    json_patch::patch(
        &mut object,
        &serde_json::from_slice::<json_patch::Patch>(&patch).unwrap(),
    )
    .unwrap();
    Some(object)
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn any_json_gets_a_well_formed_answer(
        path in select(paths("/")),
        operation in select(&["CREATE", "UPDATE", "DELETE", "CONNECT"][..]),
        object in prop_oneof![any_json(), any_json().prop_map(|spec| json!({"spec": spec})), well_typed()],
        old in any_json(),
    ) {
        let answer = run(async |router| ask(&router, &path, &review(operation, &object, &old)).await);
        let response = &answer["response"];
        prop_assert_eq!(&response["uid"], "7");
        prop_assert_eq!(response["allowed"] == false, response["status"]["code"].as_u64().is_some_and(|code| code >= 400));
        prop_assert_eq!(response["patchType"].is_string(), patched(&object, &answer).is_some());
        prop_assert!(path.starts_with("/mutate") || response["patch"].is_null());
    }

    #[test]
    fn a_patch_keeps_unknown_fields_and_is_empty_the_second_time(path in select(paths("/mutate")), object in well_typed()) {
        let mutate = |object: &Value| patched(object, &run(async |router| ask(&router, &path, &review("CREATE", object, &Value::Null)).await));
        if let Some(once) = mutate(&object) {
            prop_assert_eq!(once.to_string().matches(UNKNOWN).count(), object.to_string().matches(UNKNOWN).count());
            prop_assert_eq!(mutate(&once), None);
        }
    }
}
