//! What the clients of a fault run saw, and the promises that it must keep.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    hash::{DefaultHasher, Hash, Hasher},
    sync::Mutex,
};

/// A handoff, as its sender and its number in that sender's order.
pub(super) type Id = (usize, usize);

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Event {
    Sent {
        id: Id,
        to: usize,
        digest: u64,
    },
    Receipt {
        id: Id,
        accepted_at: i128,
    },
    /// A `Subscribe` is about to be called. It is known by this event's place in the history.
    Called {
        name: usize,
    },
    Delivered {
        call: usize,
        id: Id,
        digest: u64,
        accepted_at: i128,
    },
    /// A pool member or a poller has got a handoff, and will finish it or give it back.
    Took {
        name: usize,
        id: Id,
        digest: u64,
    },
    GaveBack {
        id: Id,
    },
    Acked {
        id: Id,
    },
    Rejected {
        id: Id,
    },
    /// The sender has a notice about `id` that it had not seen before.
    Noticed {
        id: Id,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Broken {
    Lost,
    Corrupted,
    OutOfOrder,
    TwoHandoffs,
    RepeatedAfterAck,
    WrongName,
    NeverSent,
    TakenTwice,
    NotOneNotice,
}

/// Events in an order that agrees with real time.
#[derive(Default)]
pub(super) struct History(pub(super) Mutex<Vec<Event>>);

impl History {
    /// Returns the event's place.
    pub(super) fn record(&self, event: Event) -> usize {
        let mut events = self.0.lock().unwrap();
        events.push(event);
        events.len() - 1
    }
}

pub(super) fn digest(document: &str, attached: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    (document, attached).hash(&mut hasher);
    hasher.finish()
}

pub(super) fn check(events: &[Event]) -> BTreeSet<(Broken, Id)> {
    let mut broken = BTreeSet::new();
    let (mut sent, mut accepted, mut acked) = (HashMap::new(), HashMap::new(), HashMap::new());
    let (mut receipts, mut delivered) = (Vec::new(), HashSet::new());
    // For each handoff, its rejections less its notices.
    let (mut taken, mut unnoticed) = (HashSet::new(), HashMap::<Id, i32>::new());
    // For each sender and recipient: the handoff before each one, and each call's latest.
    let (mut previous, mut last_sent, mut last_in_call) =
        (HashMap::new(), HashMap::new(), HashMap::new());

    for (place, event) in events.iter().enumerate() {
        let mut require =
            |holds: bool, promise, id| broken.extend((!holds).then_some((promise, id)));
        match *event {
            Event::Sent { id, to, digest } => {
                sent.insert(id, (to, digest));
                previous.extend(last_sent.insert((id.0, to), id).map(|before| (id, before)));
            }
            Event::Receipt { id, accepted_at } => {
                receipts.push(id);
                require(
                    *accepted.entry(id).or_insert(accepted_at) == accepted_at,
                    Broken::TwoHandoffs,
                    id,
                );
            }
            Event::Called { .. } => {}
            Event::Took { name, id, digest } => {
                require(sent.contains_key(&id), Broken::NeverSent, id);
                if let Some(&(to, sent_digest)) = sent.get(&id) {
                    require(name == to, Broken::WrongName, id);
                    require(digest == sent_digest, Broken::Corrupted, id);
                }
                require(taken.insert(id), Broken::TakenTwice, id);
                delivered.insert(id);
            }
            Event::GaveBack { id } => drop(taken.remove(&id)),
            Event::Rejected { id } => *unnoticed.entry(id).or_default() += 1,
            Event::Noticed { id } => *unnoticed.entry(id).or_default() -= 1,
            Event::Acked { id } => drop(acked.entry(id).or_insert(place)),
            Event::Delivered { call, id, digest, accepted_at } => {
                let Some(&(to, sent_digest)) = sent.get(&id) else {
                    require(false, Broken::NeverSent, id);
                    continue;
                };
                require(events[call] == Event::Called { name: to }, Broken::WrongName, id);
                require(digest == sent_digest, Broken::Corrupted, id);
                require(
                    *accepted.entry(id).or_insert(accepted_at) == accepted_at,
                    Broken::TwoHandoffs,
                    id,
                );
                require(acked.get(&id).is_none_or(|&ack| ack > call), Broken::RepeatedAfterAck, id);
                let before_in_call = last_in_call.insert((call, id.0), id.1);
                require(before_in_call != Some(id.1), Broken::TwoHandoffs, id);
                require(before_in_call <= Some(id.1), Broken::OutOfOrder, id);
                // A call may pass over a handoff only if some earlier call has had it.
                require(
                    previous.get(&id).is_none_or(|before| delivered.contains(before)),
                    Broken::OutOfOrder,
                    id,
                );
                delivered.insert(id);
            }
        }
    }
    broken.extend(
        receipts.into_iter().filter(|id| !delivered.contains(id)).map(|id| (Broken::Lost, id)),
    );
    let miscounted = unnoticed.into_iter().filter(|&(_, count)| count != 0);
    broken.extend(miscounted.map(|(id, _)| (Broken::NotOneNotice, id)));
    broken
}

#[test]
fn the_checker_finds_each_kind_of_fault() {
    let (first, second) = ((0, 0), (0, 1));
    let delivered =
        |call, id: Id| Event::Delivered { call, id, digest: id.1 as u64, accepted_at: 5 };
    let sound = vec![
        Event::Called { name: 0 },
        Event::Called { name: 1 },
        Event::Sent { id: first, to: 0, digest: 0 },
        Event::Sent { id: second, to: 0, digest: 1 },
        Event::Receipt { id: first, accepted_at: 5 },
        Event::Receipt { id: second, accepted_at: 5 },
        delivered(0, first),
        delivered(0, second),
        Event::Acked { id: first },
        Event::Called { name: 0 },
    ];
    let verdict = |change: &dyn Fn(&mut Vec<Event>)| {
        let mut events = sound.clone();
        change(&mut events);
        check(&events).into_iter().map(|(promise, _)| promise).collect::<BTreeSet<_>>()
    };
    assert_eq!(verdict(&|events| events.push(delivered(9, second))), [].into());

    assert_eq!(
        verdict(&|events| events.retain(|event| *event != delivered(0, second))),
        [Broken::Lost].into()
    );
    assert_eq!(verdict(&|events| events.swap(6, 7)), [Broken::OutOfOrder].into());
    assert_eq!(verdict(&|events| events[7] = delivered(1, second)), [Broken::WrongName].into());
    assert_eq!(
        verdict(&|events| events.push(delivered(9, first))),
        [Broken::RepeatedAfterAck].into()
    );
    assert_eq!(verdict(&|events| events.push(delivered(0, second))), [Broken::TwoHandoffs].into());
    assert_eq!(
        verdict(&|events| events.push(Event::Receipt { id: first, accepted_at: 6 })),
        [Broken::TwoHandoffs].into()
    );
    assert_eq!(verdict(&|events| events.push(delivered(0, (7, 7)))), [Broken::NeverSent].into());
    let damaged = Event::Delivered { call: 0, id: second, digest: 9, accepted_at: 5 };
    assert_eq!(verdict(&|events| events[7] = damaged.clone()), [Broken::Corrupted].into());

    let took = |digest| Event::Took { name: 0, id: second, digest };
    let (rejected, noticed) = (Event::Rejected { id: second }, Event::Noticed { id: second });
    for (more, expected) in [
        (
            vec![
                took(1),
                Event::GaveBack { id: second },
                took(1),
                rejected.clone(),
                noticed.clone(),
            ],
            None,
        ),
        (vec![took(1), took(1)], Some(Broken::TakenTwice)),
        (vec![took(9)], Some(Broken::Corrupted)),
        (vec![rejected.clone()], Some(Broken::NotOneNotice)),
        (vec![rejected, noticed.clone(), noticed], Some(Broken::NotOneNotice)),
    ] {
        assert_eq!(verdict(&|events| events.extend(more.clone())), expected.into_iter().collect());
    }
}
