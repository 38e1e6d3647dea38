//! A running pair of services with a home folder of its own.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use svc_base::Address;
use tempfile::TempDir;

use crate::{Api, Postgres, Process, Repo, Run, program, scratch};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Store {
    Sqlite,
    Postgres,
}

impl Store {
    /// The URL of a new, empty store.
    pub async fn create(self, dir: &Path) -> String {
        match self {
            Self::Sqlite => format!("sqlite:{}/{}.db", dir.display(), fastrand::u32(..)),
            Self::Postgres => Postgres::shared_database().await,
        }
    }
}

pub struct Service {
    pub process: Process,
    pub address: Address,
    command: Command,
}

impl Service {
    /// Starts `command` with one listener, and waits until it serves.
    pub fn start(mut command: Command, listen: &str) -> Self {
        command.args(["--listen", listen]);
        let process = command.start();
        let address = logged_address(&process, "listening");
        Self { process, address, command }
    }

    /// Kills it, if it runs, and starts it again.
    pub fn restart(&mut self) {
        self.process.kill();
        self.process = self.command.start();
        self.address = logged_address(&self.process, "listening");
    }

    /// Calls its `--ops-listen` address. Returns the whole HTTP response.
    pub fn http_get(&self, path: &str) -> String {
        use std::io::{Read, Write};
        let Address::Tcp { host, port, .. } = logged_address(&self.process, "serving probes")
        else {
            unreachable!("probes are served over TCP")
        };
        let (mut stream, mut response) =
            (std::net::TcpStream::connect((host, port)).unwrap(), String::new());
        write!(stream, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
        stream.read_to_string(&mut response).unwrap();
        response
    }
}

/// Reads text and JSON logs alike.
fn logged_address(process: &Process, message: &str) -> Address {
    let log = process.stderr_with(message);
    let line = log.lines().find(|line| line.contains(message)).unwrap();
    let address = line.split_once("address").map_or_else(|| panic!("{log}"), |(_, rest)| rest);
    address.trim_start_matches(['=', '"', ':']).split('"').next().unwrap().parse().unwrap()
}

/// The token that a receiver made in `home`.
pub fn owner_token(home: &Path) -> String {
    fs::read_to_string(home.join("token")).unwrap().trim().to_owned()
}

pub struct Stack {
    pub sender: Service,
    pub receiver: Service,
    /// The URL of the receiver's store.
    pub store: String,
    dir: TempDir,
}

impl Stack {
    pub async fn start() -> Self {
        Self::on(Store::Sqlite, &[]).await
    }

    /// With a mailbox for each of `names`.
    pub async fn with_agents(names: &[&str]) -> Self {
        let stack = Self::start().await;
        for name in names {
            stack.api().register(name).await;
        }
        stack
    }

    /// `flags` go to receiver-svc.
    pub async fn on(store: Store, flags: &[&str]) -> Self {
        let dir = scratch();
        let store = store.create(dir.path()).await;
        Self::launch(dir, store, flags, None)
    }

    /// Both services listen on `listen`, or on their sockets in `dir`.
    pub fn launch(dir: TempDir, store: String, flags: &[&str], listen: Option<&str>) -> Self {
        Self::launch_from(Path::new(""), dir, store, flags, listen)
    }

    /// As [`Self::launch`], with the services in the folder `programs`.
    pub fn launch_from(
        programs: &Path,
        dir: TempDir,
        store: String,
        flags: &[&str],
        listen: Option<&str>,
    ) -> Self {
        let program = |name, home| program(programs.join(name).to_str().unwrap(), home);
        let mut receiver = program("receiver-svc", dir.path());
        receiver.args(["--store", &store]).args(flags);
        let receiver = Service::start(receiver, listen.unwrap_or("unix:receiver.sock"));
        let mut sender = program("sender-svc", dir.path());
        sender.args(["--receiver", &receiver.address.to_string()]);
        Self {
            sender: Service::start(sender, listen.unwrap_or("unix:sender.sock")),
            receiver,
            store,
            dir,
        }
    }

    /// `XFER_HOME`, and the place for the test's own files.
    pub fn home(&self) -> &Path {
        self.dir.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home().join(name)
    }

    /// Another receiver on the same store.
    pub fn replica(&self, socket: &str) -> Service {
        let mut receiver = program("receiver-svc", self.home());
        receiver.args(["--store", &self.store]);
        Service::start(receiver, &format!("unix:{socket}"))
    }

    pub fn owner_token(&self) -> String {
        owner_token(self.home())
    }

    /// A client with the owner token, on connections of its own.
    pub fn api(&self) -> Api {
        self.api_with(&self.owner_token())
    }

    pub fn api_with(&self, token: &str) -> Api {
        Api::new(&self.sender.address, &self.receiver.address, token)
    }

    /// A client of `receiver` alone, for mail that needs no stamp.
    pub fn api_of(&self, receiver: &Service) -> Api {
        Api::new(&receiver.address, &receiver.address, &self.owner_token())
    }

    pub fn add_token(&self, label: &str, names: &str) -> String {
        self.xfer(&["token", "add", label, "--names", names]).run().ok().trim().to_owned()
    }

    pub fn xfer(&self, args: &[&str]) -> Command {
        self.xfer_in(self.home(), args)
    }

    pub fn xfer_in(&self, dir: impl AsRef<Path>, args: &[&str]) -> Command {
        let mut command = program("xfer", self.home());
        command.args(args).current_dir(dir);
        command
    }

    /// The command as run on another machine: its own home gives it another machine id.
    pub fn remote_xfer_in(&self, dir: impl AsRef<Path>, args: &[&str]) -> Command {
        let mut command = self.xfer_in(dir, args);
        command.env("XFER_HOME", self.path("remote-home")).env("XFER_TOKEN", self.owner_token());
        command.env("XFER_SENDER", self.sender.address.to_string());
        command.env("XFER_RECEIVER", self.receiver.address.to_string());
        command
    }

    /// A checkout of `git.example/acme/NAME`.
    pub fn repo(&self, name: &str) -> Repo {
        Repo::new(self.path(name), &format!("https://git.example/acme/{name}.git"))
    }

    /// Runs `sql` on the store, behind the receiver's back.
    pub async fn sql(&self, sql: &str) {
        match self.store.strip_prefix("sqlite:") {
            Some(path) => rusqlite::Connection::open(path).unwrap().execute_batch(sql).unwrap(),
            None => Postgres::connect(&self.store).await.batch_execute(sql).await.unwrap(),
        }
    }

    pub fn peak_mib(&self) -> f64 {
        self.sender.process.peak_mib() + self.receiver.process.peak_mib()
    }
}
