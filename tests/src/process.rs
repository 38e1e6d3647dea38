//! Child processes whose output a test can wait for, and that end with the test.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    process::{Child, ChildStdin, Command, Stdio},
    sync::{Arc, Condvar, Mutex},
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};

use crate::PATIENCE;

/// What a process has written to one stream so far, and whether the stream has ended.
#[derive(Clone, Default)]
struct Transcript(Arc<(Mutex<(String, bool)>, Condvar)>);

impl Transcript {
    fn of(stream: impl Read + Send + 'static) -> Self {
        let transcript = Self::default();
        let shared = Arc::clone(&transcript.0);
        thread::spawn(move || {
            let (mut stream, mut line) = (BufReader::new(stream), Vec::new());
            loop {
                let has_ended = !matches!(stream.read_until(b'\n', &mut line), Ok(1..));
                let mut written = shared.0.lock().unwrap();
                written.0 += &String::from_utf8_lossy(&line);
                written.1 = has_ended;
                shared.1.notify_all();
                line.clear();
                if has_ended {
                    return;
                }
            }
        });
        transcript
    }

    /// The text once `is_enough` holds, the stream has ended, or patience has run out.
    fn wait(&self, is_enough: impl Fn(&str) -> bool) -> String {
        let waiting = |written: &mut (String, bool)| !written.1 && !is_enough(&written.0);
        self.0
            .1
            .wait_timeout_while(self.0.0.lock().unwrap(), PATIENCE, waiting)
            .unwrap()
            .0
            .0
            .clone()
    }
}

pub struct Process {
    child: Child,
    stdout: Transcript,
    stderr: Transcript,
}

#[derive(Debug)]
pub struct Finished {
    /// None if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let spawned = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child =
            spawned.unwrap_or_else(|e| panic!("cannot start {:?}: {e}", command.get_program()));
        let stdout = Transcript::of(child.stdout.take().unwrap());
        Self { stdout, stderr: Transcript::of(child.stderr.take().unwrap()), child }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn take_stdin(&mut self) -> ChildStdin {
        self.child.stdin.take().unwrap()
    }

    /// All of standard output, once it holds `part`.
    #[track_caller]
    pub fn stdout_with(&self, part: &str) -> String {
        let text = self.stdout.wait(|text| text.contains(part));
        assert!(text.contains(part), "expected {part:?} in:\n{text}\nstderr:\n{}", self.stderr());
        text
    }

    /// All of standard error, once it holds `part`.
    #[track_caller]
    pub fn stderr_with(&self, part: &str) -> String {
        let text = self.stderr.wait(|text| text.contains(part));
        crate::assert_has(&text, part);
        text
    }

    pub fn stderr(&self) -> String {
        self.stderr.wait(|_| true)
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        drop(self.child.kill());
        self.child.wait().unwrap();
    }

    pub fn terminate(&mut self) -> Finished {
        self.signal(Signal::TERM);
        self.finish()
    }

    pub fn finish(&mut self) -> Finished {
        let (stdout, stderr) = (self.stdout.wait(|_| false), self.stderr.wait(|_| false));
        let started = Instant::now();
        while self.is_running() {
            assert!(
                started.elapsed() < Duration::from_secs(5),
                "it does not exit:\n{stdout}\n{stderr}"
            );
            thread::sleep(Duration::from_micros(100));
        }
        Finished { code: self.child.wait().unwrap().code(), stdout, stderr }
    }

    /// The most memory that it has had resident. Needs Linux.
    pub fn peak_mib(&self) -> f64 {
        self.status_mib("VmHWM:")
    }

    /// Needs Linux.
    pub fn resident_mib(&self) -> f64 {
        self.status_mib("VmRSS:")
    }

    fn status_mib(&self, field: &str) -> f64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let kib = status.split(field).nth(1).unwrap().split_whitespace().next().unwrap();
        kib.parse::<f64>().unwrap() / 1024.0
    }

    /// The processor time of its threads. Needs Linux.
    pub fn cpu_time(&self) -> Duration {
        let threads = fs::read_dir(format!("/proc/{}/task", self.id())).unwrap().flatten();
        let counters =
            threads.flat_map(|thread| fs::read_to_string(thread.path().join("schedstat")));
        Duration::from_nanos(
            counters.map(|c| c.split(' ').next().unwrap().parse::<u64>().unwrap()).sum(),
        )
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

impl Finished {
    /// Standard output, after checking for success.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self.stdout
    }

    /// As [`Self::ok`], with nothing on standard error. A hook exits 0 even when it has failed.
    #[track_caller]
    pub fn quiet(self) -> String {
        assert_eq!(self.stderr, "", "{self:#?}");
        self.ok()
    }

    /// Standard error, after checking the exit code.
    #[track_caller]
    pub fn fails(self, code: i32) -> String {
        assert_eq!(self.code, Some(code), "{self:#?}");
        self.stderr
    }

    #[track_caller]
    pub fn json(self) -> serde_json::Value {
        serde_json::from_str(&self.ok()).unwrap()
    }
}

pub trait Run {
    fn start(&mut self) -> Process;

    fn run(&mut self) -> Finished {
        self.start().finish()
    }

    fn run_with(&mut self, input: impl AsRef<[u8]>) -> Finished;
}

impl Run for Command {
    fn start(&mut self) -> Process {
        Process::spawn(self)
    }

    fn run_with(&mut self, input: impl AsRef<[u8]>) -> Finished {
        let mut process = self.stdin(Stdio::piped()).start();
        // It may stop reading early, as when it refuses the input.
        drop(process.take_stdin().write_all(input.as_ref()));
        process.finish()
    }
}

/// For a program that cannot bind port 0. Below the range that the system hands out, so that the
/// port stays free across a restart.
pub fn free_port() -> u16 {
    let candidates = std::iter::repeat_with(|| fastrand::u16(20_000..30_000));
    candidates.take(100).find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}
