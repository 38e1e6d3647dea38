//! How the jobs that were given back, and their subscribers' trouble, are encoded in a mailbox's
//! row. This is part of the store's format.

use prost::Message;
use xfer_proto::v1;

use crate::{
    mailbox::{InstanceId, Pause, PutOff, Trouble},
    moment::Moment,
};

#[derive(Message)]
pub(super) struct StoredPutOff {
    #[prost(sint64, tag = 1)]
    position: i64,
    #[prost(int64, tag = 2)]
    behind: i64,
    #[prost(int64, tag = 3)]
    since: i64,
    #[prost(int64, tag = 4)]
    retry_at: i64,
    #[prost(uint32, tag = 5)]
    failures: u32,
    #[prost(sfixed64, repeated, tag = 6)]
    tried_by: Vec<i64>,
}

#[derive(Message)]
pub(super) struct StoredTrouble {
    #[prost(sint64, tag = 1)]
    position: i64,
    #[prost(uint32, tag = 2)]
    attempt: u32,
    #[prost(bool, tag = 3)]
    has_failed_another: bool,
    #[prost(uint32, tag = 4)]
    pauses: u32,
    #[prost(message, optional, tag = 5)]
    pause: Option<v1::Pause>,
    /// Set with `pause`.
    #[prost(int64, tag = 6)]
    until: i64,
}

impl From<&PutOff> for StoredPutOff {
    fn from(job: &PutOff) -> Self {
        Self {
            position: job.position,
            behind: job.behind,
            since: job.since.0,
            retry_at: job.retry_at.0,
            failures: job.failures,
            tried_by: job.tried_by.iter().map(|instance| instance.0).collect(),
        }
    }
}

impl From<StoredPutOff> for PutOff {
    fn from(stored: StoredPutOff) -> Self {
        Self {
            position: stored.position,
            behind: stored.behind,
            since: Moment(stored.since),
            retry_at: Moment(stored.retry_at),
            failures: stored.failures,
            tried_by: stored.tried_by.into_iter().map(InstanceId).collect(),
        }
    }
}

impl From<&Trouble> for StoredTrouble {
    fn from(trouble: &Trouble) -> Self {
        let pause = trouble.pause.as_ref();
        Self {
            position: trouble.last.0,
            attempt: trouble.last.1,
            has_failed_another: trouble.has_failed_another,
            pauses: trouble.pauses,
            pause: pause.map(|pause| pause.shown.clone()),
            until: pause.map_or(0, |pause| pause.until.0),
        }
    }
}

impl From<StoredTrouble> for Trouble {
    fn from(stored: StoredTrouble) -> Self {
        Self {
            last: (stored.position, stored.attempt),
            has_failed_another: stored.has_failed_another,
            pauses: stored.pauses,
            pause: stored.pause.map(|shown| Pause { until: Moment(stored.until), shown }),
        }
    }
}
