//! Runs the command of `listen --exec`. A sender's text reaches it only as input and variables.

mod answer;
mod args;
mod instance_file;
mod process_tree;
mod queue;
mod run;
pub(crate) mod supervisor;

pub(crate) use self::{args::Args, instance_file::InstanceFile, queue::Queue, run::Handler};
