//! What agent sessions cost: a hook with no mail, idleness, and the MCP tools for tasks and files.

use std::{
    fs,
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use xfer_tests::{Mcp, Process, Run, Stack, assert_has, until};

use crate::{
    report::{Report, Target},
    timing::{QUICK, time},
};

const REPOSITORIES: usize = 200;
const IDLE_AGENTS: usize = 50;
/// Long enough for two heartbeats.
const IDLE: Duration = Duration::from_secs(31);

/// Plays a session of Claude Code, which holds its name until this is dropped.
pub(crate) struct Session {
    name: String,
    flags: Vec<String>,
    runtime: Process,
}

impl Session {
    pub(crate) async fn start(stack: &Stack, name: &str, flags: &[&str]) -> Self {
        let flags = flags.iter().map(ToString::to_string).collect();
        let runtime = Command::new("sleep").arg("3600").start();
        let session = Self { name: name.to_owned(), flags, runtime };
        session.fire(stack, "SessionStart");
        let api = stack.api();
        until("it is online", async || api.agent(name).await.is_some_and(|it| it.online)).await;
        session
    }

    pub(crate) fn fire(&self, stack: &Stack, event: &str) -> String {
        let mut hook = stack.xfer(&["hook", "--runtime", "claude", "--as", &self.name]);
        hook.args(&self.flags).env("CLAUDE_PID", self.runtime.id().to_string());
        let input = json!({ "hook_event_name": event, "session_id": self.name, "prompt_id": "1" });
        hook.run_with(input.to_string()).quiet()
    }
}

pub(crate) async fn run(report: &Report) {
    report.heading("Agent sessions", ["ms", "base", "ratio"]);
    hooks(report).await;
    tools(report).await;
    idleness(report).await;
}

async fn hooks(report: &Report) {
    let stack = Stack::start().await;
    fs::create_dir(stack.path("src")).unwrap();
    (0..REPOSITORIES).for_each(|number| drop(stack.repo(&format!("src/r{number}"))));
    let without_mail = async |name, flags| {
        let session = Session::start(&stack, name, flags).await;
        time(async |_| assert_eq!(session.fire(&stack, "PostToolBatch"), "")).await
    };
    let plain = without_mail("plain", &[]).await;
    report.value("xfer hook, with no mail", plain, Target::AtMost(10.0));
    let wide = without_mail("wide", &["--checkouts", "src"]).await;
    let measure = format!("The same, with {REPOSITORIES} checkouts");
    report.ratio(&measure, wide, plain, Target::AtMost(1.5));
}

async fn tools(report: &Report) {
    let stack = Stack::start().await;
    let (repo, file) = (stack.repo("app"), stack.path("log.txt"));
    fs::write(&file, [b'x'; 4 << 10]).unwrap();
    let mut mcp = Mcp::start(&mut stack.xfer_in(&repo.0, &["mcp", "--as", "lead"]));
    let mut measure = async |tool: &str, result: &str, arguments: &dyn Fn(String) -> Value| {
        let call = async |n| assert_has(&mcp.call(tool, arguments(format!("t{n}"))), result);
        report.value(&format!("MCP {tool}"), time(call).await, QUICK);
    };
    let task = |id| json!({ "recipient": "lead", "document": "Look", "id": id, "attach": [file] });
    measure("send_files", "Sent", &task).await;
    measure("attachments", "log.txt", &|id| json!({ "id": id })).await;
    measure("tasks", "waiting", &|_| json!({})).await;
    measure("reply", "Sent", &|id| json!({ "id": id, "document": "No", "failed": true })).await;
    measure("wait", "failed", &|id| json!({ "ids": [id] })).await;
}

async fn idleness(report: &Report) {
    let stack = Stack::start().await;
    let (repo, mut agents) = (stack.repo("app"), Vec::new());
    for number in 0..IDLE_AGENTS {
        let name = format!("listener-{number}");
        let listener = stack.xfer_in(&repo.0, &["listen", "--as", &name]).start();
        agents.push((Session::start(&stack, &format!("session-{number}"), &[]).await, listener));
    }
    // Lets the store finish with the registrations.
    tokio::time::sleep(Duration::from_secs(5)).await;
    let (before, started) = (usage(stack.home()), Instant::now());
    tokio::time::sleep(IDLE).await;
    let (after, elapsed) = (usage(stack.home()), started.elapsed());
    let percent = after.0.saturating_sub(before.0).div_duration_f64(elapsed) * 100.0;
    let who = format!("{IDLE_AGENTS} idle sessions, {IDLE_AGENTS} listeners and hub");
    report.value(&format!("{who}, % of a core"), percent, Target::AtMost(1.0));
    report.value(
        "The same, bytes written",
        after.1.saturating_sub(before.1) as f64,
        Target::AtMost(0.0),
    );
}

/// The processor time, and the bytes written to disk, of all processes that work under `home`.
fn usage(home: &Path) -> (Duration, u64) {
    let number = |file: &Path, after: &str| {
        let text = fs::read_to_string(file).ok()?;
        text.split_once(after)?.1.split_whitespace().next()?.parse::<u64>().ok()
    };
    let (mut nanoseconds, mut bytes) = (0, 0);
    for process in fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path()) {
        if fs::read_link(process.join("cwd")).is_ok_and(|cwd| cwd.starts_with(home)) {
            let threads = fs::read_dir(process.join("task")).unwrap().flatten();
            nanoseconds +=
                threads.filter_map(|it| number(&it.path().join("schedstat"), "")).sum::<u64>();
            bytes += number(&process.join("io"), "\nwrite_bytes:").unwrap();
        }
    }
    assert!(nanoseconds > 0, "no process was found");
    (Duration::from_nanos(nanoseconds), bytes)
}
