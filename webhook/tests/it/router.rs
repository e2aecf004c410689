//! The router, without sockets.

use std::{
    convert::Infallible,
    future,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use admitkit_webhook::server::BODY_LIMIT;
use bytes::Bytes;
use futures::{FutureExt, future::join_all, stream};
use http::Request;
use http_body_util::{Full, StreamBody};
use hyper::body::Frame;
use serde_json::{Value, json};
use tokio::{task::JoinSet, time::Instant};

use crate::requests::{
    VALIDATE_GCP, VALIDATE_SUBNET, ask, empty_create, post, review, router, router_with, send,
};

type Chunk = Result<Frame<Bytes>, Infallible>;

fn chunk(text: impl Into<Bytes>) -> Frame<Bytes> {
    Frame::data(text.into())
}

/// A review that is padded with blanks to this many bytes.
fn padded(size: usize) -> String {
    let text = empty_create().to_string();
    let padding = " ".repeat(size - text.len());
    text + &padding
}

#[tokio::test]
async fn answers_in_the_callers_version() {
    for version in ["admission.k8s.io/v1", "admission.k8s.io/v1beta1"] {
        let mut review = empty_create();
        review["apiVersion"] = version.into();
        let response = json!({"uid": "7", "allowed": true});
        assert_eq!(
            ask(&router(&[]), VALIDATE_GCP, &review).await,
            json!({"apiVersion": version, "kind": "AdmissionReview", "response": response})
        );
    }
}

#[tokio::test]
async fn an_invalid_refusal_has_a_cause_for_each_field() {
    let spec = json!({"project": "p", "region": "r"});
    let new = json!({"metadata": {"name": "a", "labels": null}, "spec": spec});
    let answer = ask(
        &router(&[]),
        VALIDATE_GCP,
        &review("UPDATE", &new, &json!({})),
    )
    .await;
    let status = &answer["response"]["status"];
    assert_eq!(status["status"], "Failure");
    assert_eq!(status["code"], 422);
    assert_eq!(status["reason"], "Invalid");
    let causes = [("spec.Project", "p"), ("spec.Region", "r")].map(|(field, value)| {
        let message = format!("Invalid value: \"{value}\": field is immutable");
        json!({"reason": "FieldValueInvalid", "field": field, "message": message})
    });
    assert_eq!(status["details"]["causes"], json!(causes));
}

#[tokio::test]
async fn rejects_what_is_no_review() {
    const V2: &str = r#"{"apiVersion":"admission.k8s.io/v2"}"#;
    const EMPTY: &str = r#"{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview"}"#;
    let router = router(&["--kinds=GCPManagedCluster"]);
    let yaml = Request::post(VALIDATE_GCP).header("content-type", "text/yaml");
    for (request, expected, message) in [
        (post(VALIDATE_SUBNET, "{}"), 404, "see --kinds"),
        (
            Request::get(VALIDATE_GCP).body("").unwrap(),
            405,
            "must be a POST",
        ),
        (yaml.body("{}").unwrap(), 415, "application/json"),
        (post(VALIDATE_GCP, "{"), 400, "EOF while parsing"),
        (post(VALIDATE_GCP, V2), 400, "admission.k8s.io/v2"),
        (post(VALIDATE_GCP, EMPTY), 400, "`request`"),
    ] {
        let (status, text) = send(&router, request.map(Full::from)).await;
        assert!(
            status == expected && text.contains(message),
            "{status}: {text}"
        );
    }
}

#[tokio::test]
async fn takes_a_body_up_to_the_limit_and_no_more() {
    let (status, _) = send(
        &router(&[]),
        post(VALIDATE_GCP, Full::from(padded(BODY_LIMIT))),
    )
    .await;
    assert_eq!(status, 200);

    // A stream does not state its length.
    let chunks = stream::iter([Ok(chunk(padded(BODY_LIMIT))), Ok(chunk(" "))]);
    let (status, message) = send(&router(&[]), post(VALIDATE_GCP, StreamBody::new(chunks))).await;
    assert_eq!(status, 413);
    assert_eq!(message, "a review may have at most 7 MiB\n");
}

#[tokio::test(start_paused = true)]
async fn gives_up_on_a_slow_client() {
    let never = StreamBody::new(stream::pending::<Chunk>());
    let (status, message) = send(&router(&[]), post(VALIDATE_GCP, never)).await;
    assert_eq!(status, 408);
    assert_eq!(message, "the body did not arrive within 10s\n");
}

#[tokio::test(start_paused = true)]
async fn smaller_reviews_go_on_while_large_ones_wait() {
    let router = router(&[]);
    let start = stream::iter([Ok(chunk(padded(1 << 20)))]);
    let stalled = StreamBody::new(futures::StreamExt::chain(start, stream::pending::<Chunk>()));
    let mut holder = send(&router, post(VALIDATE_GCP, stalled)).boxed_local();
    assert!((&mut holder).now_or_never().is_none());

    for size in [1 << 10, 200 << 10] {
        let smaller = send(&router, post(VALIDATE_GCP, Full::from(padded(size))));
        assert_eq!(smaller.await.0, 200);
    }
    let (status, message) = send(&router, post(VALIDATE_GCP, Full::from(padded(1 << 20)))).await;
    assert_eq!(status, 503);
    assert_eq!(message, "too many large reviews are waiting; try again\n");

    drop(holder);
    assert_eq!(
        send(&router, post(VALIDATE_GCP, Full::from(padded(1 << 20))))
            .await
            .0,
        200
    );
}

#[tokio::test(start_paused = true)]
async fn a_lookup_that_hangs_is_refused_before_the_api_server_gives_up() {
    let router = router_with(|_| future::pending());
    let start = Instant::now();
    let path = format!("{VALIDATE_SUBNET}?timeout=5s");
    let answer = ask(&router, &path, &review("DELETE", &Value::Null, &json!({}))).await;
    assert_eq!(start.elapsed().as_secs(), 4);
    assert_eq!(answer["response"]["status"]["code"], 403);
    assert_eq!(
        answer["response"]["status"]["message"],
        "unable to get connected child subnets: the API server did not answer \
         /apis/ipam.metal.ironcore.dev/v1alpha1/namespaces/ns/subnets in time"
    );
}

#[tokio::test(start_paused = true)]
async fn a_burst_of_deletes_shares_a_list_that_began_after_them() {
    // The child has finished in every list but the first.
    let lists = Arc::new(AtomicUsize::new(0));
    let counted = lists.clone();
    let router = router_with(move |path| {
        let has_finished = path.ends_with("/ips") && counted.fetch_add(1, Ordering::SeqCst) > 0;
        let state = if has_finished {
            "Finished"
        } else {
            "Processing"
        };
        let child = json!({"spec": {"subnet": {"name": "s99"}}, "status": {"state": state}});
        future::ready((200, json!({"metadata": {}, "items": [child]})))
    });
    let deletes = (0..100).map(async |number| {
        let subnet = json!({"metadata": {"name": format!("s{number}")}});
        let answer = ask(
            &router,
            VALIDATE_SUBNET,
            &review("DELETE", &Value::Null, &subnet),
        )
        .await;
        answer["response"]["allowed"] == true
    });
    let allowed = join_all(deletes).await;
    assert_eq!(allowed.iter().position(|is_allowed| !is_allowed), Some(99));
    assert_eq!(lists.load(Ordering::SeqCst), 2);
}

#[tokio::test(start_paused = true)]
async fn one_namespace_cannot_keep_every_connection_waiting() {
    let router = router_with(|_| future::pending());
    let delete_in = async |namespace: &str| {
        let mut delete = review("DELETE", &Value::Null, &json!({}));
        delete["request"]["namespace"] = namespace.into();
        let answer = ask(&router, VALIDATE_SUBNET, &delete).await;
        let message = &answer["response"]["status"]["message"];
        message.as_str().unwrap().to_owned()
    };
    let namespaces = ["busy"; 520].into_iter().chain(["other"]);
    let messages = join_all(namespaces.map(delete_in)).await;

    let is_turned_away = |message: &&String| message.contains("512 requests that are waiting");
    assert_eq!(messages.iter().filter(is_turned_away).count(), 8);
    assert!(messages[520].ends_with("/namespaces/other/subnets in time"));
    assert!(delete_in("busy").await.ends_with("in time"));
}

#[tokio::test]
async fn a_namespace_does_not_wait_for_all_that_another_has_sent() {
    let router = Arc::new(router(&[]));
    let mut reviews = JoinSet::new();
    for namespace in ["busy"; 20].into_iter().chain(["other"]) {
        let object = json!({"unread": "x".repeat(20_000)});
        let mut create = review("CREATE", &object, &Value::Null);
        create["request"]["namespace"] = namespace.into();
        let router = router.clone();
        reviews.spawn(async move {
            ask(&router, VALIDATE_GCP, &create).await;
            namespace
        });
    }
    let answered = reviews.join_all().await;
    assert!(answered[..2].contains(&"other"), "{answered:?}");
}

#[tokio::test]
async fn is_ready_only_when_its_kinds_have_what_they_need() {
    assert_eq!(
        router(&["--kinds=subnet"])
            .operate("/readyz")
            .await
            .status(),
        200
    );
    let loading = router(&["--kinds=loadbalancer"]);
    assert_eq!(loading.operate("/readyz").await.status(), 503);
    assert_eq!(loading.operate("/healthz").await.status(), 200);
}

#[tokio::test]
async fn fails_both_probes_once_its_background_work_has_ended() {
    let router = Arc::new(router(&["--kinds=subnet"]));
    // A panic drops the task's future, and so does this after one poll.
    assert!(router.clone().keep_up().now_or_never().is_none());
    assert_eq!(router.operate("/readyz").await.status(), 503);
    assert_eq!(router.operate("/healthz").await.status(), 503);
}
