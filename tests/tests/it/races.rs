//! Racing writes never share an address, and leave none unused.

use std::{
    cell::Cell,
    collections::{BTreeMap, BTreeSet},
    net::Ipv4Addr,
    pin::pin,
};

use admitkit::{Environment, Namespace, Outcome, Result, Step};
use admitkit_tests::{EPIC, address, balancer, project, send, tenant};
use futures::{TryStreamExt, future::try_join_all};
use kube::core::WatchEvent;
use serde_json::{Value, json};

use crate::cluster::{HELD, allocate, at, list};

const TENANTS: u32 = 40;
/// This is in the priority level that the webhook's account would have without its FlowSchema.
const CREATOR: &str = "system:serviceaccount:default:creator";

/// Each fill takes all of a small machine, and the hooks have only ten seconds for each create.
static MACHINE: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

async fn tenants(environment: &Environment, count: u32, pool: &str) -> Result<Vec<Namespace>> {
    let mut tenants = Vec::new();
    for _ in 0..count {
        let namespace = tenant(environment, pool).await?;
        namespace.create(&creators_rights()).await?.assert_allowed();
        tenants.push(namespace);
    }
    Ok(tenants)
}

/// Without rights of its own, the creator would be granted one anew for each of its requests.
fn creators_rights() -> Value {
    json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "RoleBinding",
        "metadata": {"name": "creator"},
        "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "namespace": "default", "name": "creator"}],
    })
}

async fn create(namespace: &Namespace, number: u32) -> Result<Step> {
    namespace
        .create(&balancer(&format!("lb-{number}"), &json!({})))
        .as_user(CREATOR, &[])
        .rbac()
        .await
}

fn address_of(balancer: &Value) -> Ipv4Addr {
    balancer["spec"]["public-address"]
        .as_str()
        .unwrap()
        .parse()
        .unwrap()
}

/// Has each tenant `create_one` for its share of a pool of `size`, which must then be just full.
async fn fill_exactly(
    environment: &Environment,
    size: u32,
    create_one: impl AsyncFn(&Namespace, u32) -> Result<Step>,
) -> Result<()> {
    let _alone = MACHINE.lock().await;
    let pool: Vec<_> = (0..size)
        .map(|index| Ipv4Addr::from(0x0a00_0000 + index))
        .collect();
    let range = format!("{}-{}", pool.first().unwrap(), pool.last().unwrap());
    let tenants = tenants(environment, TENANTS, &range).await?;
    let shares = tenants.iter().map(async |namespace| -> Result<()> {
        for number in 0..size / TENANTS {
            create_one(namespace, number).await?.assert_allowed();
        }
        Ok(())
    });
    try_join_all(shares).await?;

    let stored = list(environment, &format!("{EPIC}/loadbalancers")).await;
    let mut addresses: Vec<_> = stored.iter().map(address_of).collect();
    addresses.sort();
    assert_eq!(addresses, pool);
    create(&tenants[0], size).await?.assert_denied("pool full");
    Ok(())
}

#[tokio::test]
async fn a_thousand_creates_fill_a_pool_exactly() -> Result<()> {
    fill_exactly(&project().start().await?, 1000, create).await
}

#[tokio::test]
async fn so_do_creates_that_take_every_seat_of_their_priority_level() -> Result<()> {
    let builder = project()
        .api_server_arg("--enable-priority-and-fairness=true")
        .api_server_arg("--max-requests-inflight=40")
        .api_server_arg("--max-mutating-requests-inflight=20");
    fill_exactly(&builder.start().await?, 400, create).await
}

#[tokio::test]
async fn a_replica_that_is_killed_in_mid_create_loses_no_address() -> Result<()> {
    let environment = project().start().await?;
    let (begun, broken) = (Cell::new(0), Cell::new(0));
    fill_exactly(&environment, 200, async |namespace: &Namespace, number| {
        if begun.replace(begun.get() + 1) == 100 {
            environment.replicas()[0].kill().await;
        }
        let step = create(namespace, number).await?;
        if step.outcome() != Outcome::Failed {
            return Ok(step);
        }
        // A client would try again, and must then find the claim that the dead replica made for it.
        broken.set(broken.get() + 1);
        create(namespace, number).await
    })
    .await?;
    assert!(broken.get() > 0, "no create was under way at the kill");
    Ok(())
}

