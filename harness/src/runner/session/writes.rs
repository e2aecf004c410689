//! What surrounds a write: whether it may be made, how it is taken back, and when it is in effect.

use serde_json::{Value, json};

use super::Session;
use crate::{
    api::{self, Reply, Request},
    environment::Error,
    install::{self, Undo},
    object::{ADMISSION_GROUP, Fields},
    runner::{Located, StepError},
    runtime::lock,
    scenario::{Action, Verb},
};

impl Session {
    pub(super) async fn prepare(
        &mut self,
        action: &Action,
        located: &Located,
        is_write: bool,
    ) -> Result<(), StepError> {
        let environment = self.environment.clone();
        let installer = &environment.installer;
        if located.resource.kind == "Pod" && self.with_account.insert(located.namespace.clone()) {
            installer.ensure_default_account(&located.namespace).await?;
        }
        if !matches!(action.verb, Verb::Create | Verb::Get) || action.subresource.is_some() {
            self.await_cache(located).await?;
        }
        if action.verb == Verb::Create
            && located.resource.kind == "Namespace"
            && !self.touched.contains(&located.key())
            && !located.name.is_empty()
        {
            // An earlier scenario's namespace of this name may still be on its way out.
            let is_settled = |reply: &Reply| reply.body["metadata"]["deletionTimestamp"].is_null();
            environment
                .api()
                .until(
                    &format!("the old {} to go", located.name),
                    Request::get(located.path()),
                    is_settled,
                )
                .await?;
        }
        if !is_write || located.namespace == self.namespace {
            return Ok(());
        }
        if let Some(tenancy) = &installer.tenancy {
            // A patch could take a hook's scope away.
            if action.verb == Verb::Patch && located.resource.group == ADMISSION_GROUP {
                return Err(StepError::Mistake(
                    "on a shared cluster, change a registration or policy with `update`".into(),
                ));
            }
            let bound = action
                .object()
                .filter(|object| object.is_policy_binding())
                .map(|binding| binding.text("/spec/policyName"));
            let is_made = |policy: &str| {
                self.changes
                    .iter()
                    .any(|made| made.resource.group == ADMISSION_GROUP && made.name == policy)
            };
            if let Some(policy) = bound.filter(|policy| {
                !is_made(policy) && !environment.project.manifests.has_policy(policy)
            }) {
                return Err(StepError::Mistake(format!(
                    "on a shared cluster, a scenario may not bind {policy}, which it did not make"
                )));
            }
            tenancy.note(located.collection()).await?;
        }
        for previous in self.affected(action, located).await? {
            let located = Located {
                name: previous.name().to_owned(),
                ..located.clone()
            };
            if installer.tenancy.is_some() && !self.touched.contains(&located.key()) {
                let title = format!("{}/{}", located.resource.kind, located.name);
                return Err(StepError::Mistake(format!(
                    "on a shared cluster, a scenario may not change {title}, which it did not make"
                )));
            }
            self.remember(&located, Some(previous));
        }
        Ok(())
    }

    /// The stored objects that a write may change.
    async fn affected(&self, action: &Action, located: &Located) -> Result<Vec<Value>, api::Error> {
        let api = self.environment.api();
        match action.verb {
            Verb::Create if action.subresource.is_none() => Ok(Vec::new()),
            Verb::DeleteCollection => {
                let list = Request::get(located.collection()).with(
                    "labelSelector",
                    action.selector.as_deref().unwrap_or_default(),
                );
                let mut items = api
                    .send(list)
                    .await?
                    .unless(&[400])?
                    .unwrap_or_default()
                    .items("/items")
                    .to_vec();
                let identity = json!({"apiVersion": located.resource.api_version(), "kind": located.resource.kind});
                for item in &mut items {
                    json_patch::merge(item, &identity);
                }
                Ok(items)
            }
            _ => Ok(api.find(&located.path()).await?.into_iter().collect()),
        }
    }

    pub(super) fn remember(&mut self, located: &Located, previous: Option<Value>) {
        if self.touched.insert(located.key()) {
            let Located {
                resource,
                namespace,
                name,
            } = located.clone();
            self.changes.push(Undo {
                resource,
                namespace,
                name,
                previous,
            });
        }
    }

    pub(super) async fn note_write(
        &mut self,
        action: &Action,
        located: &Located,
        stored: &Value,
        code: u16,
    ) -> Result<(), Error> {
        let installer = &self.environment.clone().installer;
        if action.verb == Verb::DeleteCollection {
            for item in stored.items("/items") {
                let item = Located {
                    name: item.name().to_owned(),
                    ..located.clone()
                };
                self.unsettled.insert(item.key(), None);
                installer
                    .prove(&item.resource, &item.namespace, &item.name)
                    .await?;
            }
            return Ok(());
        }
        // A review is answered with 201 too, but nothing is stored.
        if code == 201 && action.subresource.is_none() && located.resource.can("delete") {
            self.remember(located, None);
        }
        let may_be_gone =
            action.verb == Verb::Delete || stored["metadata"]["deletionTimestamp"].is_string();
        let version = Some(stored.resource_version().to_owned())
            .filter(|version| !may_be_gone && !version.is_empty());
        self.unsettled.insert(located.key(), version);
        Ok(installer
            .prove(&located.resource, &located.namespace, &located.name)
            .await?)
    }

    /// The API server first tries a patch or a delete on its cached copy, so that copy must have the last write.
    pub(super) async fn await_cache(&mut self, located: &Located) -> Result<(), api::Error> {
        let (api, path) = (self.environment.api(), located.path());
        let version = match self.unsettled.remove(&located.key()) {
            None => return Ok(()),
            Some(Some(version)) => Some(version),
            Some(None) => api
                .find(&path)
                .await?
                .map(|stored| stored.resource_version().to_owned()),
        };
        let cached = Request::get(&path).with("resourceVersion", version.as_deref().unwrap_or("0"));
        let is_current = |reply: &Reply| version.is_some() || !reply.is_ok();
        // A controller may make the object again, and then the cache never lacks it.
        let _ = tokio::time::timeout(
            std::time::Duration::from_secs(2),
            api.until("the API server's cache", cached, is_current),
        )
        .await;
        Ok(())
    }

    pub async fn undo(&mut self) -> Result<(), Error> {
        install::undo(
            &self.environment.installer,
            std::mem::take(&mut self.changes),
        )
        .await?;
        Ok(())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        lock(&self.environment.leftovers).append(&mut self.changes);
    }
}
