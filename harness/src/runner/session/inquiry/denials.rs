//! Finds every policy that refuses a request. The API server names one, so the request is asked
//! again without each that it has named.

use serde_json::{Map, Value, json};

use super::{Depth, Inquiry};
use crate::{
    cluster::{
        client::{Error, Request},
        wait::Wait,
    },
    transcript::{
        Call, Effect, Ruling,
        policies::{BoundPolicy, is_configuration_error, scope},
    },
};

pub struct Search<'a> {
    pub inquiry: &'a Inquiry<'a>,
    /// The real request's calls.
    pub calls: &'a [Call],
}

impl Search<'_> {
    /// Adds all refusals to what warnings have `told`, given the `first` that the API server named.
    pub async fn complete(
        &self,
        first: Vec<Ruling>,
        told: Vec<Ruling>,
    ) -> Result<Vec<Ruling>, Error> {
        // A twin has told of each denial of its original, in whichever order they came.
        let denials = told
            .iter()
            .filter(|ruling| matches!(ruling.effect, Effect::Denied { .. }));
        let known: Vec<_> = denials.map(|ruling| ruling.policy.clone()).collect();
        let mut refusals = first;
        if self.inquiry.question.depth != Depth::FirstRefusal {
            let mut remaining = self.inquiry.validating.clone();
            remaining.retain(|bound| {
                bound.may_refuse() && !known.iter().any(|name| name == bound.name())
            });
            let mut hidden = Vec::new();
            let searched = self.search(remaining, &mut refusals, &mut hidden).await;
            self.reveal(&hidden).await?;
            searched?;
        }
        refusals.retain(|ruling| is_configuration_error(ruling) || !known.contains(&ruling.policy));
        refusals.extend(told);
        Ok(refusals)
    }

    /// Notes in `hidden` each policy that it leaves out by a label.
    async fn search(
        &self,
        mut remaining: Vec<&BoundPolicy>,
        refusals: &mut Vec<Ruling>,
        hidden: &mut Vec<String>,
    ) -> Result<(), Error> {
        while let Some(last) = refusals.last() {
            // A mutating policy's refusal ends the request before any validating one is asked.
            if self
                .inquiry
                .validating
                .iter()
                .all(|bound| bound.name() != last.policy)
            {
                break;
            }
            remaining.retain(|bound| bound.name() != last.policy);
            if remaining.is_empty() {
                break;
            }
            let next = if !is_configuration_error(last) {
                self.refusal_among(&remaining).await?
            } else if self.can_hide() {
                hidden.push(last.policy.clone());
                self.refusal_without(hidden, &remaining).await?
            } else {
                None
            };
            match next {
                Some(next) if !refusals.contains(&next) => refusals.push(next),
                _ => break,
            }
        }
        Ok(())
    }

    async fn refusal_among(&self, policies: &[&BoundPolicy]) -> Result<Option<Ruling>, Error> {
        let mut reply = self.inquiry.ask_validating(policies, self.calls).await?;
        if reply.is_ok() {
            return Ok(None);
        }
        Ok(self
            .inquiry
            .set
            .read_refusal(reply.code, &mut reply.body)
            .pop())
    }

    fn can_hide(&self) -> bool {
        let question = &self.inquiry.question;
        question.depth == Depth::PastMissingParameters
            && question.located.namespace == question.own_namespace
    }

    /// Labels the namespace so that the hidden policies pass it over, and asks once they do.
    async fn refusal_without(
        &self,
        hidden: &[String],
        policies: &[&BoundPolicy],
    ) -> Result<Option<Ruling>, Error> {
        self.label(hidden, &"".into()).await?;
        let mut wait = Wait::until("a policy with no parameter to be left out");
        loop {
            let refusal = self.refusal_among(policies).await?;
            if refusal
                .as_ref()
                .is_none_or(|ruling| !hidden.contains(&ruling.policy))
            {
                return Ok(refusal);
            }
            wait.pause().await?;
        }
    }

    /// Takes the labels off again, and waits until a hidden policy refuses as it did.
    async fn reveal(&self, hidden: &[String]) -> Result<(), Error> {
        if hidden.is_empty() {
            return Ok(());
        }
        self.label(hidden, &Value::Null).await?;
        let mut wait = Wait::until("a policy with no parameter to apply again");
        while self.refusal_among(&[]).await?.is_none() {
            wait.pause().await?;
        }
        Ok(())
    }

    async fn label(&self, policies: &[String], value: &Value) -> Result<(), Error> {
        let labels = policies
            .iter()
            .map(|policy| (scope::without_label(policy), value.clone()));
        let patch = json!({"metadata": {"labels": labels.collect::<Map<_, _>>()}});
        let path = format!("/api/v1/namespaces/{}", self.inquiry.question.own_namespace);
        self.inquiry
            .environment
            .api()
            .call(Request::merge(path, &patch))
            .await
            .map(drop)
    }
}
