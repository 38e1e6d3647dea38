//! Times the commands for tasks, handlers, attachments and changes, on small and large inputs.

use std::{fs, path::Path, time::Instant};

use xfer_proto::v1::Handoff;
use xfer_tests::{Run, Stack, api};

use crate::{
    load::quantile,
    report::{Report, Target},
};

const CALLS: usize = 7;

struct Timer<'a> {
    stack: Stack,
    report: &'a Report,
}

impl Timer<'_> {
    /// Runs `xfer LINE` as `lead`, with `number` in place of each `#`. Returns its milliseconds.
    fn run(&self, dir: &Path, line: &str, number: usize) -> f64 {
        let line = line.replace('#', &number.to_string());
        let mut command = self.stack.xfer_in(dir, &line.split(' ').collect::<Vec<_>>());
        let started = Instant::now();
        let output = command.env("XFER_NAME", "lead").output().unwrap();
        assert!(output.status.success(), "{line}: {output:?}");
        started.elapsed().as_secs_f64() * 1000.0
    }

    fn time_in(&self, dir: &Path, measure: &str, line: &str) {
        let mut times: Vec<_> = (0..CALLS).map(|number| self.run(dir, line, number)).collect();
        self.report.value(measure, quantile(&mut times, 0.5), Target::None);
    }

    fn time(&self, measure: &str, line: &str) {
        self.time_in(self.stack.home(), measure, line);
    }
}

pub(crate) async fn commands(report: &Report) {
    let timer = Timer { stack: Stack::with_agents(&["lead", "bob"]).await, report };
    report.heading("Attachments, tasks, handlers and changes", ["ms", "", ""]);
    attachments(&timer);
    tasks(&timer).await;
    changes(&timer);
}

fn attachments(timer: &Timer) {
    for (size, bytes) in [("4 KiB", 4 << 10), ("64 MiB", 64 << 20)] {
        let mut noise = vec![0; bytes];
        fastrand::fill(&mut noise);
        fs::write(timer.stack.path("file"), noise).unwrap();
        timer.time(&format!("xfer send --attach, {size}"), "send lead -m Text --attach file");
        timer.time(&format!("xfer recv, with {size} attached"), "recv");
    }
}

async fn tasks(timer: &Timer<'_>) {
    let (api, home) = (timer.stack.api(), timer.stack.home());
    let ids: Vec<_> = (0..256).map(|number| format!("task-{number}")).collect();
    api.send_all(ids.iter().map(|id| Handoff { sender: "lead".into(), ..api::task(id, "bob") }))
        .await;
    timer.time("xfer tasks, of 256", "tasks");
    timer.time("xfer log --since, of 256", "log --since 1h --to bob");
    timer.time("xfer reply --failed", "reply task-24# -m No --failed");

    let answered: Vec<_> = ids[..200].iter().map(String::as_str).collect();
    for number in 0..answered.len() {
        timer.run(home, "reply task-# -m Done", number);
    }
    timer.time("xfer wait, for 1 answered task", "wait task-#");
    timer.time("xfer wait, for 200", &format!("wait {}", answered.join(" ")));
    timer.time("xfer show, a conversation of 2", "show task-#");
    for number in 0..100 {
        timer.run(home, "reply task-255 -m Part --id part-#", number);
    }
    timer.time("xfer show, a conversation of 101", "show task-255");

    let listen = ["listen", "--as", "worker", "--reply", "--exec", "echo Done"];
    let worker = timer.stack.xfer(&listen).start();
    worker.stderr_with("listening");
    timer.time("xfer send --wait reply, through a handler", "send worker -m Text --wait reply");
}

fn changes(timer: &Timer) {
    for files in [1, 2000] {
        let repo = timer.stack.repo(&format!("app-{files}"));
        repo.git(&["update-ref", "refs/remotes/origin/main", "HEAD"]);
        for number in 0..files {
            fs::write(repo.0.join(format!("{number}.txt")), number.to_string().repeat(1000))
                .unwrap();
        }
        let send = format!("send bob -m Text --with-changes --id changes-{files}-#");
        timer.time_in(&repo.0, &format!("xfer send --with-changes, new files: {files}"), &send);
        let apply = format!("apply changes-{files}-#");
        timer.time_in(&repo.0, &format!("xfer apply, new files: {files}"), &apply);
    }
}
