//! Racing creates never share an address, and leave none unused.

use std::{cell::Cell, collections::BTreeSet, net::Ipv4Addr};

use admitkit::{Environment, Namespace, Outcome, Result, Step};
use admitkit_tests::{address, balancer, project, tenant};
use futures::future::try_join_all;
use serde_json::json;

use crate::list;

const TENANTS: u32 = 40;
/// In the same priority level as the webhook's account would be without its FlowSchema.
const CREATOR: &str = "system:serviceaccount:default:creator";

async fn create(namespace: &Namespace, number: u32) -> Result<Step> {
    namespace
        .create(&balancer(&format!("lb-{number}"), &json!({})))
        .as_user(CREATOR, &[])
        .await
}

/// Has each tenant call `each` for its share of a pool of `count`, and checks that the pool is then exactly full.
async fn fill_exactly(
    environment: &Environment,
    count: u32,
    each: impl AsyncFn(&Namespace, u32) -> Result<Step>,
) -> Result<()> {
    let pool: BTreeSet<_> = (0..count)
        .map(|index| Ipv4Addr::from(0x0a00_0000 + index))
        .collect();
    let range = format!("{}-{}", pool.first().unwrap(), pool.last().unwrap());
    let mut tenants = Vec::new();
    for _ in 0..TENANTS {
        tenants.push(tenant(environment, &range).await?);
    }
    let races = tenants.iter().map(async |namespace| -> Result<()> {
        for number in 0..count / TENANTS {
            address(&each(namespace, number).await?);
        }
        Ok(())
    });
    try_join_all(races).await?;

    let stored = list(environment, "/apis/epic.acnodal.io/v1/loadbalancers").await;
    let addresses = stored.iter().map(|balancer| {
        balancer["spec"]["public-address"]
            .as_str()
            .unwrap()
            .parse()
            .unwrap()
    });
    assert_eq!(
        (stored.len(), addresses.collect::<BTreeSet<_>>()),
        (pool.len(), pool)
    );
    create(&tenants[0], count).await?.assert_denied("pool full");
    Ok(())
}

#[tokio::test]
async fn a_thousand_creates_fill_a_pool_exactly() -> Result<()> {
    fill_exactly(&project().start().await?, 1000, create).await
}

#[tokio::test]
async fn so_do_creates_that_take_every_seat_of_their_priority_level() -> Result<()> {
    let flags = [
        "--enable-priority-and-fairness=true",
        "--max-requests-inflight=40",
        "--max-mutating-requests-inflight=20",
    ];
    let environment = flags
        .into_iter()
        .fold(project(), admitkit::Builder::api_server_arg)
        .start()
        .await?;
    fill_exactly(&environment, 400, create).await
}

#[tokio::test]
async fn a_replica_that_is_killed_in_mid_create_loses_no_address() -> Result<()> {
    let environment = project().start().await?;
    let (begun, broken) = (Cell::new(0), Cell::new(0));
    let create_despite_a_crash = async |namespace: &Namespace, number| {
        if begun.replace(begun.get() + 1) == 100 {
            environment.replicas()[0].kill().await;
        }
        let step = create(namespace, number).await?;
        if step.outcome() != Outcome::Failed {
            return Ok(step);
        }
        // What a client does, and what must find the claim that the dead replica made for it.
        broken.set(broken.get() + 1);
        create(namespace, number).await
    };
    fill_exactly(&environment, 200, create_despite_a_crash).await?;
    assert!(broken.get() > 0, "no create was under way at the kill");
    Ok(())
}

#[tokio::test]
async fn of_creates_that_supply_one_address_exactly_one_wins() -> Result<()> {
    let environment = project().start().await?;
    let mut tenants = Vec::new();
    for _ in 0..8 {
        tenants.push(tenant(&environment, "10.0.0.0/24").await?);
    }
    for round in 0..10 {
        let wanted = balancer(
            &format!("lb-{round}"),
            &json!({"public-address": format!("192.0.2.{round}")}),
        );
        let steps = try_join_all(
            tenants
                .iter()
                .map(|namespace| namespace.create(&wanted).into_future()),
        )
        .await?;
        let losers: Vec<_> = steps
            .iter()
            .filter(|step| step.outcome() != Outcome::Allowed)
            .collect();
        assert_eq!(losers.len(), 7);
        for loser in losers {
            loser.assert_denied("another LoadBalancer holds this address");
        }
    }
    Ok(())
}
