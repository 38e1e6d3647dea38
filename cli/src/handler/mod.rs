//! Runs the command of `listen --exec`. A sender's text reaches it only as input and variables.

mod answer;
mod args;
mod family;
mod queue;
mod run;
mod seat;
pub(crate) mod supervisor;

pub(crate) use self::{args::Args, queue::Queue, run::Handler, seat::Seat};
