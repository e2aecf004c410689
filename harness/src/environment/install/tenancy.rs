//! One run's stay on a cluster that others use.
//!
//! The run holds a Lease, and puts its label on all that it makes. Objects that several runs need, such as CRDs, carry
//! each one's label and go with the last. Whoever finds the Lease of a dead run sweeps up after it.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use http::Method;
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::{Error, sweep};
use crate::{
    api::{self, Api, JSON, Reply, Request, Resource},
    k8s::registration::{Phase, hooks_of},
    object::{ADMISSION_GROUP, Fields, MUTATING, VALIDATING, first_difference},
    project::Project,
    runtime::{Poll, Task, fingerprint, random_word},
};

pub const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/default/leases";
/// On everything that any run made.
pub const MADE: &str = "admitkit/made";
/// With a run's id, on everything that the run needs.
pub const RUN_PREFIX: &str = "run.admitkit/";
/// On a run's Lease: the paths that its scenarios write to outside their namespaces.
pub const JOURNAL: &str = "admitkit/journal";
const CONTENT: &str = "admitkit/content";
const TURN: &str = "admitkit-turn";
/// An earlier run's namespace may be in the controller's queue behind one for each of its scenarios.
const DEPARTURE_TIME: Duration = Duration::from_mins(10);
const HEARTBEAT: Duration = Duration::from_secs(10);

pub struct Tenancy {
    pub id: String,
    api: Api,
    journal: Mutex<BTreeSet<String>>,
    _heartbeat: Task,
}

fn now() -> MicroTime {
    MicroTime(Timestamp::now())
}

pub fn lease_path(id: &str) -> String {
    format!("{LEASES}/admitkit-{}", api::encode(id))
}

/// The field manager of a run's steps, by which the sweep knows what they made.
pub fn manager(id: &str) -> String {
    format!("admitkit-{id}")
}

impl Tenancy {
    pub async fn begin(api: &Api) -> Result<Self, Error> {
        sweep::dead_runs(api).await?;
        let id = random_word(10);
        let metadata = json!({"name": format!("admitkit-{id}"), "labels": {sweep::RUN: id}});
        let spec = json!({"holderIdentity": sweep::this_process(), "renewTime": now()});
        api.call(Request::post(
            LEASES,
            &json!({"metadata": metadata, "spec": spec}),
        ))
        .await?;
        let (beating, path) = (api.clone(), lease_path(&id));
        let heartbeat = Task::spawn(async move {
            loop {
                tokio::time::sleep(HEARTBEAT).await;
                let _ = beating
                    .send(Request::merge(
                        &path,
                        &json!({"spec": {"renewTime": now()}}),
                    ))
                    .await;
            }
        });
        Ok(Self {
            id,
            api: api.clone(),
            journal: Mutex::default(),
            _heartbeat: heartbeat,
        })
    }

    pub async fn end(&self) -> Result<Vec<String>, api::Error> {
        sweep::run(&self.api, &self.id).await
    }

    pub fn labels(&self) -> Value {
        json!({MADE: "true", format!("{RUN_PREFIX}{}", self.id): ""})
    }

    pub fn suffix(&self) -> String {
        format!(".admitkit-{}", self.id)
    }

    pub fn manager(&self) -> String {
        manager(&self.id)
    }

    /// The group that marks this run's requests. A group, unlike an extra, is sent by every client that impersonates.
    pub fn group(&self) -> String {
        format!("admitkit-{}:run", self.id)
    }

    /// The match condition for this run's requests only. Without the guard, a user with no groups would get an error.
    pub fn condition(&self) -> String {
        format!(
            "has(request.userInfo.groups) && '{}' in request.userInfo.groups",
            self.group()
        )
    }

    /// Stops where the run could not keep to itself.
    pub(super) async fn check(&self, project: &Project) -> Result<(), Error> {
        if project.config.is_deployed() {
            return Ok(());
        }
        if let Some(hook) = project
            .hooks
            .iter()
            .find(|hook| hook.phase == Phase::Conversion)
        {
            return Err(Error::Conflict(format!(
                "{} has a conversion hook, which would get everyone's requests",
                hook.name
            )));
        }
        let mut started = project
            .config
            .webhooks
            .iter()
            .filter(|entry| !entry.command.is_empty() || entry.in_process);
        if started.any(|entry| entry.service_account.is_none()) {
            return Err(Error::Conflict(
                "a webhook would run with an admin's rights; give it a `serviceAccount`".into(),
            ));
        }
        for kind in [MUTATING, VALIDATING] {
            let list = self
                .api
                .call(Request::get(format!(
                    "/apis/{ADMISSION_GROUP}/v1/{}s",
                    kind.to_lowercase()
                )))
                .await?;
            for mut registration in list
                .items("/items")
                .iter()
                .filter(|item| item["metadata"]["labels"][MADE].is_null())
                .cloned()
            {
                json_patch::merge(
                    &mut registration,
                    &json!({"apiVersion": format!("{ADMISSION_GROUP}/v1"), "kind": kind}),
                );
                let theirs = hooks_of(&registration).unwrap_or_default();
                if let Some((ours, theirs)) = project
                    .hooks
                    .iter()
                    .find_map(|a| Some((a, theirs.iter().find(|b| a.overlaps(b))?)))
                {
                    return Err(Error::Conflict(format!(
                        "{} in {} overlaps {}; to test the webhook that is there, use `deployed: true`",
                        theirs.name,
                        registration.title(),
                        ours.name
                    )));
                }
            }
        }
        Ok(())
    }

