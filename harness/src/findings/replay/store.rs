//! Puts the dump's objects into the cluster past the hooks, with all that they need.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use serde_json::{Value, json};

use super::{
    dump::{Dump, Entry},
    restore::{creatable, needs_of_pod},
};
use crate::{
    cluster::{
        client::{Api, Reply, Request},
        discovery::Discovery,
    },
    environment::Error,
    findings::{
        edit::merged,
        probe::unless_impossible,
        steps::{create, past_hooks},
    },
    k8s::{
        crd::{self, Crd},
        object::Fields,
        resource::{Resource, group_of},
    },
    project::scenario::Action,
    runner::Session,
};

pub(super) struct Store {
    discovery: Arc<Discovery>,
    /// Where the objects go that name no namespace, as a rendered chart's do.
    own_namespace: String,
    /// The groups that a CRD of the project or of the dump defines.
    custom_groups: HashSet<String>,
    /// The uid that each stored object has here, by the one that it has in the dump.
    uids: RefCell<HashMap<String, String>>,
}

/// Why the API server did not store an object.
pub(super) struct Refusal {
    code: u16,
    pub message: String,
}

impl Refusal {
    /// Whether the object does not fit its schema, as opposed to the state of the cluster.
    pub fn is_about_the_object(&self) -> bool {
        matches!(self.code, 400 | 422)
    }

    pub fn reason(&self) -> String {
        format!("the API server does not take it: {}", self.message)
    }
}

impl Store {
    /// Makes what the objects need and the dump lacks, and installs the dump's own CRDs.
    pub async fn prepare(session: &mut Session, dump: &Dump) -> Result<Self, Error> {
        let mut custom_groups = install_crds(session, dump).await?;
        let own_crds = &session.environment.project.manifests.crds;
        custom_groups.extend(own_crds.iter().map(|crd| crd.group.clone()));
        let store = Self {
            discovery: session.environment.discovery(),
            own_namespace: session.namespace.clone(),
            custom_groups,
            uids: RefCell::default(),
        };
        let template = json!(session.environment.project.config.namespace);
        let api = session.environment.api();
        for need in store.missing(dump, &template) {
            let Ok(resource) = store.discovery.of(&need) else {
                continue;
            };
            let request = Request::post(resource.collection(need.namespace()), &need);
            // If it matters, the objects that need it are refused, and reported then.
            if let Err(error) = api.send(request).await?.unless(&[409]) {
                tracing::debug!(%error, "cannot make what the dump lacks");
            }
        }
        Ok(store)
    }

    /// The namespaces, and then the accounts and classes of Pods, that the dump names and lacks.
    fn missing(&self, dump: &Dump, namespace_template: &Value) -> Vec<Value> {
        let dumped: HashSet<_> = (dump.entries.iter())
            .map(|entry| (&*entry.kind, &*entry.namespace, &*entry.name))
            .collect();
        let mut namespaces = BTreeMap::new();
        let mut others = BTreeMap::new();
        for entry in &dump.entries {
            let name = entry.namespace.as_str();
            if !name.is_empty() {
                // One that the dump has is made bare, and gets its own labels when its turn comes.
                let is_dumped = dumped.contains(&("Namespace", "", name));
                namespaces.entry(name).or_insert(is_dumped);
            }
            if entry.kind == "Pod" {
                for need in needs_of_pod(&entry.object(), self.namespace_of(entry)) {
                    if !dumped.contains(&(need.kind(), need.namespace(), need.name())) {
                        others.insert((need.title(), need.namespace().to_owned()), need);
                    }
                }
            }
        }
        let namespaces = namespaces.into_iter().map(|(name, is_dumped)| {
            let bare = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
            if is_dumped {
                bare
            } else {
                merged(&bare, &json!({"metadata": namespace_template}))
            }
        });
        namespaces.chain(others.into_values()).collect()
    }

