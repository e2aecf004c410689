//! Runs scenarios against an environment.
//!
//! From the outside in: a `suite` holds each scenario against its `snapshot`. The `schedule` says
//! when a scenario may run, and gives it a `session`, which is one namespace. There `play` goes
//! through the steps, and the session makes a `request` of each.

pub(crate) mod coverage;
mod error;
pub(crate) mod event;
mod heading;
mod locate;
mod play;
pub(crate) mod proof;
mod request;
pub(crate) mod schedule;
mod session;
mod snapshot;
pub(crate) mod suite;

pub(crate) use self::{
    error::StepError,
    locate::Located,
    play::{play, play_step},
    schedule::in_turn,
    session::{Depth, Session},
};
