//! One table of scenes, played through the command and through MCP, with the same results.

use std::{collections::HashMap, fs};

use serde_json::{Value, json};
use xfer_proto::v1::*;
use xfer_tests::{Mcp, Repo, Run, Stack, assert_has, assert_lacks};

use self::{Expect::*, Step::*};

#[derive(Clone, Copy, Debug)]
enum Step {
    /// To a recipient, under an id.
    Send(&'static str, &'static str),
    Notify(&'static str, &'static str),
    SendFile(&'static str, &'static str),
    /// A task to a recipient, which passes another on.
    PassOn(&'static str, &'static str),
    Reply(&'static str),
    Fail(&'static str),
    Ask(&'static str),
    Receive,
    Wait(&'static str),
    Cancel(&'static str),
    Withdraw(&'static str),
    /// A task, to a recipient.
    Retry(&'static str, &'static str),
    Show(&'static str),
    Attachments(&'static str),
    Tasks,
    Agents,
}

/// What the one who takes a step is told.
#[derive(Clone, Copy, Debug)]
enum Expect {
    Says(&'static str),
    Omits(&'static str),
    Refused(&'static str),
}

type Scene = &'static [(&'static str, Step, Expect)];

const SCENES: &[Scene] = &[
    &[
        ("al", Send("bo", "t1"), Says("Sent t1 to bo; it waits in their mailbox.")),
        ("al", Send("bo", "t1"), Says("Already sent t1")),
        ("bo", Tasks, Says("from al")),
        ("bo", Receive, Says("**Handoff**: `t1` (task)")),
        ("bo", Reply("t1"), Says(" to al")),
        ("al", Wait("t1"), Says("The text")),
        ("al", Receive, Omits("Handoff")),
        ("al", Tasks, Says("al has no open tasks.")),
    ],
    &[
        ("al", Send("bo", "t1"), Says("They will be told to edit")),
        ("al", Reply("t1"), Refused("t1 was sent to bo, not to you")),
        ("cy", Fail("t1"), Refused("t1 was sent to bo, not to you")),
        ("al", Show("t1"), Says("waiting")),
        ("bo", Reply("t9"), Refused("no handoff has the id `t9`")),
        ("al", Send("bob", "t2"), Refused("Did you mean `bo`?")),
    ],
    &[
        ("al", Send("bo", "t1"), Says("Sent t1")),
        ("bo", Receive, Says("`t1`")),
        ("bo", Ask("t1"), Says(" to al")),
        ("al", Receive, Says("`t1`")),
        ("bo", PassOn("cy", "t1"), Says(" to cy")),
        ("al", Show("t1"), Says("Passed on")),
        ("bo", Fail("t1"), Says(" to al")),
        ("al", Wait("t1"), Says("t1 (bo) failed")),
        ("bo", Retry("t1", "cy"), Refused("not by you")),
        ("al", Retry("t1", "cy"), Says("It replaces t1")),
        ("al", Show("t1"), Says("Sent again as")),
    ],
    &[
        ("al", Notify("bo", "n1"), Omits("told to edit")),
        ("al", Cancel("n1"), Says("never saw it")),
        ("al", Send("bo", "t1"), Says("Sent t1")),
        ("bo", Receive, Says("`t1`")),
        ("al", Cancel("t1"), Refused("to withdraw it even so")),
        ("al", Withdraw("t1"), Says("Cancelled t1")),
        ("bo", Receive, Says("[Xfer notice]")),
        ("al", Wait("t1"), Says("t1 (bo) was cancelled")),
    ],
    &[
        ("al", SendFile("bo", "with-file"), Says("Sent with-file")),
        ("bo", Attachments("with-"), Says("notes.txt")),
        ("al", Send("bo", "t2"), Says("Sent t2")),
        ("bo", Attachments("t2"), Refused("t2 has no attachments")),
        ("bo", Agents, Says("bo (you)")),
    ],
];

const TEXT: &str = "The text";

/// The command's arguments, and the tool and its parameters.
fn spell(step: Step, file: &str) -> (Vec<&str>, &'static str, Value) {
    let send = |to, id| {
        (
            vec!["send", to, "-m", TEXT, "--id", id],
            "send",
            json!({ "recipient": to, "document": TEXT, "id": id }),
        )
    };
    let reply =
        |id| (vec!["reply", id, "-m", TEXT], "reply", json!({ "id": id, "document": TEXT }));
    let cancel = |id| (vec!["cancel", id], "cancel", json!({ "id": id }));
    let ((mut args, mut tool, mut params), flags, key, value) = match step {
        Send(to, id) => return send(to, id),
        Reply(id) => return reply(id),
        Cancel(id) => return cancel(id),
        Retry(id, to) => {
            return (vec!["retry", id, "--to", to], "retry", json!({ "id": id, "to": to }));
        }
        Receive => return (vec!["recv", "--notices"], "receive", json!({})),
        Wait(id) => return (vec!["wait", id], "wait", json!({ "ids": [id] })),
        Show(id) => return (vec!["show", id], "status", json!({ "id": id })),
        Attachments(id) => {
            return (vec!["show", id, "--attachments"], "attachments", json!({ "id": id }));
        }
        Tasks => return (vec!["tasks"], "tasks", json!({})),
        Agents => return (vec!["agents"], "agents", json!({})),
        Notify(to, id) => (send(to, id), vec!["--notify"], "kind", json!("notification")),
        SendFile(to, id) => (send(to, id), vec!["--attach", file], "attach", json!([file])),
        PassOn(to, id) => (send(to, "passed"), vec!["--reply-to", id], "reply_to", json!(id)),
        Fail(id) => (reply(id), vec!["--failed"], "failed", json!(true)),
        Ask(id) => (reply(id), vec!["--task"], "kind", json!("task")),
        Withdraw(id) => (cancel(id), vec!["--working"], "working", json!(true)),
    };
    args.extend(flags);
    params[key] = value;
    if key == "attach" {
        tool = "send_files";
    }
    (args, tool, params)
}

/// Plays `scene`, and returns all that the hub then holds, without what differs from run to run.
async fn play(scene: Scene, app: &Repo, through_mcp: bool) -> Vec<HandoffStatus> {
    let stack = Stack::with_agents(&["al", "bo", "cy"]).await;
    let file = stack.path("notes.txt");
    fs::write(&file, "Notes").unwrap();
    let mut servers = HashMap::new();
    for &(who, step, expect) in scene {
        let (args, tool, params) = spell(step, file.to_str().unwrap());
        let (is_refused, told) = if through_mcp {
            let start = || Mcp::start(&mut stack.xfer_in(&app.0, &["mcp", "--as", who]));
            let server = servers.entry(who).or_insert_with(start);
            let result = server.try_call(tool, params);
            // The next call waits for the acks of this one.
            server.call("agents", json!({}));
            result.map_or_else(|error| (true, error), |texts| (false, texts.join("\n")))
        } else {
            let ran = stack.xfer_in(&app.0, &args).args(["--as", who]).run();
            // `wait` also exits 1 to say how a task ended.
            (ran.code == Some(1) && !matches!(step, Wait(_)), ran.stdout + &ran.stderr)
        };
        assert_eq!(is_refused, matches!(expect, Refused(_)), "{who}: {step:?}: {told}");
        match expect {
            Says(words) | Refused(words) => assert_has(&told, words),
            Omits(words) => assert_lacks(&told, words),
        }
    }
    stack.api().history(Default::default()).await.into_iter().map(comparable).collect()
}

fn comparable(status: HandoffStatus) -> HandoffStatus {
    let mut handoff = status.handoff().clone();
    // The hub or the client makes up the long ids.
    handoff.id.retain(|_| status.handoff().id.len() < 20);
    // A plain shell counts as a person, and an MCP client never does.
    handoff.by_hand = false;
    if let Some(handoff::Origin::Agent(workspace)) = &mut handoff.origin {
        workspace.machine_id.clear();
    }
    let HandoffStatus { state, outcome, attempts, .. } = status;
    HandoffStatus { handoff: Some(handoff), state, outcome, attempts, ..Default::default() }
}

#[tokio::test]
async fn the_command_and_mcp_give_the_same_results() {
    let folder = xfer_tests::scratch();
    let app = Repo::new(folder.path().join("app"), "https://git.example/acme/app.git");
    for scene in SCENES {
        let by_command = play(scene, &app, false).await;
        assert!(!by_command.is_empty());
        assert_eq!(by_command, play(scene, &app, true).await, "{scene:?}");
    }
}