    /// Makes the object, or joins the runs that use it, or uses a stranger's equal one. Only a create has a reply.
    pub(super) async fn share(
        &self,
        resource: &Arc<Resource>,
        mut object: Value,
    ) -> Result<Option<Reply>, Error> {
        let (path, wanted) = (
            resource.path(object.namespace(), object.name()),
            object.clone(),
        );
        let content = fingerprint(object.to_string());
        json_patch::merge(
            &mut object,
            &json!({"metadata": {"labels": self.labels(), "annotations": {CONTENT: content}}}),
        );
        let poll = Poll::within(DEPARTURE_TIME);
        loop {
            match self.api.find(&path).await? {
                None => {
                    let create = Request::post(resource.collection(object.namespace()), &object)
                        .with("fieldValidation", "Strict");
                    let reply = self.api.send(create).await?;
                    if reply.code != 409 {
                        return Ok(Some(reply));
                    }
                }
                Some(found) if found["metadata"]["deletionTimestamp"].is_string() => {}
                Some(found) => {
                    let is_made = found["metadata"]["labels"][MADE].is_string();
                    if let Some(field) = difference(&wanted, &found)
                        .filter(|_| found["metadata"]["annotations"][CONTENT] != content)
                    {
                        let owner = if is_made {
                            "another run has made"
                        } else {
                            "it already has"
                        };
                        return Err(Error::Conflict(format!(
                            "{owner} a {} that differs at {field}",
                            wanted.title()
                        )));
                    }
                    let join = json!({"metadata": {"resourceVersion": found.resource_version(), "labels": self.labels()}});
                    if !is_made
                        || self
                            .api
                            .send(Request::merge(&path, &join))
                            .await?
                            .unless(&[404, 409])?
                            .is_some()
                    {
                        return Ok(None);
                    }
                }
            }
            if !poll.again().await {
                return Err(api::Error::Waited(format!("the old {} to go", wanted.title())).into());
            }
        }
    }

    /// Notes a collection that a scenario is about to create in, outside its namespace.
    pub async fn note(&self, collection: String) -> Result<(), api::Error> {
        let mut journal = self.journal.lock().await;
        if journal.insert(collection) {
            let paths = journal.iter().cloned().collect::<Vec<_>>().join(" ");
            self.api
                .call(Request::merge(
                    lease_path(&self.id),
                    &json!({"metadata": {"annotations": {JOURNAL: paths}}}),
                ))
                .await?;
        }
        Ok(())
    }

    /// Waits until no other run has a scenario that runs alone.
    pub async fn take_turn(&self) -> Result<(), api::Error> {
        let turn = json!({"metadata": {"name": TURN, "labels": self.labels()}});
        let poll = Poll::within(Duration::MAX);
        while self
            .api
            .send(Request::post(LEASES, &turn))
            .await?
            .unless(&[409])?
            .is_none()
        {
            poll.again().await;
            sweep::dead_runs(&self.api).await?;
        }
        Ok(())
    }

    pub async fn end_turn(&self) -> Result<(), api::Error> {
        self.api
            .send(Request::new(Method::DELETE, format!("{LEASES}/{TURN}")).body(JSON, &json!({})))
            .await?
            .unless(&[404])
            .map(drop)
    }
}

/// The first field in which a stored object is not the wanted one. Labels and server defaults do not count.
fn difference(wanted: &Value, found: &Value) -> Option<String> {
    let mut wanted = wanted.clone();
    let is_namespace = wanted.is_namespace();
    wanted.as_object_mut()?.retain(|key, _| {
        !is_namespace && !matches!(key.as_str(), "metadata" | "status" | "stringData")
    });
    let schemas = |crd: &Value| -> Value {
        crd.items("/spec/versions")
            .iter()
            .map(|version| (version.text("/name").to_owned(), version["schema"].clone()))
            .collect()
    };
    // A CRD's extra rules or defaults would change results, so its schemas are compared both ways.
    let extra = || {
        first_difference(&schemas(found), &schemas(&wanted))
            .map(|(path, ..)| format!("/spec/versions{path}"))
    };
    first_difference(&wanted, found)
        .map(|(path, ..)| path)
        .or_else(extra)
}
