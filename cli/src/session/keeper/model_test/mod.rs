//! Runs three keepers through random events, mail, outages, slow answers and restarts, and checks:
//!
//! 1. Nothing is acked unseen.
//! 2. No two live sessions share a name.
//! 3. Nobody acts under a name that is not theirs.
//! 4. An idle, wakeable session with mail is woken in the end.
//! 5. Held mail is told of to the person in the end, and never to the model.
//! 6. A session is reminded of a task at most once.
//! 7. In the end the hub knows of each stall, and of none that is not so.
//!
//! `XFER_TEST_SEEDS` sets the number of runs.

mod hub;
mod session;

use std::{
    collections::HashSet,
    env,
    time::{Duration, Instant},
};

use xfer_proto::v1::StallCause;

use self::{
    hub::NAMES,
    session::{Session, World},
};
use super::{mailbox::Report, state::Input};
use crate::runtimes::Kind;

#[test]
fn whatever_happens_mail_is_seen_and_names_are_kept_apart() {
    let seeds = env::var("XFER_TEST_SEEDS").map_or(60, |seeds| seeds.parse().unwrap());
    let (mut acks, mut wake_ups, mut restarts) = (0, 0, 0);
    let (mut reminders, mut causes) = (0, HashSet::new());
    for seed in 0..seeds {
        // A failing test shows its output, which ends with the seed.
        println!("seed {seed}");
        let (world, sessions) = run(seed, &mut causes);
        reminders += sessions.iter().map(|session| u64::from(session.reminders)).sum::<u64>();
        acks += world.hub.mail.iter().filter(|mail| mail.is_acked).count() as u64;
        wake_ups += sessions.iter().map(|session| u64::from(session.wake_ups)).sum::<u64>();
        restarts += u64::from(world.keepers) - 3;
    }
    assert!(acks > 10 * seeds && wake_ups > seeds && restarts > seeds, "the runs do too little");
    assert!(reminders > seeds && causes.len() >= 4, "the runs stall too little: {causes:?}");
}

fn run(seed: u64, causes: &mut HashSet<StallCause>) -> (World, [Session; 3]) {
    let rng = fastrand::Rng::with_seed(seed);
    let mut owned =
        World { hub: Default::default(), rng, now: Instant::now(), has_faults: true, keepers: 0 };
    let world = &mut owned;
    let mut sessions = [(); 3].map(|()| {
        let mut session = Session::default();
        (session.has_scripts, session.is_remote) = (world.rng.bool(), world.rng.bool());
        session.begin_turn(Kind::Prompt, world);
        session
    });
    for _ in 0..3000 {
        disturb(&mut sessions, world);
        advance(&mut sessions, world);
    }

    (world.has_faults, world.hub.is_down) = (false, false);
    (0..4000).for_each(|_| advance(&mut sessions, world));
    causes.extend(sessions.iter().filter_map(|session| check_stall(session, world)));
    let can_work = |it: &&Session| it.is_wakeable() && !it.is_blocked && !it.is_failing;
    for session in sessions.iter().filter(can_work) {
        let name = world.hub.name_held_by(session.number).expect("a live keeper gets a name");
        // Mail wakes once, so that a model which keeps failing is not called in a loop.
        let mut owed = world.hub.mail.iter().skip(session.woken_in_vain);
        let left = owed.find(|mail| mail.to == name && !mail.is_acked).map(|mail| mail.id);
        assert_eq!(left, None, "{name} was not woken");
    }
    for session in &mut sessions {
        (session.is_blocked, session.is_failing) = (false, false);
        session.begin_turn(Kind::Prompt, world);
    }
    (0..2000).for_each(|_| advance(&mut sessions, world));
    for session in &sessions {
        let name = world.hub.name_held_by(session.number).expect("a live keeper gets a name");
        assert_eq!(session.knows_of_held, world.hub.held.contains_key(&name), "at {name}");
    }
    (owned, sessions)
}

/// Returns the stall of a session that has come to rest.
fn check_stall(session: &Session, world: &World) -> Option<StallCause> {
    let name = world.hub.name_held_by(session.number)?;
    let declared = *world.hub.stalls.get(&session.number)?;
    let is_busy = !session.jobs.is_empty() || !session.reports.is_empty() || session.is_woken;
    let owes = world.hub.given(name).next().is_some() && !world.hub.asking.contains(&name);
    let expected = match session.last_end.as_ref() {
        _ if session.is_blocked => StallCause::Blocked,
        _ if session.is_in_turn || is_busy => return None,
        None => return None,
        Some(end) if end.failure.is_some() => StallCause::Error,
        Some(_) if owes => StallCause::Stopped,
        Some(_) => StallCause::Unspecified,
    };
    assert_eq!(declared, expected, "at {name}");
    Some(declared)
}

/// What people, senders and faults do.
fn disturb(sessions: &mut [Session], world: &mut World) {
    let name = NAMES[world.rng.usize(..NAMES.len())].parse().unwrap();
    let session = &mut sessions[world.rng.usize(..sessions.len())];
    let is_idle = !session.is_in_turn && session.hook.is_none();
    match world.rng.u32(..1000) {
        0..20 if !world.hub.is_down => world.hub.send(name),
        20..30 if is_idle => session.begin_turn(Kind::Prompt, world),
        30..33 => session.kill_keeper(world),
        33..35 => session.feed(Input::Rename((), name), world),
        35..37 => session.feed(Input::Resumed(name), world),
        37..39 => world.now += Duration::from_secs(world.rng.u64(..60)),
        39..55 => world.hub.is_down = false,
        55..58 => {
            // A keeper learns at once that its connection has closed.
            sessions.iter_mut().for_each(|session| session.report(usize::MAX, world));
            let holders = std::mem::take(&mut world.hub.holders);
            world.hub.is_down = true;
            for session in sessions.iter_mut() {
                if holders.values().any(|holder| *holder == session.number) {
                    session.feed(Input::Hub(Report::Connected(false)), world);
                }
            }
        }
        58..62 => *world.hub.held.entry(name).or_default() += 1,
        62..65 if !world.hub.is_down => {
            let accepted = world.hub.held.remove(&name).unwrap_or_default();
            (0..accepted).for_each(|_| world.hub.send(name));
        }
        65..68 => session.is_failing = world.rng.u8(..4) == 0,
        // A session sends a task only during a turn, but anyone may cancel it at any time.
        68..74 if session.is_in_turn => {
            world.hub.asking.extend(world.hub.name_held_by(session.number));
        }
        74..80 => drop(world.hub.asking.remove(&name)),
        _ => {}
    }
}

/// Moves the clock, and one session's runtime or worker.
fn advance(sessions: &mut [Session], world: &mut World) {
    world.now += Duration::from_millis(world.rng.u64(..60));
    for session in sessions.iter_mut() {
        let deadline = session.keeper.as_ref().and_then(|keeper| keeper.next_deadline());
        if deadline.is_some_and(|deadline| deadline <= world.now) {
            session.feed(Input::Tick, world);
        }
    }
    let session = &mut sessions[world.rng.usize(..sessions.len())];
    if world.rng.u8(..8) == 0 {
        session.act(world)
    } else {
        session.work(world)
    }

    // Not once the faults are over, since any input could make up for a missing deadline.
    if world.fault(20) {
        let mut names = HashSet::new();
        for session in sessions {
            session.vouched = None;
            session.feed(Input::Identify(()), world);
            assert!(session.vouched.is_none_or(|name| names.insert(name)), "two share a name");
        }
    }
}
