//! What happened to a request: its outcome, and who decided what on its way.
//!
//! A [`Record`] holds what was really sent and answered, secrets included, and cannot be printed.
//! A [`Redactor`] turns it into a [`Redacted`], which snapshots and reports are made of.
//! Nothing here does I/O.

pub(crate) mod call;
mod content;
pub(crate) mod decision;
pub(crate) mod diff;
mod expectation;
mod json;
mod outcome;
pub(crate) mod policies;
mod reason;
pub(crate) mod record;
mod redact;
mod render;
#[cfg(test)]
pub(crate) mod samples;
mod server;

pub(crate) use self::{
    call::{Call, Verdict},
    decision::{Decision, Effect, Lost, Ruling, ServerDecision},
    json::seconds,
    record::{Record, Subject},
    redact::Redactor,
    render::{Redacted, outline, render},
};

/// The key of the user info's extra by which the tap knows a request's step.
pub(crate) const TAG: &str = "admitkit/step";
