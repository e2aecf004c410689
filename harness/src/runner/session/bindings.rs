//! Fills in the placeholders of a step whose values are known only once it runs.

use serde_json::Value;

use crate::{
    k8s::object,
    project::scenario::{Action, Expect, NAMESPACE, Patch, Subject},
};

/// What a session's placeholders stand for.
pub struct Bindings {
    namespace: String,
}

impl Bindings {
    pub fn new(namespace: &str) -> Self {
        Self {
            namespace: namespace.to_owned(),
        }
    }

    /// The action as it is sent.
    pub fn fill_action(&self, action: &Action) -> Action {
        let mut action = action.clone();
        match &mut action.subject {
            Subject::Object(object) => self.fill_value(object),
            Subject::Named { name, .. } => self.fill_texts([name]),
            Subject::Step(_) | Subject::WorkloadPod | Subject::Command(_) => {}
        }
        if let Some(Patch::Merge(patch) | Patch::Strategic(patch) | Patch::Json(patch)) =
            &mut action.patch
        {
            self.fill_value(patch);
        }
        if let Some(user) = &mut action.user {
            self.fill_texts([&mut user.name]);
            self.fill_texts(&mut user.groups);
        }
        self.fill_texts(&mut action.namespace);
        self.fill_texts(&mut action.selector);
        action
    }

    /// The expectation as it is compared.
    pub fn fill_expectation(&self, expect: &Expect) -> Expect {
        let mut expect = expect.clone();
        self.fill_texts(&mut expect.message);
        self.fill_texts(expect.warnings.iter_mut().flatten());
        if let Some(object) = &mut expect.object {
            self.fill_value(object);
        }
        expect
    }

    /// Fills in every string and key.
    pub fn fill_value(&self, value: &mut Value) {
        object::rewrite(value, &|text, _| self.filled(text));
    }

    fn fill_texts<'a>(&self, texts: impl IntoIterator<Item = &'a mut String>) {
        for text in texts {
            if let Some(filled) = self.filled(text) {
                *text = filled;
            }
        }
    }

    /// Gives None for a text that has no placeholder.
    fn filled(&self, text: &str) -> Option<String> {
        text.contains(NAMESPACE)
            .then(|| text.replace(NAMESPACE, &self.namespace))
    }
}
