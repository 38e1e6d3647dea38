use std::{convert::Infallible, sync::Arc};

use axum::body::Body;
use futures_util::{StreamExt, future::select_all, stream};
use tonic::Code;

use super::{
    Inbound, PREFIX_BYTES,
    limits::LARGE_MESSAGES,
    put_prefix,
    request_memory::{CallMemory, RequestMemory},
};
use crate::Person;

fn message(length: usize) -> Vec<u8> {
    let mut message = Vec::new();
    put_prefix(&mut message, length);
    message.resize(PREFIX_BYTES + length, length as u8);
    message
}

fn memory_of(shared: &Arc<RequestMemory>, person: &str) -> Arc<CallMemory> {
    CallMemory::new(shared, Person::Known(person.parse().unwrap()))
}

fn call(memory: Arc<CallMemory>, frames: Vec<Vec<u8>>, then_ends: bool) -> Inbound {
    let silence = stream::pending().take(usize::from(!then_ends));
    let frames = stream::iter(frames).chain(silence).map(Ok::<_, Infallible>);
    Inbound::start(Body::from_stream(frames), memory)
}

#[tokio::test]
async fn messages_arrive_whole_wherever_their_frames_are_cut() {
    let messages = [0, 1, 300, 70_000, 4, 9_000].map(message);
    for frame_bytes in [1, 3, 7, 4096, 1 << 20] {
        let frames = messages.concat().chunks(frame_bytes).map(<[u8]>::to_vec).collect();
        let (inbound, mut read) =
            (call(memory_of(&Arc::default(), "alice"), frames, true), Vec::new());
        while let Some(burst) = inbound.next().await.unwrap() {
            read.extend(burst.messages);
        }
        assert!(read == messages, "frames of {frame_bytes} bytes");
    }
}

#[tokio::test]
async fn a_request_that_is_cut_short_fails_after_those_before_it() {
    let inbound =
        call(memory_of(&Arc::default(), "alice"), vec![message(3), message(9)[..8].to_vec()], true);
    assert_eq!(inbound.next().await.unwrap().unwrap().messages, [message(3)]);
    assert_eq!(inbound.next().await.err().unwrap().code(), Code::Internal);
}

#[tokio::test]
async fn callers_that_stall_inside_a_request_give_way() {
    let (memory, length) = (Arc::default(), LARGE_MESSAGES / 3);
    let stall = || {
        let inbound =
            call(memory_of(&memory, "alice"), vec![message(length)[..100].to_vec()], false);
        tokio::spawn(async move { inbound.next().await.err() })
    };
    let stalled = [stall(), stall(), stall()];
    while !memory_of(&memory, "alice").is_wanted(length) {
        tokio::task::yield_now().await;
    }

    call(memory_of(&memory, "alice"), vec![message(100)], true).next().await.unwrap().unwrap();
    call(memory_of(&memory, "bob"), vec![message(3 << 20)], true).next().await.unwrap().unwrap();
    let any_gave_way = stalled.iter().any(|caller| caller.is_finished());
    assert!(!any_gave_way, "a small request, or another person's, had to wait");
    call(memory_of(&memory, "alice"), vec![message(length)], true).next().await.unwrap().unwrap();
    assert_eq!(select_all(stalled).await.0.unwrap().unwrap().code(), Code::ResourceExhausted);
}
