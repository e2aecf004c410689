//! Fills in the placeholders of a step whose values are known only once it runs.

use std::collections::HashMap;

use serde_json::Value;

use crate::{
    k8s::{object::Fields, workload},
    project::scenario::{
        Action, Expect, Patch, Subject,
        placeholder::{self, Placeholder},
    },
    runner::StepError,
};

/// What a session's placeholders stand for.
pub struct Bindings {
    namespace: String,
    /// What the API server answered each named step with. A refused step has no object.
    steps: HashMap<String, Option<Value>>,
    /// The workload that the API server answered with last.
    workload: Option<Value>,
}

impl Bindings {
    pub fn new(namespace: &str) -> Self {
        Self {
            namespace: namespace.to_owned(),
            steps: HashMap::new(),
            workload: None,
        }
    }

    /// Keeps what later steps may ask of this one's answer.
    pub fn remember(&mut self, name: Option<&str>, object: Option<&Value>) {
        if let Some(name) = name {
            self.steps.insert(name.to_owned(), object.cloned());
        }
        if let Some(object) = object
            && workload::is_workload(object.group(), object.kind())
        {
            self.workload = Some(object.clone());
        }
    }

    /// The workload whose Pod a step with `pods` sends.
    pub fn workload(&self) -> Option<&Value> {
        self.workload.as_ref()
    }

    /// The action as it is sent.
    pub fn fill_action(&self, action: &Action) -> Result<Action, StepError> {
        let mut action = action.clone();
        if action.is_verbatim {
            return Ok(action);
        }
        let mut filler = Filler::new(self);
        match &mut action.subject {
            Subject::Object(object) => filler.value(object),
            Subject::Named { name, .. } => filler.texts([name]),
            Subject::Command(command) => filler.texts(&mut command.words),
            Subject::Step(_) | Subject::WorkloadPod => {}
        }
        if let Some(Patch::Merge(patch) | Patch::Strategic(patch) | Patch::Json(patch)) =
            &mut action.patch
        {
            filler.value(patch);
        }
        if let Some(user) = &mut action.user {
            filler.texts([&mut user.name]);
            filler.texts(&mut user.groups);
            filler.texts(&mut user.uid);
            filler.texts(user.extra.values_mut().flatten());
        }
        for option in action.options.values_mut() {
            filler.value(option);
        }
        filler.texts(&mut action.namespace);
        filler.texts(&mut action.selector);
        filler.finish(action)
    }

    /// The expectation as it is compared.
    pub fn fill_expectation(&self, expect: &Expect) -> Result<Expect, StepError> {
        let mut expect = expect.clone();
        let mut filler = Filler::new(self);
        filler.texts(&mut expect.message);
        filler.texts(expect.warnings.iter_mut().flatten());
        filler.texts(expect.audit.iter_mut().flatten());
        if let Some(object) = &mut expect.object {
            filler.value(object);
        }
        for expression in &mut expect.cel {
            filler.expression(expression);
        }
        filler.finish(expect)
    }

    /// Fills in every string and key.
    pub fn fill_value(&self, mut value: Value) -> Result<Value, StepError> {
        let mut filler = Filler::new(self);
        filler.value(&mut value);
        filler.finish(value)
    }

    fn value_of(&self, placeholder: Placeholder<'_>) -> Result<Value, String> {
        match placeholder {
            Placeholder::Namespace => Ok(self.namespace.as_str().into()),
            Placeholder::Escaped(text) => Ok(text.into()),
            Placeholder::Case(key) => Err(format!("`{{case:{key}}}` stands outside a table")),
            Placeholder::Step { name, pointer } => match self.steps.get(name) {
                None => Err(format!("no earlier step is named `{name}`")),
                Some(None) => Err(format!(
                    "the step `{name}` was refused, so it has no object"
                )),
                Some(Some(object)) => object
                    .pointer(pointer)
                    .cloned()
                    .ok_or_else(|| format!("the object of the step `{name}` has no {pointer}")),
            },
        }
    }
}

/// Fills in many values, and keeps the first mistake for the end.
struct Filler<'a> {
    bindings: &'a Bindings,
    mistake: Option<String>,
}

impl<'a> Filler<'a> {
    fn new(bindings: &'a Bindings) -> Self {
        let mistake = None;
        Self { bindings, mistake }
    }

    fn look_up(&mut self, placeholder: Placeholder<'_>) -> Option<Value> {
        match self.bindings.value_of(placeholder) {
            Ok(value) => Some(value),
            Err(mistake) => {
                self.mistake.get_or_insert(mistake);
                None
            }
        }
    }

    fn value(&mut self, value: &mut Value) {
        placeholder::fill_value(value, &mut |placeholder, _| self.look_up(placeholder));
    }

    fn texts<'t>(&mut self, texts: impl IntoIterator<Item = &'t mut String>) {
        for text in texts {
            *text = placeholder::fill_text(text, &mut |placeholder, _| self.look_up(placeholder));
        }
    }

    /// A text from an object stays text between CEL's quotes, whatever it holds. Any other value
    /// is written as JSON, which is CEL too.
    fn expression(&mut self, expression: &mut String) {
        *expression = placeholder::fill_text(expression, &mut |placeholder, _| {
            Some(match self.look_up(placeholder)? {
                Value::String(text) => escape_for_cel(&text).into(),
                other => other,
            })
        });
    }

    fn finish<T>(self, filled: T) -> Result<T, StepError> {
        match self.mistake {
            Some(mistake) => Err(StepError::Mistake(mistake)),
            None => Ok(filled),
        }
    }
}

fn escape_for_cel(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        match character {
            '\\' | '\'' | '"' | '\n' | '\r' => escaped.extend(character.escape_default()),
            other => escaped.push(other),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn bindings() -> Bindings {
        let mut bindings = Bindings::new("ns");
        bindings.remember(
            Some("a"),
            Some(&json!({"size": 2, "note": "it's {namespace}"})),
        );
        bindings.remember(Some("refused"), None);
        bindings
    }

    #[test]
    fn a_capture_keeps_its_type_and_is_not_filled_again() {
        let written = json!(["{step:a/size}", "{step:a/note} in {namespace}"]);
        let filled = bindings().fill_value(written).unwrap();
        assert_eq!(filled, json!([2, "it's {namespace} in ns"]));
    }

    #[test]
    fn a_capture_of_nothing_is_a_mistake() {
        for (written, expected) in [
            ("{step:a/x}", "has no /x"),
            ("{step:refused/x}", "no object"),
        ] {
            let Err(StepError::Mistake(mistake)) = bindings().fill_value(written.into()) else {
                panic!("{written} was filled in");
            };
            assert!(mistake.ends_with(expected), "{mistake}");
        }
    }

    #[test]
    fn a_real_objects_braces_are_text() {
        let object = json!({"data": {"a": "{namespace} {step:b/c} {{case:d}}"}});
        let action = Action {
            subject: Subject::Object(object.clone()),
            is_verbatim: true,
            ..Action::default()
        };
        assert_eq!(
            bindings().fill_action(&action).unwrap().object(),
            Some(&object)
        );
    }

    #[test]
    fn a_captured_quote_does_not_end_a_cel_string() {
        let expect = Expect {
            cel: vec!["message == '{step:a/note}'".into()],
            ..Expect::default()
        };
        let filled = bindings().fill_expectation(&expect).unwrap();
        assert_eq!(filled.cel, [r"message == 'it\'s {namespace}'"]);
    }
}
