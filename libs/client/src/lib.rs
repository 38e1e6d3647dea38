//! The Rust client of xfer: sends handoffs, takes mail and follows tasks.
//!
//! A [`Client`] makes calls, and retries them while a service restarts. An [`Inbox`] takes one
//! name's mail, by polling or through a [`Subscription`]. Each [`Mail`] comes with its files saved:
//! show its text, and only then ack it.

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

mod client;
mod config;
mod disk;
mod download;
mod error;
mod history;
mod inbox;
mod mail;
mod people;
mod queries;
mod retry;
mod send;
mod subscription;
mod upload;

pub use svc_base::{Address, Home};
pub use tonic::Code;
pub use xfer_proto::{HandoffId, Name, v1};

pub use self::{
    client::Client,
    config::Config,
    error::{CallError, Error, Result},
    history::History,
    inbox::Inbox,
    mail::Mail,
    people::Consent,
    send::{Sent, answer_to},
    subscription::{Event, Subscription},
    upload::Upload,
};
