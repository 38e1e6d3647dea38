//! Single calls on xfer and on hcom, in turns: a send, a receive, and waking a blocked receiver.

use std::{
    env, fs,
    path::PathBuf,
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use xfer_tests::{Repo, Run, assert_has, program, scratch};

use crate::{
    load::{Job, quantile},
    report::{Report, Target},
};

const CALLS: usize = 41;
/// Long enough for either receiver to start and block.
const SETTLE: Duration = Duration::from_millis(100);

struct Tool {
    command: Box<dyn Fn(&str) -> Command>,
    send: &'static str,
    receive: &'static str,
}

impl Tool {
    fn run(&self, line: &str) -> String {
        let output = (self.command)(line).output().unwrap();
        assert!(output.status.success(), "{line}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// Milliseconds for a send, for a receive, and from a send's start to a blocked receiver's exit.
    fn round(&self) -> [f64; 3] {
        let started = Instant::now();
        self.run(self.send);
        let sent = started.elapsed();
        assert_has(&self.run(self.receive), "Task 00000000");
        let received = started.elapsed() - sent;

        let mut receiver = (self.command)(self.receive);
        let receiver = receiver.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        thread::sleep(SETTLE);
        let started = Instant::now();
        let mut sender = (self.command)(self.send).stdout(Stdio::null()).spawn().unwrap();
        let output = receiver.wait_with_output().unwrap();
        let woken = started.elapsed();
        assert!(sender.wait().unwrap().success());
        assert_has(&String::from_utf8_lossy(&output.stdout), "Task 00000000");
        [sent, received, woken].map(|time| time.as_secs_f64() * 1000.0)
    }
}

fn find_hcom() -> PathBuf {
    let path = env::var_os("PATH").unwrap_or_default();
    let mut found =
        env::split_paths(&path).map(|dir| dir.join("hcom")).filter(|file| file.is_file());
    found.next().expect("hcom on the PATH: pip install hcom==0.7.31")
}

pub(crate) fn compare(report: &Report) -> serde_json::Value {
    let (dir, hcom) = (scratch(), find_hcom());
    let repo = Repo::new(dir.path().join("app"), "https://git.example/acme/app.git");
    fs::write(dir.path().join("task.md"), Job::STANDARD.document(0)).unwrap();
    let hub = program("xfer", dir.path()).args(["up", "--no-tcp"]).start();
    hub.stdout_with("xfer is up");

    let tool = |name: String, send, receive| {
        let (home, cwd) = (dir.path().to_owned(), repo.0.clone());
        let command = move |line: &str| {
            let mut command = program(&name, &home);
            // With no curl to find, hcom cannot look for updates.
            command.args(line.split(' ')).current_dir(&cwd).env("PATH", &home);
            command
        };
        Tool { command: Box::new(command), send, receive }
    };
    let xfer =
        tool("xfer".into(), "send worker ../task.md --as lead", "recv --as worker --wait 10s");
    let hcom = tool(
        hcom.to_str().unwrap().into(),
        "send @worker --name lead --file ../task.md",
        "listen --name worker --timeout 10",
    );
    xfer.run("agents add worker");
    for name in ["lead", "worker"] {
        hcom.run(&format!("start --as {name}"));
    }

    let rounds: Vec<_> = (0..CALLS).map(|_| [xfer.round(), hcom.round()]).collect();
    report.heading("Single calls, 4 KiB, ms", ["xfer", "hcom", "ratio"]);
    let measures = ["Send", "Receive", "From a send to a blocked receiver"];
    let [send, recv, wake] = [0, 1, 2].map(|measure| {
        let median = |tool: usize| {
            quantile(&mut rounds.iter().map(|round| round[tool][measure]).collect::<Vec<_>>(), 0.5)
        };
        report.ratio(measures[measure], median(0), median(1), Target::AtMost(0.5))
    });
    serde_json::json!({ "send": send, "recv": recv, "wake": wake })
}
