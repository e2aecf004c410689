//! Proofs that registrations, namespaces and RBAC are in effect.
//!
//! The API server learns of each kind through one watch, in order. So the harness writes a marker of its own of the
//! same kind, with a new number in it, and probes until that number shows: every earlier write is then in effect,
//! deletions too, and users' objects need no marker.

use std::time::Duration;

use futures::future::try_join_all;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::{
    Error, Installer, Tenancy,
    plan::{binding, generated},
};
use crate::{
    api::{self, Reply, Request},
    cluster::Route,
    input::Document,
    object::{MUTATING, RBAC_GROUP, VALIDATING},
    runtime::Poll,
    tap::Listener,
};

/// On probes, with the barrier's name; and on its namespace, with the latest number.
pub const PROBE_LABEL: &str = "admitkit/probe";
/// Each candidate gets a second for each probe, so this allows several.
const ROUTE_TIME: Duration = Duration::from_secs(10);

pub struct Barrier {
    /// Of its namespace and of each marker.
    pub name: String,
    labels: Value,
    /// The latest number. Its lock keeps one proof from replacing another's marker.
    pub number: Mutex<u64>,
}

impl Barrier {
    pub fn new(tenancy: Option<&Tenancy>) -> Self {
        let name = format!(
            "admitkit{}",
            tenancy
                .map(|tenancy| format!("-{}", tenancy.id))
                .unwrap_or_default()
        );
        Self {
            name,
            labels: tenancy.map_or(json!({}), Tenancy::labels),
            number: Mutex::new(0),
        }
    }

    pub fn namespace(&self) -> [Document; 1] {
        [generated(
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.name}}),
        )]
    }

    pub fn admitted(&self, group: &str) -> [Document; 1] {
        [generated(binding(
            &format!("{}-admitted", self.name),
            &json!({"kind": "Group", "apiGroup": RBAC_GROUP, "name": group}),
        ))]
    }

    pub fn marker(&self, group: &str, kind: &str, suffix: &str, mut body: Value) -> Value {
        let metadata = json!({"name": format!("{}{suffix}", self.name), "labels": self.labels});
        json_patch::merge(
            &mut body,
            &json!({"apiVersion": format!("{group}/v1"), "kind": kind, "metadata": metadata}),
        );
        body
    }

    /// What a marker hook or policy matches.
    pub fn rule() -> Value {
        json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"]})
    }

    pub fn selector(&self) -> Value {
        json!({"matchLabels": {PROBE_LABEL: self.name}})
    }

    pub fn probe(&self, namespace: &str, number: u64) -> Request {
        let labels = json!({PROBE_LABEL: self.name, "admitkit/number": number.to_string()});
        let probe = json!({"metadata": {"name": "admitkit-probe", "labels": labels}});
        Request::post(
            format!("/api/v1/namespaces/{}/configmaps", api::encode(namespace)),
            &probe,
        )
        .with("dryRun", "All")
    }
}

impl Installer {
    pub(super) async fn write_markers(
        &self,
        markers: impl IntoIterator<Item = Value>,
    ) -> Result<(), Error> {
        let write = |marker: Value| async move {
            let resource = self.discovery().of(&marker).map_err(Error::Conflict)?;
            let path = resource.path(
                &self.barrier.name,
                marker["metadata"]["name"].as_str().unwrap_or_default(),
            );
            Ok::<_, Error>(self.api.call(Request::apply(path, &marker)).await?)
        };
        try_join_all(markers.into_iter().map(write).collect::<Vec<_>>())
            .await
            .map(drop)
    }

    fn marker_hook(&self, name: &str, listener: &Listener) -> Value {
        json!({
            "name": format!("{name}.marker.admitkit.test"),
            "admissionReviewVersions": ["v1"],
            "clientConfig": self.client_config(listener, &format!("/marker/{name}")),
            "failurePolicy": "Ignore",
            "timeoutSeconds": 1,
            "sideEffects": "None",
            "objectSelector": self.barrier.selector(),
            "rules": [Barrier::rule()],
        })
    }

    fn registration(&self, kind: &str, hooks: &[Value]) -> Value {
        self.barrier.marker(
            crate::object::ADMISSION_GROUP,
            kind,
            "",
            json!({"webhooks": hooks}),
        )
    }

    /// Opens the tap on the first route by which the API server reaches it, and on no other.
    pub(super) async fn open_tap(&self, routes: &[Route]) -> Result<(), Error> {
        let listen = |route| self.tap.listen(route, &self.authority);
        let listener = if let ([route], None) = (routes, &self.tenancy) {
            listen(route).map_err(Error::Listen)?
        } else {
            // Under Docker Desktop the bridge's gateway is no address of this machine.
            let mut listeners: Vec<_> = routes
                .iter()
                .filter_map(|route| listen(route).ok())
                .collect();
            let hooks: Vec<_> = listeners
                .iter()
                .enumerate()
                .map(|(i, tap)| self.marker_hook(&format!("route-{i}"), tap))
                .collect();
            self.write_markers([self.registration(VALIDATING, &hooks)])
                .await?;
            let poll = Poll::within(ROUTE_TIME);
            loop {
                self.api
                    .send(self.barrier.probe(&self.barrier.name, 0))
                    .await?;
                if let Some(index) =
                    (0..listeners.len()).find(|index| self.tap.has_seen(&format!("route-{index}")))
                {
                    break listeners.swap_remove(index);
                }
                if listeners.is_empty() || !poll.again().await {
                    return Err(Error::Unreachable(
                        routes
                            .iter()
                            .map(|route| &*route.host)
                            .collect::<Vec<_>>()
                            .join(", "),
                    ));
                }
            }
        };
        let _ = self.listener.set(listener);
        Ok(())
    }

