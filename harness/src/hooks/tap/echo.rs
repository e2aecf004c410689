//! Answers a dry run's calls as the hooks answered the real request, so that policies see the same
//! object again and no webhook is called twice.

use serde_json::Value;

use super::answer::Answer;
use crate::transcript::Call;

/// The patches that are yet to be repeated, in the order in which they were given.
pub struct Echo(Vec<Earlier>);

struct Earlier {
    route: usize,
    /// None if the call changed nothing.
    answer: Option<Value>,
}

impl Echo {
    pub fn of(calls: &[Call]) -> Self {
        let earlier = calls.iter().map(|call| Earlier {
            route: call.route,
            answer: call.patched.as_ref().map(|_| call.response.clone()),
        });
        Self(earlier.collect())
    }

    /// Repeats the hook's next patch, or else allows.
    pub fn answer(&mut self, route: usize, review: &Value) -> Answer {
        let request = &review["request"];
        let next = self.0.iter().position(|earlier| earlier.route == route);
        let Some(mut answer) = next.and_then(|index| self.0.remove(index).answer) else {
            return Answer::allowing(review);
        };
        answer["response"]["uid"] = request["uid"].clone();
        answer["response"]["warnings"] = Value::Null;
        Answer::json(answer.to_string())
    }
}
