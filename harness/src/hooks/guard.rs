//! Makes sure that none of the run's hooks escapes the tap.
//!
//! A hook that fails open and cannot reach the tap looks like no hook at all, so every scenario
//! would pass. The guard covers the registrations of the manifests, the steps and our servers. It
//! also keeps the registry current, since it learns of each change to them.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
};

use futures::future::try_join_all;
use serde_json::Value;

use super::{changes, registry::Registry, routing::Router};
use crate::{
    cluster::client::{self, Api},
    host::runtime::{Task, lock},
    k8s::{
        object::{ADMISSION_GROUP, Fields},
        registration::{Phase, hooks_of},
        resource::built_in_plural,
        resource::encode,
    },
    project::{manifests::Declared, source::Place},
    transcript::Call,
};

/// How the API server's message starts when a hook has denied a request or broken. The hook's name
/// and a quote follow.
const BLAMES: [&str; 2] = [
    "admission webhook \"",
    "Internal error occurred: failed calling webhook \"",
];
const REMEDY: &str =
    "a server must write it through the kubeconfig or the Pod that admitkit gives it";

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Api(#[from] client::Error),
    #[error("{hook} in {owner} no longer leads to the tap: {cause}; {REMEDY}")]
    Escaped {
        hook: String,
        owner: String,
        cause: &'static str,
    },
    #[error(
        "the API server refused the tap's certificate, so a caBundle was overwritten; {REMEDY}"
    )]
    Distrusted,
    #[error("the API server's answer names {0}, but the tap saw no such call: {1}")]
    Unseen(String, String),
    #[error("a webhook's write was refused: {0}")]
    Refused(String),
}

/// A registration, or a CRD that converts.
#[derive(Default)]
struct Owner {
    /// The entry of `webhooks` that made it, if no manifest or step did.
    author: Option<usize>,
    /// Whether it was last seen without any hook.
    is_empty: bool,
}

pub(crate) struct Guard {
    registry: Arc<Registry>,
    /// On a shared cluster, this follows the name of each registration of the manifests.
    suffix: String,
    /// The run's own, by their phases and stored names.
    owners: Mutex<BTreeMap<(Phase, String), Owner>>,
    /// Whether one of them has changed since [`Self::verify`] last read them.
    is_stale: AtomicBool,
    /// Why a server was not allowed to write one.
    refusal: OnceLock<String>,
    watches: Mutex<Vec<Task>>,
}

fn collection(phase: Phase) -> String {
    format!(
        "/apis/{ADMISSION_GROUP}/v1/{}",
        built_in_plural(phase.owner_kind())
    )
}

/// The phase of the hooks that objects of this kind can declare.
pub fn phase_of(kind: &str) -> Option<Phase> {
    let phases = [Phase::Mutating, Phase::Validating, Phase::Conversion];
    phases.into_iter().find(|phase| phase.owner_kind() == kind)
}

