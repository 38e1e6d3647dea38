use super::*;

fn task(sender: &str, recipient: &str) -> HandoffStatus {
    let (sender, recipient) = (sender.into(), recipient.into());
    let handoff = Some(Handoff { id: "t1".into(), sender, recipient, ..Handoff::default() });
    HandoffStatus { handoff, outcome: Outcome::Working.into(), ..HandoffStatus::default() }
}

/// A turn of `bob` that ends with `end`, after which a check finds `open`.
fn turn(stalls: &mut Stalls, end: Event, open: &[HandoffStatus], now: Instant) {
    stalls.on(&Kind::Woken.into(), false, true, now);
    stalls.on(&end, true, false, now);
    let check = stalls.begin_check(Some(1), now).unwrap();
    stalls.checked(check, OpenTasks::of("bob", open.to_vec()));
}

fn failure() -> Event {
    Event { failure: Some("rate_limit".into()), ..Kind::Halt.into() }
}

#[test]
fn only_a_stop_with_nothing_to_wait_for_brings_a_reminder_and_only_one() {
    let (owed, now) = ([task("lead", "bob")], Instant::now());
    let in_background = Event { has_background_work: true, ..Kind::Stop.into() };
    let mut stalls = Stalls::default();
    for (end, open, is_reminded, cause) in [
        (
            Kind::Stop.into(),
            &[owed[0].clone(), task("bob", "lead")][..],
            false,
            StallCause::Unspecified,
        ),
        (Kind::Halt.into(), &owed, false, StallCause::Stopped),
        (in_background, &owed, false, StallCause::Unspecified),
        (Kind::Stop.into(), &owed, true, StallCause::Stopped),
        (Kind::Stop.into(), &owed, false, StallCause::Stopped),
    ] {
        turn(&mut stalls, end, open, now);
        assert_eq!((stalls.take_nudge(now).is_some(), stalls.stall(false).0), (is_reminded, cause));
    }
}

#[test]
fn a_lead_that_leaves_a_workers_question_unanswered_is_reminded_and_then_stalled() {
    let (mut stalls, now, mut question) = (Stalls::default(), Instant::now(), task("ann", "bob"));
    let asked = question.handoff.as_mut().unwrap();
    (asked.id, asked.reply_to) = ("q1".into(), "t1".into());
    let open = [task("bob", "ann"), question];
    for is_reminded in [true, false] {
        turn(&mut stalls, Kind::Stop.into(), &open, now);
        assert_eq!(stalls.take_nudge(now).is_some(), is_reminded);
    }
    assert_eq!(stalls.stall(false).0, StallCause::Stopped);
}

#[test]
fn a_model_that_keeps_failing_is_tried_at_growing_intervals() {
    let (mut stalls, now) = (Stalls::default(), Instant::now());
    let mut pause = |end| {
        turn(&mut stalls, end, &[task("lead", "bob")], now);
        stalls.next_retry().map_or(0, |at| (at - now).as_secs())
    };
    assert_eq!([(); 8].map(|()| pause(failure())), [40, 80, 160, 320, 640, 1280, 1800, 1800]);
    assert_eq!([pause(Kind::Stop.into()), pause(failure())], [0, 40]);
}

#[test]
fn a_usage_limit_is_waited_out() {
    let (mut stalls, now) = (Stalls::default(), Instant::now());
    turn(&mut stalls, failure(), &[task("lead", "bob")], now);
    let end = now + Duration::from_secs(7200);
    stalls.limit_ends(end, "noon");
    assert!(stalls.take_nudge(end).is_none() && stalls.is_at_limit());
    assert!(stalls.take_nudge(end + AFTER_LIMIT).is_some() && !stalls.is_at_limit());
}

#[test]
fn a_session_without_tasks_asks_again_only_once_mail_has_come() {
    let (mut stalls, now) = (Stalls::default(), Instant::now());
    turn(&mut stalls, Kind::Stop.into(), &[task("bob", "carol")], now);
    stalls.on(&Kind::Stop.into(), true, false, now);
    assert_eq!((stalls.begin_check(Some(1), now), stalls.next_check()), (None, None));
    assert!(stalls.begin_check(Some(2), now).is_some());
}
