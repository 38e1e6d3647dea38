//! Runs the command of `listen --exec`. A sender's text reaches it only as input and variables.

mod answer;
mod args;
mod ending;
mod handler;
mod instance_file;
mod job;
mod lock;
mod process_tree;
mod queue;
mod run;
mod streams;
pub(crate) mod supervisor;

pub(crate) use self::{
    answer::SavedAnswers,
    args::Args,
    handler::{Handler, Memory},
    instance_file::{InstanceFile, listener_path},
    queue::Queue,
};
