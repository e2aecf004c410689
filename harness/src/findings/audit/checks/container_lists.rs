//! `container-lists`: a rule about containers should hold in every list of them.

use async_trait::async_trait;
use serde_json::{Value, json};

use crate::{
    environment::Error,
    findings::{
        audit::{
            check::{Check, Description},
            lab::Lab,
            sample::{Denial, Sample, named},
            sighting::Sighting,
            trial::{Trial, Variation},
        },
        edit,
        finding::Explanation,
        pods,
        steps::{as_dry_run, denied_by},
    },
    k8s::object::Fields,
    project::scenario::{Action, Outcome},
};

/// How many allowed objects are tried for containers that the hooks accept.
const MOST_KIN: usize = 2;
/// The fields that only a container which keeps running may have.
const NOT_IN_INIT: [&str; 4] = [
    "livenessProbe",
    "readinessProbe",
    "startupProbe",
    "lifecycle",
];
/// The further fields that a container may not have if it is added to a running Pod.
const NOT_IN_EPHEMERAL: [&str; 3] = ["ports", "resources", "resizePolicy"];

const EPHEMERAL: Explanation = Explanation {
    consequence: "A container that is refused in a Pod's spec gets in through `kubectl debug`.",
    fix: "Match `pods/ephemeralcontainers` too, and check `ephemeralContainers` like the others.",
};

const EPHEMERAL_UNREAD: Explanation = Explanation {
    fix: "It is asked, so check `ephemeralContainers` like the others, and on an update too.",
    ..EPHEMERAL
};

pub struct ContainerLists;

#[derive(Clone, Copy, PartialEq, Eq)]
enum List {
    Init,
    Ephemeral,
}

/// A denied object, taken apart into an allowed one and the containers that made the difference.
struct Parts<'a> {
    sample: &'a Sample,
    /// The pointer to the Pod's spec.
    spec: String,
    /// The denied object, with containers that are allowed in place of its own.
    harmless: Value,
    denied: Vec<Value>,
}

#[async_trait(?Send)]
impl Check for ContainerLists {
    fn description(&self) -> &'static Description {
        &Description {
            name: "container-lists",
            method: "Moves the containers of a denied Pod or template to `initContainers`, and \
                     adds them to a stored Pod through `/ephemeralcontainers`. Reports it if they \
                     get in. A rule about a field that such containers cannot have does not count.",
            needs: "a create that is denied for one of its containers",
            explanation: Explanation {
                consequence: "A container that is refused in `containers` gets in as an init \
                              container, where it runs with the same rights.",
                fix: "Check `initContainers` like `containers`.",
            },
        }
    }

    async fn after_scenarios(
        &mut self,
        lab: &mut Lab<'_>,
        samples: &[Sample],
    ) -> Result<(), Error> {
        let mut denied: Vec<_> = (samples.iter())
            .filter_map(|sample| Some((sample, sample.created(Outcome::Denied)?)))
            .collect();
        // Each rule gets one try, and only a Pod can show both lists.
        denied.sort_by_key(|(_, object)| !pods::is_pod(object));
        for (sample, object) in denied {
            let Some(spec) = pods::spec_pointer(object) else {
                continue;
            };
            let mut is_new = false;
            for Denial { by, gist } in &sample.denials {
                is_new |= lab.is_due(format!("{by} {gist}"), 1);
            }
            if !is_new {
                continue;
            }
            let kin = sample.allowed_kin(samples);
            lab.experiment(sample, async |trial| {
                let Some(parts) = Parts::find(trial, sample, object, spec, &kin).await? else {
                    return Ok(());
                };
                parts.try_list(trial, List::Init).await?;
                if pods::is_pod(object) {
                    parts.try_list(trial, List::Ephemeral).await?;
                }
                Ok(())
            })
            .await?;
        }
        Ok(())
    }
}