    /// The kind that an object is sent as, or the reason why it cannot be sent.
    pub fn resource_of(&self, entry: &Entry) -> Result<Arc<Resource>, String> {
        if [&entry.api_version, &entry.kind, &entry.name].contains(&&String::new()) {
            return Err("it is no object with an apiVersion, a kind and a name".to_owned());
        }
        let resource = self.discovery.exact(&entry.api_version, &entry.kind)?;
        if !resource.can("create") {
            return Err(format!("a {} cannot be created", entry.kind));
        }
        Ok(resource)
    }

    pub fn namespace_of<'a>(&'a self, entry: &'a Entry) -> &'a str {
        if entry.namespace.is_empty() {
            &self.own_namespace
        } else {
            &entry.namespace
        }
    }

    /// The object as it can be created here, with the uids that its owners have here.
    pub fn restored(&self, entry: &Entry) -> Value {
        let mut object = creatable(entry.object());
        let owners = object.pointer_mut("/metadata/ownerReferences");
        for owner in owners.and_then(Value::as_array_mut).into_iter().flatten() {
            if let Some(uid) = self.uids.borrow().get(owner.text("/uid")) {
                owner["uid"] = uid.as_str().into();
            }
        }
        object
    }

    /// Stores an object, and says whether one of its name is there now.
    ///
    /// What is there already stays, since the project's manifests are what is being tried.
    pub async fn put(
        &self,
        api: &Api,
        entry: &Entry,
        resource: &Resource,
        object: &Value,
    ) -> Result<Result<bool, Refusal>, Error> {
        // The other cluster's registrations would have the API server call that cluster's servers.
        if resource.steers_requests() {
            return Ok(Ok(false));
        }
        let namespace = self.namespace_of(entry);
        let path = resource.path(namespace, &entry.name);
        let mut reply = api
            .send(Request::post(resource.collection(namespace), object))
            .await?;
        if reply.code == 409 && resource.is_namespace() {
            let labelled = json!({"metadata": object["metadata"]});
            reply = api.send(Request::merge(&path, &labelled)).await?;
        }
        if reply.code == 409 {
            return Ok(Ok(true));
        }
        if !reply.is_ok() {
            return Ok(Err(refusal(&reply)));
        }
        if !entry.uid.is_empty() {
            let uid = reply.body.text("/metadata/uid").to_owned();
            self.uids.borrow_mut().insert(entry.uid.clone(), uid);
        }

        // A create drops the status, which hooks often look up. Built-in kinds' is rarely read,
        // and writing it would be a further request for every Pod.
        if let Some(status) = object.get("status")
            && self.custom_groups.contains(&resource.group)
            && resource.has_subresource("status")
        {
            let write = Request::merge(format!("{path}/status"), &json!({"status": status}));
            let code = api.send(write).await?.code;
            tracing::debug!(path, code, "wrote a dumped status");
        }
        Ok(Ok(true))
    }
}

fn refusal(reply: &Reply) -> Refusal {
    Refusal {
        code: reply.code,
        message: reply.body.text("/message").to_owned(),
    }
}

/// Installs the dump's CRDs for the kinds that it has objects of, unless they are served already.
/// Gives their groups.
async fn install_crds(session: &mut Session, dump: &Dump) -> Result<HashSet<String>, Error> {
    let mut groups = HashSet::new();
    let kinds: HashSet<_> = (dump.entries.iter())
        .map(|entry| (group_of(&entry.api_version), entry.kind.as_str()))
        .collect();
    for entry in dump.entries.iter().filter(|entry| entry.kind == crd::KIND) {
        let object = creatable(entry.object());
        // A CRD that cannot be read or installed leaves its objects unserved, which is reported.
        let Ok(Crd { group, names, .. }) = Crd::read(&object) else {
            continue;
        };
        let is_served = session
            .environment
            .discovery()
            .kind(&group, &names.kind)
            .is_some();
        if kinds.contains(&(&group, &names.kind)) && !is_served {
            // Its conversion webhook is in the other cluster.
            let object = merged(
                &object,
                &json!({"spec": {"conversion": null}, "status": null}),
            );
            let action = Action {
                is_verbatim: true,
                ..past_hooks(create(object))
            };
            unless_impossible(session.perform(&action, None).await)?;
            groups.insert(group);
        }
    }
    Ok(groups)
}
