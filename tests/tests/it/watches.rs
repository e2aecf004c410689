//! A replica whose watches fall behind sees every write that was made past it, or refuses.

use std::sync::Arc;

use admitkit::{Environment, Namespace, Result};
use admitkit_tests::{CLAIMS, balancer, fill, project, review_of_create, tenant};
use admitkit_webhook::server::{Router, options::Options};
use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use clap::Parser;
use futures::StreamExt;
use http_body_util::{BodyExt, BodyStream, Full, StreamBody};
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::cluster::{POOL, at};

/// The state of the way from the API server's watches to a replica.
#[derive(Clone, Copy, Default)]
struct Link {
    /// Each cut silences the watches that are open, without an error.
    cuts: usize,
    /// A backlog holds up every watch, and new ones too.
    has_backlog: bool,
}

/// A third replica, in process, whose watches go over a [`Link`].
struct Remote {
    router: Arc<Router>,
    link: watch::Sender<Link>,
}

fn over_link(client: kube::Client, link: watch::Receiver<Link>) -> kube::Client {
    let service = tower::service_fn(move |request: http::Request<_>| {
        let (client, link) = (client.clone(), link.clone());
        let is_watch = request
            .uri()
            .query()
            .is_some_and(|query| query.contains("watch=true"));
        let cuts_before = link.borrow().cuts;
        async move {
            let (head, body) = client.send(request).await?.into_parts();
            let frames = BodyStream::new(body).then(move |frame| {
                let mut link = link.clone();
                async move {
                    let is_open = link.wait_for(|now| now.cuts == cuts_before && !now.has_backlog);
                    if is_watch && is_open.await.is_err() {
                        std::future::pending::<()>().await;
                    }
                    frame
                }
            });
            Ok::<_, kube::Error>(http::Response::from_parts(
                head,
                StreamBody::new(frames.boxed()),
            ))
        }
    });
    kube::Client::new(service, "default")
}

impl Remote {
    async fn start(environment: &Environment) -> Result<Self> {
        let link = watch::Sender::default();
        let client = over_link(environment.client().await?, link.subscribe());
        let router = Arc::new(Router::new(&Options::parse_from(["webhook"]), Some(client)));
        tokio::spawn(router.clone().keep_up());
        Ok(Self { router, link })
    }

    fn cut(&self) {
        self.link.send_modify(|link| link.cuts += 1);
    }

    /// The address that a dry run would get, or else the message of its refusal.
    async fn next_address(&self, namespace: &Namespace) -> Value {
        let mut review = create_in(namespace);
        review["request"]["dryRun"] = true.into();
        self.address_for(&review).await
    }

    async fn address_for(&self, review: &Value) -> Value {
        let request = http::Request::post("/mutate-epic-acnodal-io-v1-loadbalancer")
            .header("content-type", "application/json")
            .body(Full::<Bytes>::from(review.to_string()));
        let answer = self.router.review(request.unwrap()).await.into_body();
        let answer = answer.collect().await.unwrap().to_bytes();
        let answer: Value = serde_json::from_slice(&answer).unwrap();

        let Some(patch) = answer["response"]["patch"].as_str() else {
            return answer["response"]["status"]["message"].clone();
        };
        let patch: Vec<Value> = serde_json::from_slice(&STANDARD.decode(patch).unwrap()).unwrap();
        let set = patch
            .iter()
            .find(|operation| operation["path"] == "/spec/public-address");
        set.unwrap()["value"].clone()
    }
}

fn create_in(namespace: &Namespace) -> Value {
    let mut review = review_of_create(&balancer("next", &json!({})), "loadbalancers");
    review["request"]["namespace"] = namespace.name().into();
    review
}

async fn move_past_the_hooks(namespace: &Namespace, address: &str) -> Result<()> {
    namespace
        .patch("lb/a", json!({"spec": at(address)}))
        .bypass()
        .await?
        .assert_allowed();
    Ok(())
}

/// Cuts the watch before a create, an update and a delete, none of which leaves a claim.
async fn cut_watches_forget_nothing(environment: &Environment) -> Result<()> {
    let namespace = tenant(environment, POOL).await?;
    let remote = Remote::start(environment).await?;
    assert_eq!(remote.next_address(&namespace).await, "10.0.0.1");

    remote.cut();
    namespace
        .create(&balancer("a", &at("10.0.0.1")))
        .bypass()
        .await?
        .assert_allowed();
    assert_eq!(remote.next_address(&namespace).await, "10.0.0.2");

    remote.cut();
    move_past_the_hooks(&namespace, "10.0.0.2").await?;
    assert_eq!(remote.next_address(&namespace).await, "10.0.0.1");

    move_past_the_hooks(&namespace, "10.0.0.1").await?;
    assert_eq!(remote.next_address(&namespace).await, "10.0.0.2");
    remote.cut();
    namespace.delete("lb/a").await?.assert_allowed();
    assert_eq!(remote.next_address(&namespace).await, "10.0.0.1");
    Ok(())
}

#[tokio::test]
async fn lost_watches_forget_nothing() -> Result<()> {
    cut_watches_forget_nothing(&project().start().await?).await
}

/// Without the cache, the version moves with every write to etcd, as progress reports move it.
#[tokio::test]
async fn nor_do_they_where_the_version_moves_without_events() -> Result<()> {
    let builder = project().api_server_arg("--watch-cache=false");
    cut_watches_forget_nothing(&builder.start().await?).await
}

#[tokio::test]
async fn behind_a_backlog_it_refuses_until_it_has_caught_up() -> Result<()> {
    let environment = project().start().await?;
    let namespace = tenant(&environment, POOL).await?;
    let remote = Remote::start(&environment).await?;
    namespace
        .create(&balancer("a", &at("10.0.0.9")))
        .bypass()
        .await?
        .assert_allowed();
    assert_eq!(remote.next_address(&namespace).await, "10.0.0.1");

    remote.link.send_modify(|link| link.has_backlog = true);
    move_past_the_hooks(&namespace, "10.0.0.1").await?;
    let cause = "the API server did not answer the watch of loadbalancers in time";
    let refusal = format!(
        "{}/next IP address allocation failed: {cause}",
        namespace.name()
    );
    assert_eq!(remote.next_address(&namespace).await, refusal);

    remote.link.send_modify(|link| link.has_backlog = false);
    assert_eq!(remote.next_address(&namespace).await, "10.0.0.2");
    Ok(())
}

/// A busy replica may claim addresses faster than a slow one can try them one by one.
#[tokio::test]
async fn a_replica_that_keeps_losing_races_gets_ahead_of_the_winner() -> Result<()> {
    let environment = project().start().await?;
    let namespace = tenant(&environment, "10.0.0.0/24").await?;
    let remote = Remote::start(&environment).await?;
    assert_eq!(remote.next_address(&namespace).await, "10.0.0.0");

    remote.link.send_modify(|link| link.has_backlog = true);
    let picks = (0..40).map(|number| {
        json!({
            "metadata": {"name": format!("address-10.0.0.{number}")},
            "spec": {"holderIdentity": format!("busy/lb-{number}")},
        })
    });
    let client = environment.client().await?;
    fill(&client, CLAIMS, picks).await.unwrap();

    // It loses the six lowest, and then those that are 4 and 16 past the next one. 64 past is free.
    let address = remote.address_for(&create_in(&namespace)).await;
    assert_eq!(address, "10.0.0.70");
    Ok(())
}
