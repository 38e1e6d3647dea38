use super::*;

const NOTHING: [HandoffId; 0] = [];

fn id(text: &str) -> HandoffId {
    text.parse().unwrap()
}

/// A session, with a clock that each event moves by a second.
struct Session {
    rules: Rules,
    now: Instant,
}

impl Session {
    fn new(max_wakes: u32) -> Self {
        Self { rules: Rules::new(false, max_wakes), now: Instant::now() }
    }

    fn on(&mut self, kind: Kind, turn: Option<&str>, is_proof: bool) -> Step {
        self.now += Duration::from_secs(1);
        self.rules.on(&Event { turn: turn.map(Into::into), is_proof, ..kind.into() }, &[], self.now)
    }

    /// As a runtime that numbers its turns reports it.
    fn numbered(&mut self, kind: Kind, turn: &str) -> Step {
        self.on(kind, Some(turn), matches!(kind, Kind::AfterTools | Kind::Stop))
    }

    /// As one that does not reports it.
    fn unnumbered(&mut self, kind: Kind) -> Step {
        self.on(kind, None, kind == Kind::ModelAnswered)
    }

    fn show(&mut self, handoff: &str, kind: Kind) {
        self.rules.shown(&[id(handoff)], kind, self.now);
    }
}

#[test]
fn mail_is_acked_by_a_later_event_of_its_turn() {
    let mut session = Session::new(50);
    assert!(!session.on(Kind::Start, None, false).shows_mail);
    assert!(session.numbered(Kind::Prompt, "1").shows_mail);
    session.show("a", Kind::Prompt);
    // A prompt that joins a running turn comes before the model is called.
    assert_eq!(session.numbered(Kind::Woken, "1"), Step { shows_mail: true, ..Step::default() });
    assert_eq!(session.numbered(Kind::AfterTools, "1").ack, [id("a")]);
    assert_eq!(session.numbered(Kind::Stop, "1").ack, NOTHING);
}

#[test]
fn mail_without_proof_comes_again() {
    for (kind, turn) in [
        (Kind::Prompt, "2"),
        (Kind::Stop, "2"),
        (Kind::Start, "1"),
        (Kind::Halt, "1"),
        (Kind::Pause, "1"),
    ] {
        let mut session = Session::new(50);
        session.numbered(Kind::Prompt, "1");
        session.show("a", Kind::Prompt);
        let step = session.numbered(kind, turn);
        assert_eq!((step.ack, step.release), (vec![], vec![id("a")]), "{kind:?}");
    }
}

#[test]
fn a_live_turn_keeps_its_mail_however_long_it_lasts() {
    let mut session = Session::new(50);
    session.numbered(Kind::Prompt, "1");
    session.show("a", Kind::Prompt);
    session.now += Duration::from_secs(86_400);
    assert_eq!(session.rules.quiet(session.now), Some(Duration::from_secs(86_400)));
    assert_eq!(session.on(Kind::Compacted, None, false), Step::default());
    assert_eq!(session.numbered(Kind::Stop, "1").ack, [id("a")]);
    assert_eq!(session.rules.quiet(session.now), None);
}

#[test]
fn the_end_of_a_tool_does_not_prove_its_own_result() {
    let mut session = Session::new(50);
    session.numbered(Kind::Prompt, "1");
    session.rules.shown_by_tool(vec![id("a")]);
    assert_eq!(session.numbered(Kind::AfterTools, "1").ack, NOTHING);
    assert_eq!(session.numbered(Kind::AfterTools, "1").ack, [id("a")]);
}

#[test]
fn using_a_handoff_proves_only_one_that_was_shown() {
    let mut session = Session::new(50);
    session.numbered(Kind::Prompt, "1");
    session.show("a", Kind::Prompt);
    assert_eq!(session.rules.used(id("b")), NOTHING);
    assert_eq!(session.rules.used(id("a")), [id("a")]);
    assert_eq!(session.numbered(Kind::Halt, "1").release, NOTHING);
}

#[test]
fn a_stop_after_a_failed_call_neither_acks_nor_offers_the_mail_again() {
    let mut session = Session::new(50);
    session.unnumbered(Kind::Prompt);
    session.show("a", Kind::Prompt);
    assert_eq!(session.unnumbered(Kind::Stop), Step { release: vec![id("a")], ..Step::default() });
}

#[test]
fn the_events_of_an_unmarked_subagent_show_and_prove_nothing() {
    let mut session = Session::new(50);
    session.unnumbered(Kind::Prompt);
    session.show("a", Kind::Prompt);
    session.unnumbered(Kind::SubagentStart);
    assert_eq!(session.unnumbered(Kind::ModelAnswered), Step::default());
    assert_eq!(session.unnumbered(Kind::AfterTools), Step::default());
    assert!(session.unnumbered(Kind::SubagentEnd).shows_mail);
    assert_eq!(session.unnumbered(Kind::ModelAnswered).ack, [id("a")]);

    // One that is interrupted has no end.
    session.unnumbered(Kind::SubagentStart);
    assert!(session.unnumbered(Kind::Prompt).shows_mail);
}

#[test]
fn each_arrival_wakes_once_and_one_wake_up_is_out_at_a_time() {
    let mut session = Session::new(50);
    assert!(session.rules.may_wake(1));
    session.rules.woke(1);
    assert!(!session.rules.may_wake(2));
    session.numbered(Kind::Woken, "1");
    assert!(!session.rules.may_wake(2));
    session.numbered(Kind::Halt, "1");
    assert!(!session.rules.may_wake(1));
    assert!(session.rules.may_wake(2));
    session.numbered(Kind::Pause, "1");
    assert!(!session.rules.may_wake(2));
}

#[test]
fn past_its_limit_of_wake_ups_a_session_waits_for_its_user() {
    let mut session = Session::new(2);
    session.rules.woke(1);
    session.numbered(Kind::Woken, "1");
    assert!(session.numbered(Kind::Stop, "1").shows_mail);
    // Going on at a stop counts too.
    session.show("a", Kind::Stop);
    assert_eq!(session.rules.activity(true), Activity::Busy);
    assert!(!session.numbered(Kind::Stop, "1").shows_mail);
    assert!(!session.rules.may_wake(2));
    assert_eq!(session.rules.activity(true), Activity::IdleUntilPrompted);

    session.numbered(Kind::Prompt, "2");
    session.numbered(Kind::Stop, "2");
    assert!(session.rules.may_wake(2));
    assert_eq!(session.rules.activity(true), Activity::Idle);
    assert_eq!(session.rules.activity(false), Activity::IdleUntilPrompted);
}

#[test]
fn a_run_is_a_one_shot_until_its_users_second_prompt() {
    let mut run = Session { rules: Rules::new(true, 50), now: Instant::now() };
    for (kind, turn) in [(Kind::Prompt, "1"), (Kind::Woken, "2"), (Kind::Stop, "2")] {
        run.numbered(kind, turn);
        assert!(run.rules.is_one_shot() && !run.rules.may_wake(1));
    }
    run.numbered(Kind::Prompt, "3");
    assert!(!run.rules.is_one_shot());
}
