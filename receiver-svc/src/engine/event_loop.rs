//! The engine's thread: takes messages, and runs the worker and the periodic jobs in turn.

use std::{sync::mpsc, time::Duration};

use super::{call::Message, maintenance::Schedule, worker::Worker};
use crate::{clock::Clock, mailbox::StoreError};

pub(super) fn run(mut worker: Worker, clock: &dyn Clock, messages: &mpsc::Receiver<Message>) {
    let (mut schedule, mut is_stopping) = (Schedule::default(), false);
    while !is_stopping || !worker.calls.is_empty() {
        let wait = if worker.has_work() { Duration::ZERO } else { schedule.time_left(clock) };
        let first = messages.recv_timeout(wait);
        is_stopping |= matches!(first, Err(mpsc::RecvTimeoutError::Disconnected));
        for message in first.into_iter().chain(messages.try_iter()) {
            is_stopping |= matches!(message, Message::Stop);
            take(&mut worker, message);
        }
        schedule.run_due(&mut worker, clock);
        if worker.has_work() {
            worker.serve();
        }
    }
    drop(worker.writer.sign_off());
}

fn take(worker: &mut Worker, message: Message) {
    let Worker { streams, calls, dirty, postponed, .. } = worker;
    match message {
        Message::Call(call) => calls.push_back(call),
        Message::Opened(number, stream) => streams.open(number, stream),
        Message::Subscribed(number) => dirty.extend(streams.mark_subscribed(number)),
        Message::Closed(number) => dirty.extend(streams.close(number, StoreError::closed().into())),
        Message::Dirty(name) => dirty.extend(streams.has(name).then_some(name)),
        Message::QueuesDrained => dirty.extend(postponed.drain()),
        Message::Stop => {}
    }
}
