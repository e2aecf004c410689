//! `protocol`: the answers to the scenarios' own requests.

use async_trait::async_trait;

use crate::{
    environment::Error,
    findings::{
        audit::{
            check::{Check, Description},
            sample::Sample,
            sighting::Sighting,
            trial::{Trial, Variation},
        },
        finding::Explanation,
        trouble::{Nature, Trouble},
    },
    project::scenario::Verb,
    transcript::Record,
};

const PATCH_AS_NUMBERS: Explanation = Explanation {
    consequence: "The patch is sent as an array of numbers, which the API server takes but other \
                  readers of the protocol may not.",
    fix: "Send it as a base64 string.",
};
const NO_REASON: Explanation = Explanation {
    consequence: "It denies without a message, so the user is told only \"without explanation\".",
    fix: "Give the reason in `response.status.message`.",
};
const BROKEN_POLICY: Explanation = Explanation {
    consequence: "The policy cannot be evaluated, so the request fails, or with failurePolicy \
                  Ignore goes through unchecked.",
    fix: "Guard each optional field with `has()` or `.?`.",
};

pub struct Protocol;

#[async_trait(?Send)]
impl Check for Protocol {
    fn description(&self) -> &'static Description {
        &Description {
            name: "protocol",
            method: "Reads every answer as the API server does. Reports a wrong uid, version or \
                     kind, a patch without its type or from a validating hook, one that does not \
                     apply, and any other broken call or policy. A patch that is sent as an array \
                     of numbers is advice, and so is a denial without a message.",
            needs: "a scenario that reaches a hook",
            explanation: Explanation {
                consequence: "The API server cannot use this answer, so the request fails, or \
                              with failurePolicy Ignore goes through unchecked.",
                fix: "Answer 200 with the request's uid and apiVersion, and send a patch only \
                      from a mutating hook, with patchType JSONPatch and paths that exist.",
            },
        }
    }

    async fn before_step(
        &mut self,
        trial: &mut Trial<'_, '_>,
        sample: &Sample,
        record: &Record,
    ) -> Result<(), Error> {
        for call in record.calls() {
            trial.count();
            if call.response["response"]["patch"].is_array() {
                let sighting = Sighting::new(&call.hook, format!("Seen in {}.", trial.title()));
                trial.report(sighting.advice().shared().explained_by(PATCH_AS_NUMBERS));
            }
        }
        for objector in record.objectors() {
            if objector
                .denial()
                .is_some_and(|(_, message)| message.trim().is_empty())
            {
                let sighting = Sighting::new(objector.by(), format!("Seen in {}.", trial.title()));
                trial.report(sighting.advice().explained_by(NO_REASON));
            }
        }
        let is_delete = matches!(sample.action.verb, Verb::Delete | Verb::DeleteCollection);
        for trouble in Trouble::objections(record) {
            // A crash on a delete has its own check, with the likelier explanation.
            let is_left = trouble.nature == Nature::Broken && is_delete;
            if trouble.nature == Nature::Refused || is_left {
                continue;
            }
            let variation = Variation::of(sample.action.clone(), String::new());
            let mut sighting = trial.sighting_of(&trouble, &variation);
            if record
                .rulings()
                .any(|ruling| ruling.policy == trouble.culprit)
            {
                sighting = sighting.explained_by(BROKEN_POLICY);
            }
            trial.report(sighting);
        }
        Ok(())
    }
}