    async fn label_namespace(&self, labels: &Value) -> Result<(), Error> {
        let path = format!("/api/v1/namespaces/{}", self.barrier.name);
        self.api
            .call(Request::merge(
                path,
                &json!({"metadata": {"labels": labels}}),
            ))
            .await?;
        Ok(())
    }

    /// Proves registrations, and the namespace labels that their selectors read.
    pub(super) async fn prove_hooks(&self) -> Result<(), Error> {
        let Some(listener) = self.listener.get() else {
            return Ok(());
        };
        let mut number = self.barrier.number.lock().await;
        *number += 1;
        let labels = json!({PROBE_LABEL: number.to_string()});
        let names = ["mutating", "validating"].map(|phase| format!("{phase}-{number}"));
        let markers = [MUTATING, VALIDATING]
            .into_iter()
            .zip(&names)
            .map(|(kind, name)| {
                let mut hook = self.marker_hook(name, listener);
                hook["namespaceSelector"] = json!({"matchLabels": labels});
                self.registration(kind, &[hook])
            });
        tokio::try_join!(
            self.label_namespace(&labels),
            self.write_markers(markers.collect::<Vec<_>>())
        )?;
        let have_fired = |_: &Reply| names.iter().all(|name| self.tap.has_seen(name));
        self.api
            .until(
                "the registrations to take effect",
                self.barrier.probe(&self.barrier.name, 0),
                have_fired,
            )
            .await?;
        Ok(())
    }

    /// Without the tap there is no hook to fire. Pod Security reads the same cache, and warns by a namespace's labels.
    pub(super) async fn prove_namespaces(&self) -> Result<(), Error> {
        let mut number = self.barrier.number.lock().await;
        *number += 1;
        let version = format!("v1.{number}");
        let labels = json!({"pod-security.kubernetes.io/warn": "baseline", "pod-security.kubernetes.io/warn-version": version});
        let name = &self.barrier.name;
        self.label_namespace(&labels).await?;
        let template = json!({"spec": {"hostNetwork": true, "containers": [{"name": "probe", "image": "probe"}]}});
        let probe = json!({"metadata": {"name": "admitkit-probe"}, "template": template});
        let probe = Request::post(format!("/api/v1/namespaces/{name}/podtemplates"), &probe)
            .with("dryRun", "All");
        let has_warned = |reply: &Reply| {
            reply
                .warnings
                .iter()
                .any(|warning| warning.contains(&format!("baseline:{version}\"")))
        };
        self.api
            .until("a namespace's labels to take effect", probe, has_warned)
            .await?;
        Ok(())
    }

    pub(super) async fn prove_rights(&self) -> Result<(), Error> {
        let mut number = self.barrier.number.lock().await;
        *number += 1;
        self.mark_rights(*number).await?;
        self.await_rights(*number).await
    }

    /// Lets a made-up user read a made-up resource, through each of the four RBAC kinds.
    pub(super) async fn mark_rights(&self, number: u64) -> Result<(), Error> {
        let Barrier { name, .. } = &self.barrier;
        let markers = ["Role", "ClusterRole"].into_iter().flat_map(|kind| {
            let rule = json!({"apiGroups": ["admitkit.test"], "resources": [kind], "resourceNames": [number.to_string()], "verbs": ["get"]});
            let subject = json!({"kind": "User", "apiGroup": RBAC_GROUP, "name": format!("{name}:marker-{number}")});
            let binding = json!({"roleRef": {"apiGroup": RBAC_GROUP, "kind": kind, "name": name}, "subjects": [subject]});
            [(kind.to_owned(), json!({"rules": [rule]})), (format!("{kind}Binding"), binding)]
        });
        self.write_markers(
            markers
                .map(|(kind, body)| self.barrier.marker(RBAC_GROUP, &kind, "", body))
                .collect::<Vec<_>>(),
        )
        .await
    }

    pub(super) async fn await_rights(&self, number: u64) -> Result<(), Error> {
        let Barrier { name, .. } = &self.barrier;
        let probe = |kind| {
            let access = json!({"group": "admitkit.test", "resource": kind, "name": number.to_string(), "namespace": name, "verb": "get"});
            let review = json!({"spec": {"user": format!("{name}:marker-{number}"), "resourceAttributes": access}});
            let request = Request::post(
                "/apis/authorization.k8s.io/v1/subjectaccessreviews",
                &review,
            );
            self.api.until("RBAC to take effect", request, |reply| {
                reply.body["status"]["allowed"] == true
            })
        };
        tokio::try_join!(probe("Role"), probe("ClusterRole"))?;
        Ok(())
    }
}