#[tokio::test]
async fn of_creates_and_updates_that_want_one_address_exactly_one_wins() -> Result<()> {
    let environment = project().start().await?;
    let tenants = tenants(&environment, 8, "10.0.0.0/24").await?;
    let (movers, creators) = tenants.split_at(4);
    try_join_all(movers.iter().map(|namespace| allocate(namespace, "mover"))).await?;
    for round in 0..10 {
        let spec = at(&format!("192.0.2.{round}"));
        let new = balancer(&format!("lb-{round}"), &spec);
        let moves = movers
            .iter()
            .map(|tenant| tenant.patch("lb/mover", json!({"spec": spec})));
        let creates = creators.iter().map(|tenant| tenant.create(&new));
        let steps = try_join_all(moves.chain(creates).map(IntoFuture::into_future)).await?;

        let losers: Vec<_> = steps
            .iter()
            .filter(|step| step.outcome() != Outcome::Allowed)
            .collect();
        assert_eq!(losers.len(), 7);
        for loser in losers {
            loser.assert_denied(HELD);
        }
    }
    Ok(())
}

#[tokio::test]
async fn racing_applies_of_one_new_name_all_succeed() -> Result<()> {
    let environment = project().start().await?;
    let namespace = tenant(&environment, "10.0.0.0/24").await?;
    let client = environment.client().await?;
    for round in 0..25 {
        let name = format!("lb-{round}");
        let object = balancer(&name, &json!({})).to_string();
        let path = format!(
            "{EPIC}/namespaces/{}/loadbalancers/{name}",
            namespace.name()
        );
        let applies = (0..4).map(async |manager| {
            // Each round spreads the applies further, so that some straddle the first one's write.
            for _ in 0..manager * round / 4 {
                client.apiserver_version().await?;
            }
            let request = http::Request::patch(format!("{path}?fieldManager=m{manager}"));
            let request = request.header("content-type", "application/apply-patch+yaml");
            client
                .request::<Value>(request.body(object.clone().into()).unwrap())
                .await
        });
        let applied = try_join_all(applies).await.unwrap();
        assert_eq!(
            applied
                .iter()
                .map(address_of)
                .collect::<BTreeSet<_>>()
                .len(),
            1
        );
    }
    Ok(())
}

/// Creates, moves and deletes one LoadBalancer at random, and counts the writes that were allowed.
async fn churn(namespace: &Namespace, mut random: fastrand::Rng) -> Result<usize> {
    let mut exists = false;
    let mut allowed = 0;
    for _ in 0..25 {
        let wanted = at(&format!("10.0.0.{}", random.u8(1..=6)));
        let step = match (exists, random.bool()) {
            (false, true) => namespace.create(&balancer("a", &json!({}))).await?,
            (false, false) => namespace.create(&balancer("a", &wanted)).await?,
            (true, true) => namespace.patch("lb/a", json!({"spec": wanted})).await?,
            (true, false) => {
                let finalized = json!({"metadata": {"finalizers": null}});
                namespace.patch("lb/a", finalized).await?.assert_allowed();
                namespace.delete("lb/a").await?.assert_allowed();
                exists = false;
                continue;
            }
        };
        if step.outcome() == Outcome::Allowed {
            exists = true;
            allowed += 1;
        } else if !step.message().contains("pool full") {
            step.assert_denied(HELD);
        }
    }
    Ok(allowed)
}

#[tokio::test]
async fn no_moment_of_a_random_history_has_an_address_twice() -> Result<()> {
    let environment = project().start().await?;
    let tenants = tenants(&environment, 8, "10.0.0.1-10.0.0.6").await?;
    let client = environment.client().await?;
    let path = format!("{EPIC}/loadbalancers");
    let before = send(&client, "GET", &path, &Value::Null).await.unwrap();

    let seeded = tenants.iter().zip((1..).map(fastrand::Rng::with_seed));
    let allowed = try_join_all(seeded.map(|(tenant, random)| churn(tenant, random))).await?;
    assert!(allowed.iter().sum::<usize>() > 20, "{allowed:?}");
    assert_eq!(
        address(&tenants[0].create(&balancer("end", &at("10.9.9.9"))).await?),
        "10.9.9.9"
    );

    // A watch from the start shows every state that was ever stored.
    let start = before["metadata"]["resourceVersion"].as_str().unwrap();
    let watch = http::Request::get(format!("{path}?watch=true&resourceVersion={start}"));
    let events = client
        .request_events::<Value>(watch.body(Vec::new()).unwrap())
        .await
        .unwrap();
    let mut events = pin!(events);
    let mut held = BTreeMap::new();
    loop {
        match events.try_next().await.unwrap().unwrap() {
            WatchEvent::Added(last) if last["metadata"]["name"] == "end" => return Ok(()),
            WatchEvent::Added(stored) | WatchEvent::Modified(stored) => {
                held.insert(stored["metadata"]["uid"].to_string(), address_of(&stored));
            }
            WatchEvent::Deleted(gone) => _ = held.remove(&gone["metadata"]["uid"].to_string()),
            other => panic!("the watch gave {other:?}"),
        }
        assert_eq!(
            held.values().collect::<BTreeSet<_>>().len(),
            held.len(),
            "{held:?}"
        );
    }
}