impl<'a> Parts<'a> {
    /// None if no other containers make the object allowed, so that they may not be the cause.
    async fn find(
        trial: &mut Trial<'_, '_>,
        sample: &'a Sample,
        object: &Value,
        spec: String,
        kin: &[&Value],
    ) -> Result<Option<Self>, Error> {
        let list = format!("{spec}/containers");
        let denied = object.items(&list).to_vec();
        let bare = json!([{"name": denied[0]["name"], "image": denied[0]["image"]}]);
        let others = kin
            .iter()
            .take(MOST_KIN)
            .filter_map(|other| other.pointer(&list));
        for containers in others.chain([&bare]) {
            let Some(harmless) = edit::with(&named(object), &list, containers.clone()) else {
                continue;
            };
            if trial.is_allowed(&sample.creating(harmless.clone())).await? {
                return Ok(Some(Self {
                    sample,
                    spec,
                    harmless,
                    denied,
                }));
            }
        }
        Ok(None)
    }

    /// A create of the harmless object with these containers added to one of its lists.
    fn creating_with(&self, list: &str, containers: &[Value]) -> Action {
        let list = format!("{}/{list}", self.spec);
        let all = [self.harmless.items(&list), containers].concat();
        let object = edit::with(&self.harmless, &list, all.into());
        self.sample.creating(object.unwrap_or_default())
    }

    async fn try_list(&self, trial: &mut Trial<'_, '_>, list: List) -> Result<(), Error> {
        // The rule must refuse these very containers, also beside others and without the fields
        // that the list forbids. And the lack of those fields must not be what it refuses.
        let moved = list.fit(&self.denied);
        let beside = self.creating_with("containers", &moved);
        let Some(refusal) = trial.probe.dry_run(&beside).await? else {
            return Ok(());
        };
        let deniers: Vec<_> = refusal
            .objectors()
            .filter(|objector| objector.is_denial())
            .collect();
        let harmless = list.fit(self.harmless.items(&format!("{}/containers", self.spec)));
        let control = self.creating_with("containers", &harmless);
        if deniers.is_empty() || !trial.is_allowed(&control).await? {
            return Ok(());
        }

        let variation = match list {
            List::Init => {
                let action = self.creating_with("initContainers", &moved);
                Variation::of(action, "with its containers in initContainers".into())
            }
            List::Ephemeral => {
                if trial
                    .lead_up(self.sample.creating(self.harmless.clone()))
                    .await?
                    .is_none()
                {
                    return Ok(());
                }
                let patch = json!({"spec": {"ephemeralContainers": moved}});
                let action = Action {
                    subresource: Some("ephemeralcontainers".into()),
                    ..self.sample.patching(self.harmless.name(), patch)
                };
                Variation::of(action, "with its containers in ephemeralContainers".into())
            }
        };
        let record = trial.send(&variation).await?;
        let Some(record) = record.filter(|record| record.outcome == Outcome::Allowed) else {
            return Ok(());
        };
        for denier in deniers {
            let (culprit, message) = (denier.by(), denier.objection().unwrap_or_default());
            let (title, difference) = (trial.title(), &variation.difference);
            let evidence =
                format!("{title} is allowed {difference}, and otherwise gets: {message}");
            let steps = [
                denied_by(as_dry_run(beside.clone()), culprit),
                denied_by(variation.action.clone(), culprit),
            ];
            let mut sighting = Sighting::new(culprit, evidence).shared().shown_by(steps);
            if list == List::Ephemeral {
                let was_asked = record.calls().any(|call| call.hook == culprit);
                sighting = sighting.explained_by(if was_asked {
                    EPHEMERAL_UNREAD
                } else {
                    EPHEMERAL
                });
            }
            trial.report(sighting);
        }
        Ok(())
    }
}

impl List {
    /// The containers under new names, without the fields that this list forbids.
    fn fit(self, containers: &[Value]) -> Vec<Value> {
        let mut fitted = containers.to_vec();
        for (index, container) in fitted.iter_mut().enumerate() {
            let Some(fields) = container.as_object_mut() else {
                continue;
            };
            fields.insert("name".into(), format!("moved-{index}").into());
            fields.retain(|key, _| !NOT_IN_INIT.contains(&key.as_str()));
            if self == Self::Ephemeral {
                fields.retain(|key, _| !NOT_IN_EPHEMERAL.contains(&key.as_str()));
            }
        }
        fitted
    }
}
