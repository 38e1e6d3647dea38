//! How a mailbox's session and a task's stalls are encoded. This is part of the store's format.

use std::collections::BTreeMap;

use prost::Message;
use xfer_proto::{HandoffId, v1::SessionStatus};

use super::database::{Result, unreadable};
use crate::{
    mailbox::{Attendance, Record, Stall, Stalls},
    moment::Moment,
};

#[derive(Message)]
struct StoredAttendance {
    #[prost(message, optional, tag = 1)]
    status: Option<SessionStatus>,
    #[prost(int64, optional, tag = 2)]
    cut_off_at: Option<i64>,
}

#[derive(Message)]
struct StoredStalls {
    #[prost(message, optional, tag = 1)]
    current: Option<StoredStall>,
    #[prost(btree_map = "int32, int64", tag = 2)]
    told: BTreeMap<i32, i64>,
}

#[derive(Message)]
struct StoredStall {
    #[prost(int32, tag = 1)]
    cause: i32,
    #[prost(string, tag = 2)]
    detail: String,
    #[prost(int64, tag = 3)]
    since: i64,
    #[prost(int64, optional, tag = 4)]
    due: Option<i64>,
    #[prost(string, tag = 5)]
    notice: String,
}

/// Without `review_at`, which has a column of its own.
pub(super) fn encode_attendance(attendance: &Attendance) -> Vec<u8> {
    let cut_off_at = attendance.cut_off_at.map(|at| at.0);
    StoredAttendance { status: attendance.status.clone(), cut_off_at }.encode_to_vec()
}

pub(super) fn decode_attendance(review_at: i64, bytes: &[u8]) -> Result<Attendance> {
    let stored = StoredAttendance::decode(bytes).map_err(|_| unreadable())?;
    Ok(Attendance {
        status: stored.status,
        cut_off_at: stored.cut_off_at.map(Moment),
        review_at: (review_at > 0).then_some(Moment(review_at)),
    })
}

/// Empty for a handoff that has never stalled.
pub(super) fn encode(record: &Record) -> Vec<u8> {
    let Some(stalls) = &record.stalls else { return Vec::new() };
    let current = stalls.current.as_ref().map(|stall| StoredStall {
        cause: stall.cause.into(),
        detail: stall.detail.clone(),
        since: stall.since.0,
        due: stall.due.map(|at| at.0),
        notice: stall.notice.as_deref().unwrap_or_default().to_owned(),
    });
    let told = stalls.told.iter().map(|(&cause, at)| (cause.into(), at.0)).collect();
    StoredStalls { current, told }.encode_to_vec()
}

pub(super) fn decode(bytes: &[u8]) -> Result<Option<Box<Stalls>>> {
    if bytes.is_empty() {
        return Ok(None);
    }
    let stored = StoredStalls::decode(bytes).map_err(|_| unreadable())?;
    let cause = |number: i32| number.try_into().map_err(|_| unreadable());
    let current = stored.current.map(|stall| -> Result<_> {
        Ok(Stall {
            cause: cause(stall.cause)?,
            detail: stall.detail,
            since: Moment(stall.since),
            due: stall.due.map(Moment),
            notice: HandoffId::parse_optional("", &stall.notice).map_err(|_| unreadable())?,
        })
    });
    let told = stored.told.into_iter().map(|(number, at)| Ok((cause(number)?, Moment(at))));
    Ok(Some(Box::new(Stalls { current: current.transpose()?, told: told.collect::<Result<_>>()? })))
}
