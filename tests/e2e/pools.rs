//! `xfer listen --shared`: a work queue of real listeners, each in its own worktree.

use std::{collections::BTreeMap, fs};

use xfer_proto::{limits, v1::*};
use xfer_tests::{Process, Repo, Run, Stack, Store, api::*, assert_has, until};

/// Logs `EVENT JOB DIRECTORY`. It runs for as long as its worktree has a file named `hold`.
const HANDLER: &str = r#"cd "${XFER_EDIT_DIR:?}"
    note() { echo "$1 $XFER_ID $PWD" >> "$XFER_HOME/jobs"; }
    trap 'note stopped; exit 1' TERM
    note started; while [ -e hold ]; do sleep 0.05; done; note finished"#;

struct Member {
    listener: Process,
    worktree: Repo,
}

impl Member {
    fn join(stack: &Stack, app: &Repo, name: &str) -> Self {
        let worktree = app.worktree(stack.path(name), name);
        fs::write(worktree.0.join("hold"), "").unwrap();
        let listen = ["listen", "--as", "fixer", "--shared", "--exec", HANDLER];
        let listener = stack.xfer_in(&worktree.0, &listen).start();
        listener.stderr_with("listening");
        Self { listener, worktree }
    }

    fn let_go(&self) {
        fs::remove_file(self.worktree.0.join("hold")).unwrap();
    }
}

/// What happened to each job, in order, as `EVENT WORKTREE`.
fn events(stack: &Stack) -> BTreeMap<String, Vec<String>> {
    let (log, mut events) =
        (fs::read_to_string(stack.path("jobs")).unwrap_or_default(), BTreeMap::new());
    for line in log.lines() {
        let [event, job, dir] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else { continue };
        let worktree = dir.rsplit('/').next().unwrap();
        events.entry(job.to_owned()).or_insert_with(Vec::new).push(format!("{event} {worktree}"));
    }
    events
}

fn send_jobs(stack: &Stack, app: &Repo, count: usize) {
    for job in 0..count {
        stack
            .xfer_in(&app.0, &["send", "fixer", "-m", "Fix it", "--id", &format!("j{job}")])
            .run()
            .ok();
    }
}

async fn done(stack: &Stack) -> usize {
    let all = stack.api().history(ListHandoffsRequest::default()).await;
    all.iter().filter(|status| status.outcome() == Outcome::Done).count()
}

async fn a_member_that_stops_gives_its_job_to_another_at_once(store: Store) {
    let stack = Stack::on(store, &[]).await;
    let app = stack.repo("app");
    let mut first = Member::join(&stack, &app, "first");
    send_jobs(&stack, &app, 1);
    until("the job runs", async || events(&stack).len() == 1).await;
    let second = Member::join(&stack, &app, "second");
    second.let_go();
    assert_has(&stack.xfer(&["agents"]).run().ok(), "pool of 2");
    first.listener.terminate().ok();
    until("the job is done", async || done(&stack).await == 1).await;
    assert_eq!(
        events(&stack)["j0"],
        ["started first", "stopped first", "started second", "finished second"]
    );
}

on_both_stores!(a_member_that_stops_gives_its_job_to_another_at_once);

#[tokio::test]
async fn a_member_keeps_its_job_when_its_checkouts_change() {
    let stack = Stack::start().await;
    let (api, app) = (stack.api(), stack.repo("app"));
    let member = Member::join(&stack, &app, "only");
    api.send_all([task("j0", "fixer"), task("j1", "fixer")]).await;
    until("the job runs", async || events(&stack).len() == 1).await;
    member.worktree.git(&["switch", "-c", "topic"]);
    let branch =
        async || api.agent("fixer").await.unwrap().agent.unwrap().workspace.unwrap().branch;
    until("the branch is declared", async || branch().await == "topic").await;
    member.let_go();
    until("both are done", async || done(&stack).await == 2).await;
    assert_eq!(events(&stack)["j0"], ["started only", "finished only"]);
}

#[tokio::test]
#[ignore = "waits two minutes for the lease of a killed member to end"]
async fn thirty_jobs_outlast_a_kill_a_stop_and_a_restart() {
    let mut stack = Stack::start().await;
    let app = stack.repo("app");
    let [mut killed, mut stopped, steady] =
        ["killed", "stopped", "steady"].map(|name| Member::join(&stack, &app, name));
    send_jobs(&stack, &app, 30);
    until("each has a job", async || events(&stack).len() == 3).await;

    stack.receiver.restart();
    let api = stack.api();
    until("all are back", async || api.agent("fixer").await.unwrap().pool_size == 3).await;
    assert!(events(&stack).values().all(|events| events.len() == 1), "{:?}", events(&stack));

    killed.listener.kill();
    let lease_ends = tokio::time::Instant::now() + limits::RESUME_WITHIN;
    stopped.listener.terminate().ok();
    steady.let_go();
    until("all but the killed member's are done", async || done(&stack).await == 29).await;
    tokio::time::sleep_until(lease_ends).await;
    until("all are done", async || done(&stack).await == 30).await;

    let mut runs = BTreeMap::new();
    for events in events(&stack).into_values() {
        *runs.entry(events.join(", ")).or_insert(0) += 1;
    }
    let expected = [
        ("started killed, stopped killed, started steady, finished steady", 1),
        ("started steady, finished steady", 28),
        ("started stopped, stopped stopped, started steady, finished steady", 1),
    ];
    assert_eq!(runs, expected.map(|(events, count)| (events.to_owned(), count)).into());
}
