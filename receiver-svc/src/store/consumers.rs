//! How a mailbox's consumers and leases are encoded in its row. This is part of the store's format.

use prost::Message;
use xfer_proto::v1::LostLease;

use super::put_off::{StoredPutOff, StoredTrouble};
use crate::{
    mailbox::{Consumer, InstanceId, Mailbox, ReplicaId, StreamId, Until},
    moment::Moment,
};

#[derive(Message)]
struct Stored {
    #[prost(message, repeated, tag = 1)]
    consumers: Vec<StoredConsumer>,
    #[prost(message, repeated, tag = 2)]
    evicted: Vec<StoredEviction>,
    #[prost(message, repeated, tag = 30)]
    put_off: Vec<StoredPutOff>,
}

#[derive(Message)]
struct StoredConsumer {
    #[prost(sfixed64, tag = 1)]
    instance: i64,
    #[prost(int32, tag = 2)]
    role: i32,
    #[prost(message, optional, tag = 3)]
    stream: Option<StoredStream>,
    /// Set without a stream.
    #[prost(int64, tag = 4)]
    until: i64,
    #[prost(int32, tag = 5)]
    activity: i32,
    #[prost(sint64, repeated, tag = 6)]
    leases: Vec<i64>,
    #[prost(message, repeated, tag = 7)]
    lost: Vec<LostLease>,
    #[prost(message, optional, tag = 30)]
    trouble: Option<StoredTrouble>,
    #[prost(string, repeated, tag = 31)]
    asked_in: Vec<String>,
    #[prost(string, optional, tag = 20)]
    member: Option<String>,
}

#[derive(Message)]
struct StoredEviction {
    #[prost(message, optional, tag = 1)]
    stream: Option<StoredStream>,
    #[prost(int32, tag = 2)]
    cause: i32,
}

#[derive(Message)]
struct StoredStream {
    #[prost(sfixed64, tag = 1)]
    replica: i64,
    #[prost(int64, tag = 2)]
    number: i64,
}

impl From<StreamId> for StoredStream {
    fn from(stream: StreamId) -> Self {
        Self { replica: stream.replica.0, number: stream.number }
    }
}

impl From<StoredStream> for StreamId {
    fn from(stream: StoredStream) -> Self {
        Self { replica: ReplicaId(stream.replica), number: stream.number }
    }
}

pub(super) fn encode(mailbox: &Mailbox) -> Vec<u8> {
    let consumers = mailbox.consumers.iter().map(|consumer| StoredConsumer {
        instance: consumer.instance.0,
        role: consumer.role.into(),
        stream: consumer.stream().map(Into::into),
        until: if let Until::Time(at) = consumer.until { at.0 } else { 0 },
        activity: consumer.activity.into(),
        member: consumer.member.as_deref().map(str::to_owned),
        leases: consumer.leases.clone(),
        lost: consumer.lost.clone(),
        trouble: consumer.trouble.as_ref().map(Into::into),
        asked_in: consumer.asked_in.iter().map(ToString::to_string).collect(),
    });
    let evicted = mailbox.evicted.iter().map(|&(stream, cause)| StoredEviction {
        stream: Some(stream.into()),
        cause: cause.into(),
    });
    let put_off = mailbox.put_off.iter().map(Into::into).collect();
    Stored { consumers: consumers.collect(), evicted: evicted.collect(), put_off }.encode_to_vec()
}

/// None if `bytes` are not what [`encode`] wrote.
pub(super) fn decode(bytes: &[u8], mailbox: &mut Mailbox) -> Option<()> {
    let Stored { consumers, evicted, put_off } = Stored::decode(bytes).ok()?;
    mailbox.put_off = put_off.into_iter().map(Into::into).collect();
    for stored in consumers {
        let time = Until::Time(Moment(stored.until));
        mailbox.consumers.push(Consumer {
            instance: InstanceId(stored.instance),
            role: stored.role.try_into().ok()?,
            until: stored.stream.map_or(time, |stream| Until::StreamEnds(stream.into())),
            activity: stored.activity.try_into().ok()?,
            member: stored.member.map(Into::into),
            leases: stored.leases,
            lost: stored.lost,
            trouble: stored.trouble.map(Into::into),
            asked_in: stored.asked_in.iter().map(|id| id.parse().ok()).collect::<Option<_>>()?,
        });
    }
    for stored in evicted {
        mailbox.evicted.push((stored.stream?.into(), stored.cause.try_into().ok()?));
    }
    Some(())
}
