//! PostgreSQL for tests: a database on the shared server, or a whole server to break.

use std::{
    env, fs,
    os::unix::{fs::chown, process::CommandExt},
    path::{Path, PathBuf},
    process::Command,
};

use rustix::process::{Signal, geteuid};
use tempfile::TempDir;
use tokio_postgres::{Client, NoTls};

use crate::{Process, Run, free_port, scratch};

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65_534;

pub struct Postgres {
    server: Option<Process>,
    settings: Vec<String>,
    port: u16,
    dir: TempDir,
}

impl Postgres {
    /// The URL of a new database on the server that `XFER_TEST_POSTGRES` names.
    pub async fn shared_database() -> String {
        let server =
            env::var("XFER_TEST_POSTGRES").expect("XFER_TEST_POSTGRES names a test server");
        let name = format!("xfer_{}", fastrand::u64(..));
        Self::connect(&server)
            .await
            .batch_execute(&format!("CREATE DATABASE {name}"))
            .await
            .unwrap();
        format!("{}/{name}", server.rsplit_once('/').unwrap().0)
    }

    pub async fn connect(url: &str) -> Client {
        let (client, connection) = tokio_postgres::connect(url, NoTls).await.unwrap();
        tokio::spawn(connection);
        client
    }

    /// A server of its own, on loopback. `prepare` may put files in its folder.
    pub fn start(settings: &[&str], prepare: impl FnOnce(&Path)) -> Self {
        let mut postgres = Self::without_data(settings, prepare);
        let options = ["-D", "data", "-U", "xfer", "-A", "trust", "-E", "UTF8", "--no-sync"];
        postgres.command(Self::tool("initdb")).args(options).run().ok();
        postgres.launch();
        postgres
    }

    /// A second server, which follows this one and takes only reads.
    pub fn standby(&self) -> Self {
        let mut standby = Self::without_data(&[], |_| {});
        let options = ["-D", "data", "--write-recovery-conf", "--checkpoint=fast", "--no-sync"];
        let mut copy = standby.command(Self::tool("pg_basebackup"));
        copy.args(options).args(["-d", &self.url()]).run().ok();
        standby.launch();
        standby
    }

    fn without_data(settings: &[&str], prepare: impl FnOnce(&Path)) -> Self {
        let dir = scratch();
        prepare(dir.path());
        if geteuid().is_root() {
            let files = fs::read_dir(dir.path()).unwrap().map(|entry| entry.unwrap().path());
            files
                .chain([dir.path().into()])
                .for_each(|path| chown(path, Some(NOBODY), None).unwrap());
        }
        let settings = settings.iter().map(|setting| format!("--{setting}")).collect();
        Self { server: None, settings, port: free_port(), dir }
    }

    pub fn url(&self) -> String {
        format!("postgres://xfer@localhost:{}/postgres", self.port)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn process(&self) -> &Process {
        self.server.as_ref().unwrap()
    }

    /// A program that comes with the server.
    pub fn tool(name: &str) -> Command {
        let bin = Command::new("pg_config").arg("--bindir").run().ok();
        Command::new(PathBuf::from(bin.trim()).join(name))
    }

    fn command(&self, mut command: Command) -> Command {
        command.env_clear().current_dir(self.dir.path());
        if geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    pub fn launch(&mut self) {
        self.launch_with(Self::tool("postgres"));
    }

    /// `wrapper` is a program and its arguments, to which the server's command is added.
    pub fn launch_under(&mut self, wrapper: &[&str]) {
        let mut command = Command::new(wrapper[0]);
        command.args(&wrapper[1..]).arg(Self::tool("postgres").get_program());
        self.launch_with(command);
    }

    fn launch_with(&mut self, command: Command) {
        let mut command = self.command(command);
        command.args(["-D", "data", "-k", "", "-h", "127.0.0.1", "-p", &self.port.to_string()]);
        let server = self.server.insert(command.args(&self.settings).start());
        server.stderr_with("ready to accept");
    }

    /// Ends every server process at once, with no checkpoint, so that the next start must recover.
    pub fn crash(&mut self) {
        if let Some(mut server) = self.server.take() {
            server.signal(Signal::QUIT);
            server.finish();
        }
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.crash();
    }
}
