//! The delivery rules. They know neither gRPC nor SQL.
//!
//! Each rule is a method of a [`WorkingSet`]: the rows that one transaction has read and locked.
//! A rule that denies something changes nothing, so many calls can share one transaction.

mod accept;
mod consumer;
mod content;
mod deliver;
mod error;
mod finish;
mod held;
mod incoming;
mod leases;
mod model;
mod needs;
mod notices;
mod people;
mod poll;
mod pool;
mod put_off;
mod record;
mod register;
mod retention;
mod retry;
mod room;
mod stalls;
mod storage;
mod subscribe;
mod tasks;
mod threads;
mod uploads;
mod working_set;

pub(crate) use self::{
    consumer::{Consumer, Eviction, InstanceId, ReplicaId, Role, StreamId, Until},
    content::Content,
    deliver::{Mail, Window},
    error::{Denial, Error, StoreError},
    finish::Ending,
    incoming::Incoming,
    model::{Account, Held, Limits, Mailbox, Session, Usage},
    needs::Needs,
    people::{Actor, People, mark_for},
    poll::{Poll, TextBytes},
    put_off::{Pause, PutOff, Setback, Trouble},
    record::{Record, Task, UploadId},
    register::Registration,
    stalls::{Attendance, Stall, Stalls},
    storage::{
        Consent, Consents, FinishedDocument, MailboxChange, Room, Transaction, Upload, Writes,
    },
    subscribe::Claim,
    threads::{FirstRound, ThreadContext},
    uploads::{CHUNK_BYTES, CHUNK_TIMEOUT},
    working_set::{Context, WorkingSet},
};
