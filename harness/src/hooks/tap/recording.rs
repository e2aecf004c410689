//! The calls of the requests that are under way, by each request's tag.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
};

use serde_json::Value;

use super::{answer::Answer, echo::Echo};
use crate::{
    host::runtime::lock,
    project::scenario::{Fault, HookFault},
    transcript::Call,
};

#[derive(Default)]
pub struct Tapes {
    by_tag: Mutex<HashMap<String, Arc<Mutex<Tape>>>>,
    next_tag: AtomicU64,
}

/// One request's calls so far.
pub struct Tape {
    fault: Option<HookFault>,
    calls: Vec<Call>,
    /// If there is one, it answers in place of every hook.
    echo: Option<Echo>,
    sightings: Vec<Sighting>,
}

/// A call of one of the harness' own hooks.
pub struct Sighting {
    pub name: String,
    /// The object that it was shown.
    pub object: Value,
}

/// The tap records the calls that carry this tag, for as long as this value lives.
pub struct Recording<'a> {
    pub tag: String,
    tapes: &'a Tapes,
    tape: Arc<Mutex<Tape>>,
}

impl Tapes {
    pub fn start(&self, fault: Option<HookFault>, echo: Option<Echo>) -> Recording<'_> {
        let tag = format!("step-{:08}", self.next_tag.fetch_add(1, Ordering::Relaxed));
        let calls = Vec::new();
        let tape = Arc::new(Mutex::new(Tape {
            fault,
            calls,
            echo,
            sightings: Vec::new(),
        }));
        lock(&self.by_tag).insert(tag.clone(), tape.clone());
        Recording {
            tag,
            tapes: self,
            tape,
        }
    }

    pub fn find(&self, tag: &str) -> Option<Arc<Mutex<Tape>>> {
        lock(&self.by_tag).get(tag).cloned()
    }
}

impl Tape {
    /// The answer to a call by this route, if the request is an echo.
    pub fn echo(&mut self, route: usize, review: &Value) -> Option<Answer> {
        Some(self.echo.as_mut()?.answer(route, review))
    }

    pub fn note_sighting(&mut self, name: &str, review: &Value) {
        let (name, object) = (name.to_owned(), review["request"]["object"].clone());
        self.sightings.push(Sighting { name, object });
    }

    /// Adds a call that has no answer yet. Gives its index, and the fault that must answer it.
    pub fn begin(&mut self, mut call: Call) -> (usize, Option<Fault>) {
        let fault = self.fault.as_ref().filter(|fault| fault.hook == call.hook);
        let fault = fault.map(|fault| fault.with);
        call.injected = fault.is_some();

        // After `Retry-After` the API server sends the same review again, and only the last
        // answer counts. Every other review has a uid of its own.
        let uid = &call.request["request"]["uid"];
        let retried = self.calls.iter().rposition(|earlier| {
            earlier.route == call.route && earlier.request["request"]["uid"] == *uid
        });
        if let Some(index) = retried {
            call.started = self.calls[index].started;
            self.calls[index] = call;
            return (index, fault);
        }
        self.calls.push(call);
        (self.calls.len() - 1, fault)
    }

    /// The call at this index, unless the recording has finished meanwhile.
    pub fn call(&mut self, index: usize) -> Option<&mut Call> {
        self.calls.get_mut(index)
    }
}

impl Recording<'_> {
    /// The calls of the harness' own hooks so far, in order.
    pub fn sightings(&self) -> Vec<Sighting> {
        std::mem::take(&mut lock(&self.tape).sightings)
    }

    /// The calls, in the order in which they began.
    pub fn finish(self) -> Vec<Call> {
        let mut calls = std::mem::take(&mut lock(&self.tape).calls);
        for call in &mut calls {
            let is_unanswered = call.duration.is_zero();
            if is_unanswered {
                call.duration = call.started.elapsed();
            }
        }
        calls
    }
}

impl Drop for Recording<'_> {
    fn drop(&mut self) {
        lock(&self.tapes.by_tag).remove(&self.tag);
    }
}
