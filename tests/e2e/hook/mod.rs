//! `xfer hook` and sessions, against the events that the runtimes document. The real runtimes are
//! driven in `tests/runtimes`.

mod delivery;
mod keeper;
mod names;
mod people;
mod stalls;
mod trouble;

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use xfer_proto::v1::*;
use xfer_tests::{Mcp, Process, Run, Stack, until};

/// Plays one session of a runtime. It ends when it is dropped.
struct Session<'a> {
    stack: &'a Stack,
    runtime: &'static str,
    id: String,
    cwd: PathBuf,
    env: Vec<(&'static str, String)>,
    turn: u32,
    /// Stands for Claude Code's own process.
    process: Process,
}

impl<'a> Session<'a> {
    fn new(stack: &'a Stack, runtime: &'static str, id: &str, cwd: impl AsRef<Path>) -> Self {
        let process = Command::new("cat").stdin(Stdio::piped()).start();
        let env = match runtime {
            "claude" => vec![("CLAUDE_PID", process.id().to_string())],
            _ => vec![("CODEX_SESSION_ID", id.to_owned())],
        };
        let (id, cwd) = (id.to_owned(), cwd.as_ref().to_owned());
        Self { stack, runtime, id, cwd, env, turn: 0, process }
    }

    /// A Claude Code named `bob`, once it is online.
    async fn bob(stack: &'a Stack) -> Self {
        let bob = Self::new(stack, "claude", "s1", stack.home()).with("XFER_NAME", "bob");
        bob.start().await;
        bob
    }

    fn with(mut self, variable: &'static str, value: impl ToString) -> Self {
        self.env.push((variable, value.to_string()));
        self
    }

    /// `xfer`, as the session's shell would run it.
    fn xfer(&self, args: &[&str]) -> Command {
        let mut xfer = self.stack.xfer_in(&self.cwd, args);
        xfer.envs(self.env.clone());
        xfer
    }

    fn name(&self) -> String {
        self.xfer(&["name"]).run().ok().trim().to_owned()
    }

    fn hook(&self) -> Command {
        self.xfer(&["hook", "--runtime", self.runtime])
    }

    fn input(&self, event: &str) -> Value {
        let turn = self.turn.to_string();
        json!({
            "hook_event_name": event, "session_id": self.id, "cwd": self.cwd,
            "transcript_path": null, "prompt_id": turn, "turn_id": turn,
        })
    }

    /// All that the hook prints.
    #[track_caller]
    fn fire(&self, event: &str) -> String {
        self.hook().run_with(self.input(event).to_string()).quiet()
    }

    /// Returns its name.
    async fn start(&self) -> String {
        self.fire("SessionStart");
        let api = self.stack.api();
        until("it is online", async || api.agent(&self.name()).await.is_some_and(|a| a.online))
            .await;
        self.name()
    }

    fn prompt(&mut self) -> String {
        self.turn += 1;
        self.fire("UserPromptSubmit")
    }

    fn waiter(&self) -> Process {
        let mut waiter = self.hook().arg("--wake").stdin(Stdio::piped()).start();
        waiter.take_stdin().write_all(self.input("Stop").to_string().as_bytes()).unwrap();
        waiter
    }

    /// Calls an MCP tool as Codex does, from `thread`.
    fn call(&self, mcp: &mut Mcp, thread: &str, tool: &str, arguments: Value) -> String {
        let meta = json!({ "sessionId": self.id, "threadId": thread });
        mcp.request("tools/call", json!({ "name": tool, "arguments": arguments, "_meta": meta }));
        mcp.response()["result"]["content"].to_string()
    }

    /// Sends `signal` to the keeper that last took `name`.
    fn signal_keeper(&self, name: &str, signal: Signal) {
        let log = std::fs::read_to_string(self.stack.path("keepers.log")).unwrap();
        let line = log.lines().rfind(|line| line.ends_with(&format!("holds the name {name}")));
        let id = line.unwrap().split(' ').nth(2).unwrap().parse().unwrap();
        kill_process(Pid::from_raw(id).unwrap(), signal).unwrap();
    }

    async fn end(self) {
        let (name, api) = (self.name(), self.stack.api());
        drop(self);
        until("it is offline", async || !api.agent(&name).await.unwrap().online).await;
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        self.process.kill();
        if self.runtime != "claude" && self.cwd.exists() {
            drop(self.hook().run_with(self.input("SessionEnd").to_string()));
        }
    }
}

async fn until_state(stack: &Stack, id: &str, state: State) {
    until(&format!("{id} is {state:?}"), async || stack.api().state(id).await == state).await;
}

async fn until_activity(stack: &Stack, name: &str, activity: Activity) {
    let is_so = async || stack.api().agent(name).await.is_some_and(|a| a.activity() == activity);
    until(&format!("{name} is {activity:?}"), is_so).await;
}
