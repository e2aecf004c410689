//! The Leases by which runs on one cluster know of each other.

use std::{collections::BTreeSet, time::Duration};

use k8s_openapi::{
    List,
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta},
    jiff::Timestamp,
};
use kube::ResourceExt;
use rustix::{io::Errno, process};
use serde_json::json;
use tokio::sync::Mutex;

use super::run_id::RunId;
use crate::{
    cluster::client::{Api, Error, Request},
    host::runtime::{Task, fingerprint},
    k8s::resource::encode,
};

const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/default/leases";
/// On a run's Lease, with its id.
const RUN_LABEL: &str = "admitkit/run";
/// On a run's Lease: the collections that its scenarios write to outside their namespaces.
const JOURNAL: &str = "admitkit/journal";
/// Held by the run whose scenario is running alone.
const TURN: &str = "admitkit-turn";
const HEARTBEAT: Duration = Duration::from_secs(10);
/// Many heartbeats, and more than clocks differ by.
const LONGEST_SILENCE: Duration = Duration::from_mins(5);

/// This run's Lease, which is renewed until this is dropped.
pub struct RunLease {
    api: Api,
    path: String,
    journal: Mutex<BTreeSet<String>>,
    _heartbeat: Task,
}

impl RunLease {
    pub async fn take(api: &Api, id: &RunId) -> Result<Self, Error> {
        let holder = format!("{}/{}", machine().unwrap_or_default(), std::process::id());
        let lease = Lease {
            metadata: ObjectMeta {
                name: Some(id.name()),
                labels: Some([(RUN_LABEL.to_owned(), id.0.clone())].into()),
                ..ObjectMeta::default()
            },
            spec: Some(LeaseSpec {
                holder_identity: Some(holder),
                ..renewal()
            }),
        };
        api.call(Request::post(LEASES, &lease)).await?;
        Ok(Self {
            api: api.clone(),
            path: path(id),
            journal: Mutex::default(),
            _heartbeat: Task::spawn(keep_renewing(api.clone(), path(id))),
        })
    }

    /// Notes a collection that a scenario is about to write to, for the sweep after a killed run.
    pub async fn note(&self, collection: String) -> Result<(), Error> {
        let mut journal = self.journal.lock().await;
        if journal.insert(collection) {
            let paths = journal.iter().cloned().collect::<Vec<_>>().join(" ");
            let patch = json!({"metadata": {"annotations": {JOURNAL: paths}}});
            self.api.call(Request::merge(&self.path, &patch)).await?;
        }
        Ok(())
    }
}

fn path(id: &RunId) -> String {
    format!("{LEASES}/{}", encode(&id.name()))
}

fn renewal() -> LeaseSpec {
    LeaseSpec {
        renew_time: Some(MicroTime(Timestamp::now())),
        ..LeaseSpec::default()
    }
}

async fn keep_renewing(api: Api, path: String) {
    loop {
        tokio::time::sleep(HEARTBEAT).await;
        let renewal = Request::merge(&path, &json!({"spec": renewal()}));
        if let Err(error) = api.call(renewal).await {
            tracing::warn!(%error, "cannot renew the run's Lease");
        }
    }
}

/// The collections that a run has noted.
pub async fn journal_of(api: &Api, id: &RunId) -> Result<Vec<String>, Error> {
    let reply = api.send(Request::get(path(id))).await?;
    if reply.code == 404 {
        return Ok(Vec::new());
    }
    let lease: Lease = reply.read()?;
    let paths = lease.annotations().get(JOURNAL).map_or("", String::as_str);
    Ok(paths.split_whitespace().map(str::to_owned).collect())
}

pub async fn give_up(api: &Api, id: &RunId) -> Result<(), Error> {
    api.send(Request::delete(path(id))).await?.unless(&[404])?;
    Ok(())
}

/// False if another run has the turn. The Lease has the run's labels, so a sweep ends the turn.
pub async fn try_take_turn(api: &Api, id: &RunId) -> Result<bool, Error> {
    let turn = Lease {
        metadata: ObjectMeta {
            name: Some(TURN.into()),
            labels: Some(id.labels()),
            ..ObjectMeta::default()
        },
        spec: None,
    };
    let reply = api.send(Request::post(LEASES, &turn)).await?;
    Ok(reply.unless(&[409])?.is_some())
}

pub async fn end_turn(api: &Api) -> Result<(), Error> {
    let reply = api.send(Request::delete(format!("{LEASES}/{TURN}")));
    reply.await?.unless(&[404])?;
    Ok(())
}

/// The runs that have ended without giving up their Leases.
pub async fn dead_runs(api: &Api) -> Result<Vec<RunId>, Error> {
    let request = Request::get(LEASES).with("labelSelector", RUN_LABEL);
    let leases: List<Lease> = api.send(request).await?.read()?;
    let dead = leases.items.iter().filter(|lease| {
        let spec = lease.spec.as_ref();
        spec.is_some_and(|spec| has_exited_here(spec) || has_fallen_silent(spec))
    });
    let ids = dead.filter_map(|lease| lease.labels().get(RUN_LABEL));
    Ok(ids.cloned().map(RunId).collect())
}

fn has_exited_here(lease: &LeaseSpec) -> bool {
    let holder = lease.holder_identity.as_deref().unwrap_or_default();
    let Some((its_machine, pid)) = holder.split_once('/') else {
        return false;
    };
    let Some(pid) = pid.parse().ok().and_then(process::Pid::from_raw) else {
        return false;
    };
    machine().as_deref() == Some(its_machine) && process::test_kill_process(pid) == Err(Errno::SRCH)
}

fn has_fallen_silent(lease: &LeaseSpec) -> bool {
    let renewed = lease.renew_time.as_ref();
    renewed.is_some_and(|renewed| renewed.0 + LONGEST_SILENCE < Timestamp::now())
}

/// What tells this process' ids from those of other machines, boots and containers. Only Linux
/// has it.
fn machine() -> Option<String> {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    let namespace = std::fs::read_link("/proc/self/ns/pid").ok()?;
    Some(fingerprint(format!("{boot}{}", namespace.display())))
}
