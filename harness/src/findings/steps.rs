//! Short ways to write the requests and steps that findings are made of.

use serde_json::Value;

use crate::project::scenario::{Action, Expect, Outcome, Step, Subject, Verb};

/// A create of the object, by the default user.
pub(crate) fn create(object: Value) -> Action {
    Action::on(Verb::Create, Subject::Object(object))
}

/// The same request, which no hook or policy is asked about.
pub(crate) fn past_hooks(action: Action) -> Action {
    Action {
        bypass: true,
        user: None,
        fault: None,
        ..action
    }
}

/// The same request, which stores nothing.
pub(crate) fn as_dry_run(action: Action) -> Action {
    Action {
        dry_run: action.verb.is_write(),
        ..action
    }
}

pub(crate) fn expecting(action: Action, expect: Expect) -> Step {
    Step {
        action,
        expect,
        ..Step::default()
    }
}

pub(crate) fn allowed(action: Action) -> Step {
    expecting(action, Expect::default())
}

/// A step that this hook or policy must deny.
pub(crate) fn denied_by(action: Action, culprit: &str) -> Step {
    let expect = Expect {
        by: Some(culprit.to_owned()),
        ..Expect::outcome(Outcome::Denied)
    };
    expecting(action, expect)
}

/// A step whose resulting object must contain `part`.
pub(crate) fn resulting_in(action: Action, part: Value) -> Step {
    let expect = Expect {
        object: Some(part),
        ..Expect::default()
    };
    expecting(action, expect)
}

/// A step of whose resulting object a CEL expression must be true.
pub(crate) fn satisfying(action: Action, expression: String) -> Step {
    let expect = Expect {
        cel: vec![expression],
        ..Expect::default()
    };
    expecting(action, expect)
}