impl Guard {
    /// A guard of these manifests' registrations.
    pub fn new<'a>(
        registry: Arc<Registry>,
        manifests: impl Iterator<Item = &'a Value>,
        suffix: String,
    ) -> Arc<Self> {
        let mut owners = BTreeMap::new();
        for object in manifests.filter(|object| object.is_registration()) {
            let owner = Owner {
                author: None,
                is_empty: object.items("/webhooks").is_empty(),
            };
            let name = format!("{}{suffix}", object.name());
            owners.extend(phase_of(object.kind()).map(|phase| ((phase, name), owner)));
        }
        Arc::new(Self {
            registry,
            suffix,
            owners: Mutex::new(owners),
            is_stale: AtomicBool::new(false),
            refusal: OnceLock::new(),
            watches: Mutex::default(),
        })
    }

    /// From now on, notices when anybody changes one of the run's registrations.
    pub fn watch(self: &Arc<Self>, api: &Api) {
        for phase in [Phase::Mutating, Phase::Validating] {
            let guard = Arc::downgrade(self);
            let watch = changes::follow(api.raw(), collection(phase), move |name| {
                if let Some(guard) = guard.upgrade()
                    && lock(&guard.owners).contains_key(&(phase, name.to_owned()))
                {
                    guard.is_stale.store(true, Ordering::SeqCst);
                }
            });
            lock(&self.watches).push(watch);
        }
    }

    /// The entry of `webhooks` that made a registration or CRD.
    pub fn author(&self, phase: Phase, name: &str) -> Option<usize> {
        lock(&self.owners).get(&(phase, name.to_owned()))?.author
    }

    /// Whether a registration that this server may yet fill in has no hook.
    pub fn has_empty_registration(&self, server: usize) -> bool {
        lock(&self.owners).iter().any(|((phase, _), owner)| {
            let may_be_its = owner.author.is_none_or(|author| author == server);
            *phase != Phase::Conversion && owner.is_empty && may_be_its
        })
    }

    /// Takes note of a registration or CRD as it is now stored. `writer` is the entry of `webhooks`
    /// that wrote it, if one did.
    pub fn note_stored(&self, stored: &Value, writer: Option<usize>, router: &Router) {
        let Some(phase) = phase_of(stored.kind()) else {
            return;
        };
        let mut meant = stored.clone();
        router.unroute(&mut meant);
        let name = self.written_name(stored.name());
        meant["metadata"]["name"] = name.into();
        // The API server has read it, so it is well-formed.
        let hooks = hooks_of(&meant).unwrap_or_default();

        let mut owners = lock(&self.owners);
        let owner = owners.entry((phase, stored.name().to_owned()));
        let owner = owner.or_insert(Owner {
            author: writer,
            ..Owner::default()
        });
        owner.is_empty = hooks.is_empty();

        let known = self.registry.all();
        let declared = hooks.into_iter().map(|mut hook| {
            // The condition that keeps a hook to this run's requests is not its author's.
            hook.match_conditions
                .retain(|condition| !condition.name.starts_with("admitkit/"));
            let earlier = known
                .iter()
                .find(|old| old.phase == phase && old.owner == hook.owner && old.name == hook.name);
            Declared {
                place: earlier.map_or_else(|| Place::named(meant.title()), |old| old.place.clone()),
                item: hook,
            }
        });
        self.registry.replace(phase, name, declared.collect());
    }

    pub fn note_deleted(&self, phase: Phase, name: &str) {
        lock(&self.owners).remove(&(phase, name.to_owned()));
        self.registry
            .replace(phase, self.written_name(name), Vec::new());
    }

    /// Fails the run at the next check, since a server would go on without what it wanted to write.
    pub fn note_refusal(&self, cause: &str) {
        self.refusal.get_or_init(|| cause.to_owned());
    }

    fn written_name<'a>(&self, stored: &'a str) -> &'a str {
        stored.strip_suffix(&self.suffix).unwrap_or(stored)
    }

    /// Does [`Self::verify`] if there is a reason to. It costs nothing otherwise.
    pub async fn check(&self, api: &Api, router: &Router) -> Result<(), Error> {
        self.check_refusals()?;
        if self.is_stale.load(Ordering::SeqCst) || router.was_distrusted() {
            self.verify(api, router).await?;
        }
        Ok(())
    }

    pub fn check_refusals(&self) -> Result<(), Error> {
        match self.refusal.get() {
            Some(cause) => Err(Error::Refused(cause.clone())),
            None => Ok(()),
        }
    }

    /// Reads each of the run's registrations, and fails if a hook in one is not routed.
    pub async fn verify(&self, api: &Api, router: &Router) -> Result<(), Error> {
        self.is_stale.store(false, Ordering::SeqCst);
        let mut keys: Vec<_> = lock(&self.owners).keys().cloned().collect();
        // A conversion that fails is never ignored, and CRDs are large.
        keys.retain(|(phase, _)| *phase != Phase::Conversion);
        let checks = keys
            .iter()
            .map(|(phase, name)| self.verify_one(*phase, name, api, router));
        let result = try_join_all(checks.collect::<Vec<_>>()).await;
        if result.is_err() {
            // The steps beside this one must fail too.
            self.is_stale.store(true, Ordering::SeqCst);
        }
        result?;
        if router.was_distrusted() {
            return Err(Error::Distrusted);
        }
        Ok(())
    }

    async fn verify_one(
        &self,
        phase: Phase,
        name: &str,
        api: &Api,
        router: &Router,
    ) -> Result<(), Error> {
        let path = format!("{}/{}", collection(phase), encode(name));
        let Some(stored) = api.find(&path).await? else {
            self.note_deleted(phase, name);
            return Ok(());
        };
        for hook in hooks_of(&stored).unwrap_or_default() {
            if let Some(cause) = router.escape(&hook) {
                return Err(Error::Escaped {
                    hook: hook.name,
                    owner: format!("{}/{}", stored.kind(), self.written_name(name)),
                    cause,
                });
            }
        }
        self.note_stored(&stored, None, router);
        Ok(())
    }

    /// Fails if the API server's `message` blames a hook of ours that is not among `calls`.
    pub fn check_answer(&self, message: &str, calls: &[Call]) -> Result<(), Error> {
        let rest = BLAMES.iter().find_map(|start| message.strip_prefix(start));
        let Some((blamed, words)) = rest.and_then(|rest| rest.split_once('"')) else {
            return Ok(());
        };
        let was_seen = calls.iter().any(|call| call.hook == blamed);
        if was_seen || self.registry.all().iter().all(|hook| hook.name != blamed) {
            return Ok(());
        }
        let words = words.trim_start_matches([':', ' ']);
        Err(Error::Unseen(blamed.to_owned(), words.to_owned()))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::project::manifests::declared_hooks;

    #[test]
    fn only_an_unseen_hook_of_ours_is_an_escape() {
        let registration = json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "MutatingWebhookConfiguration",
            "webhooks": [{"name": "ours"}],
        });
        let hooks = declared_hooks(&registration, &Place::default()).unwrap();
        let registry = Arc::new(Registry::new(hooks));
        let guard = Guard::new(registry, [&registration].into_iter(), String::new());
        for (message, is_escape) in [
            (r#"admission webhook "ours" denied the request: no"#, true),
            (
                r#"Internal error occurred: failed calling webhook "ours": refused"#,
                true,
            ),
            (
                r#"admission webhook "theirs" denied the request: no"#,
                false,
            ),
            (r#"a policy quotes admission webhook "ours""#, false),
        ] {
            assert_eq!(
                guard.check_answer(message, &[]).is_err(),
                is_escape,
                "{message}"
            );
        }
    }
}
