//! What each release stored, and 0.2.0's own programs, beside today's.

use std::{
    fs,
    path::Path,
    process::{Command, Stdio},
};

use serde_json::{Value, json};
use xfer_proto::v1::*;
use xfer_tests::{
    Api, Postgres, Run, Service, Stack, Store, api::*, assert_has, owner_token, program, released,
    scratch, until,
};

on_both_stores!(a_store_of_each_released_format_opens_whole);

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures");

async fn fixture(format: u32, store: Store, home: &Path) -> String {
    let url = store.create(home).await;
    match url.strip_prefix("sqlite:") {
        Some(path) => {
            fs::write(path, fs::read(format!("{FIXTURES}/format-{format}.sqlite")).unwrap())
                .unwrap()
        }
        None => {
            let dump =
                fs::read_to_string(format!("{FIXTURES}/format-{format}.postgres.sql")).unwrap();
            Postgres::connect(&url).await.batch_execute(&dump).await.unwrap();
        }
    }
    url
}

fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

async fn a_store_of_each_released_format_opens_whole(store: Store) {
    for format in [1, 2] {
        let home = scratch();
        let url = fixture(format, store, home.path()).await;
        let stack = Stack::launch(home, url, &[], None);
        let api = stack.api();
        let (mut everything, mut outcomes) =
            (stack.xfer(&["agents", "--json"]).run().ok(), Vec::new());
        for status in api.history(Default::default()).await {
            outcomes.push(status.outcome().word());
            everything += &stack.xfer(&["show", "--json", &status.handoff.unwrap().id]).run().ok();
        }
        let mut everything = json_lines(&everything);
        for handoff in everything.iter_mut().filter_map(|line| line.get_mut("handoff")) {
            let handoff = handoff.as_object_mut().unwrap();
            let first = handoff.get("replyTo").unwrap_or(&handoff["id"]).clone();
            assert_eq!(handoff.remove("thread"), Some(first));
            assert_eq!(handoff.remove("person").unwrap(), "owner");
        }
        if format == 1 {
            everything
                .iter_mut()
                .for_each(|line| drop(line.as_object_mut().unwrap().remove("outcome")));
        } else {
            let saved = stack.xfer(&["show", "answer", "--attachments"]).run().ok();
            assert_eq!(fs::read_to_string(saved.trim_end()).unwrap(), "All passed\n");
        }
        let expected = fs::read_to_string(format!("{FIXTURES}/format-{format}.jsonl")).unwrap();
        assert_eq!(everything, json_lines(&expected));
        assert_eq!(
            outcomes.join(" "),
            "unspecified waiting waiting waiting failed unspecified failed done"
        );
        check_that_its_mail_goes_on(&api).await;
    }
}

async fn check_that_its_mail_goes_on(api: &Api) {
    let first = Handoff {
        sender: "lead".into(),
        document: "# Fix the login\n".into(),
        ..task_from(workspace("app"), "queued", "worker")
    };
    assert!(api.send(first).await.unwrap().duplicate);
    api.send(task("new", "worker")).await.unwrap();
    let mail = api.receive(poll("worker")).await.unwrap();
    assert_eq!(ids_of(&mail), ["delivered", "queued", "from-web", "new"]);
    assert_eq!(mail[1].edit_dir, "/home/worker/app");

    api.ack("worker", &ids_of(&mail)).await.unwrap();
    let open = api
        .history(ListHandoffsRequest {
            party: "lead".into(),
            only_open: true,
            ..Default::default()
        })
        .await;
    assert_eq!(
        open.into_iter().map(|task| task.handoff.unwrap().id).collect::<Vec<_>>(),
        ["queued", "delivered"]
    );
}

#[tokio::test]
async fn a_store_can_be_backed_up_before_it_is_migrated() {
    let home = scratch();
    let url = fixture(1, Store::Sqlite, home.path()).await;
    let backup = format!("{}.format-1", url.strip_prefix("sqlite:").unwrap());
    let _migrated = Stack::launch(home, url, &["--backup-before-migrating"], None);
    let version = rusqlite::Connection::open(&backup).unwrap().query_row(
        "SELECT version FROM format",
        [],
        |row| row.get(0),
    );
    assert_eq!(version, Ok(1));
    check_that_its_mail_goes_on(
        &Stack::launch(scratch(), format!("sqlite:{backup}"), &[], None).api(),
    )
    .await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL, and 0.2.0's programs in XFER_RELEASED_BIN_DIR; .ci/run has both"]
async fn a_rolling_upgrade_on_postgres_loses_nothing_and_the_old_replica_stops_writing() {
    let (home, url) = (scratch(), Postgres::shared_database().await);
    let start = |mut command: Command, socket| {
        command.args(["--store", &url, "--ops-listen", "127.0.0.1:0"]);
        Service::start(command, socket)
    };
    let old = start(released("receiver-svc", home.path()), "unix:old.sock");
    let token = owner_token(home.path());
    let api_of = |service: &Service| Api::new(&service.address, &service.address, &token);
    let old_api = api_of(&old);
    let mut bob = old_api.subscribe(subscription("bob")).await.unwrap();
    old_api.send_all([task("acked", "bob"), task("unacked", "bob")]).await;
    old_api.ack("bob", &[id_of(&bob.next().await)]).await.unwrap();

    // Mail flows into the old replica until the migration cuts it off.
    let mut transfer = old_api.open().await.unwrap();
    let sending = tokio::spawn(async move {
        for number in 0.. {
            transfer.push(task(&format!("t{number}"), "bob"));
            match transfer.answer().await {
                Ok(answer) => drop(outcome(answer).unwrap()),
                Err(_) => return number,
            }
        }
        unreachable!()
    });
    let new = tokio::task::block_in_place(|| {
        start(program("receiver-svc", home.path()), "unix:new.sock")
    });
    let (unanswered, api) = (sending.await.unwrap(), api_of(&new));
    until("the old replica is not ready", async || old.http_get("/readyz").contains("503")).await;
    let before = (api.history(Default::default()).await, api.agents().await);
    old_api.ack("bob", &["unacked"]).await.unwrap_err();
    old_api.cancel("unacked").await.unwrap_err();
    old_api.receive(poll("carol")).await.unwrap_err();
    assert_eq!((api.history(Default::default()).await, api.agents().await), before);

    assert!(api.send(task("acked", "bob")).await.unwrap().duplicate);
    api.send(task(&format!("t{unanswered}"), "bob")).await.unwrap();
    let mut bob = api.subscribe(subscription("bob")).await.unwrap();
    for id in ["unacked".to_owned()]
        .into_iter()
        .chain((0..=unanswered).map(|number| format!("t{number}")))
    {
        assert_eq!(id_of(&bob.next().await), id);
        api.ack("bob", &[id]).await.unwrap();
    }
    assert_has(
        &released("receiver-svc", home.path()).args(["--store", &url]).run().fails(1),
        "has format 3",
    );
}

/// Has 0.2.0 store mail for `mine` from three tokens, one of which is then revoked.
async fn shared_store_of_the_last_release(home: &Path, url: &str) {
    let mut receiver = released("receiver-svc", home);
    receiver.args(["--store", url]);
    let old = Service::start(receiver, "unix:old.sock");
    let api_with = |token: &str| Api::new(&old.address, &old.address, token.trim());
    let [bob, gone] = ["bob", "gone"].map(|who| {
        api_with(&released("xfer", home).args(["token", "add", who, "--names", who]).run().ok())
    });
    let owner = api_with(&owner_token(home));
    owner.register("mine").await;
    for (api, id, sender, recipient, reply_to) in [
        (&bob, "unasked", "bob", "mine", ""),
        (&gone, "orphan", "gone", "mine", ""),
        (&owner, "own", "ci", "mine", ""),
        (&owner, "asked", "mine", "bob", ""),
        (&bob, "answer", "bob", "mine", "asked"),
        (&owner, "thanks", "mine", "bob", "answer"),
        (&bob, "afterthought", "bob", "mine", "thanks"),
        (&bob, "job", "bob", "ci", ""),
        (&owner, "passed-on", "ci", "mine", "job"),
    ] {
        let (sender, reply_to) = (sender.into(), reply_to.into());
        api.send(Handoff { sender, reply_to, ..task(id, recipient) }).await.unwrap();
    }
    released("xfer", home).args(["token", "revoke", "gone"]).run().ok();
}

#[tokio::test]
#[ignore = "needs PostgreSQL, and 0.2.0's programs in XFER_RELEASED_BIN_DIR; .ci/run has both"]
async fn old_mail_from_other_people_is_held_even_for_a_session_of_the_last_release() {
    for store in [Store::Sqlite, Store::Postgres] {
        let home = scratch();
        let url = store.create(home.path()).await;
        shared_store_of_the_last_release(home.path(), &url).await;
        let stack = Stack::launch(home, url, &[], None);
        let (api, runtime) = (stack.api(), Command::new("cat").stdin(Stdio::piped()).start());
        let hook = |event| {
            let mut hook = released("xfer", stack.home());
            hook.args(["hook", "--runtime", "claude"]).env("XFER_NAME", "mine");
            hook.env("CLAUDE_PID", runtime.id().to_string());
            let input =
                json!({ "hook_event_name": event, "session_id": "s1", "cwd": stack.home() });
            hook.run_with(input.to_string()).quiet()
        };
        let shown = std::cell::RefCell::new(hook("SessionStart"));
        until("the session has its mail", async || {
            *shown.borrow_mut() += &hook("UserPromptSubmit");
            ["`own`", "`answer`"].iter().all(|id| shown.borrow().contains(id))
        })
        .await;
        for (id, person, thread) in [
            ("unasked", "bob", "unasked"),
            ("orphan", "revoked-token", "orphan"),
            ("afterthought", "bob", "asked"),
            ("passed-on", "bob", "job"),
        ] {
            let status = api.status(id).await.unwrap();
            let Handoff { person: found, thread: in_thread, .. } = status.handoff();
            assert_eq!((status.held, &**found, &**in_thread), (true, person, thread), "{id}");
            assert!(!shown.borrow().contains(id), "{}", shown.borrow());
        }
    }
}

#[tokio::test]
#[ignore = "needs 0.2.0's programs in XFER_RELEASED_BIN_DIR; .ci/run builds them"]
async fn the_released_command_works_against_these_services() {
    let stack = Stack::start().await;
    let (api, repo) = (stack.api(), stack.repo("app"));
    let xfer = |args: &[&str]| {
        let mut command = released("xfer", stack.home());
        command.args(args).current_dir(&repo.0);
        command
    };
    xfer(&["doctor"]).run().ok();
    let handler = r#"[ $XFER_ID != bad ] && xfer reply $XFER_ID -m "In $XFER_EDIT_DIR""#;
    let bob = xfer(&["listen", "--as", "bob", "--exec", handler]).start();
    bob.stderr_with("listening as bob");
    let reply =
        xfer(&["send", "bob", "-m", "Where?", "--as", "lead", "--id", "t1", "--wait", "reply"])
            .run()
            .ok();
    assert_eq!(reply, format!("In {}", repo.path()));
    assert_eq!(api.status("t1").await.unwrap().outcome(), Outcome::Done);

    // Its listener still offers a new branch to senders while it runs.
    repo.git(&["switch", "-c", "next"]);
    let branch = async || api.agent("bob").await.unwrap().agent.unwrap().workspace.unwrap().branch;
    until("the branch is registered", async || branch().await == "next").await;

    let rejected =
        xfer(&["send", "bob", "-m", "Fail", "--as", "lead", "--id", "bad", "--wait", "acked"])
            .run();
    assert_has(&rejected.fails(1), "was rejected");
    assert_has(&xfer(&["recv", "--as", "lead", "--notices"]).run().ok(), "[Xfer notice]");
    xfer(&["agents", "remove", "lead"]).run().ok();
}
