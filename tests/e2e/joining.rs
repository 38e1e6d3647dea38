//! Sharing a hub, inviting someone and joining it.

use std::{fs, os::unix::fs::PermissionsExt, path::Path, process::Command};

use tempfile::TempDir;
use xfer_tests::{
    Authority, Process, Repo, Run, Service, Stack, assert_has, assert_lacks, free_port,
    owner_token, program, scratch,
};

const MANUAL: &str = include_str!("../../docs/joining.md");

fn xfer(home: impl AsRef<Path>, args: &[&str]) -> Command {
    let mut command = program("xfer", home.as_ref());
    command.args(args);
    command
}

fn up(home: &TempDir, flags: &[&str]) -> Process {
    let hub = xfer(home, &["up", "--no-tcp"]).args(flags).start();
    hub.stdout_with("xfer is up");
    hub
}

fn shared_hub() -> (TempDir, Process) {
    let home = scratch();
    let hub = up(&home, &["--share", &format!("127.0.0.1:{}", free_port())]);
    (home, hub)
}

fn invite(hub: &TempDir, label: &str) -> String {
    xfer(hub, &["invite", label]).run().ok()
}

/// A home, a checkout and a network namespace, which lasts as long as the process in it.
struct Machine {
    home: TempDir,
    checkout: Repo,
    network: Process,
}

impl Machine {
    /// `unshare` is the command line that makes its namespace.
    fn new(unshare: &str) -> Self {
        let home = scratch();
        let script =
            format!("exec {unshare} sh -c 'ip link set lo up; echo ready; exec sleep 600'");
        let network = program("sh", home.path()).args(["-c", &script]).start();
        network.stdout_with("ready");
        let checkout = Repo::new(home.path().join("app"), "https://git.example/acme/app.git");
        Self { home, checkout, network }
    }

    fn enter(&self) -> String {
        format!("nsenter --target {} --user --net --preserve-credentials", self.network.id())
    }

    fn sh(&self, script: &str) -> Command {
        let mut command = program("sh", self.home.path());
        command.args(["-c", &format!("exec {} sh -ec \"$0\"", self.enter()), script]);
        command.current_dir(&self.checkout.0);
        command
    }
}

/// The manual's line that begins with `start`, without its comment.
fn step(start: &str) -> &'static str {
    let line = MANUAL.lines().find(|line| line.starts_with(start));
    line.unwrap_or_else(|| panic!("the manual has no `{start}`")).split(" #").next().unwrap()
}

#[test]
#[ignore = "needs Linux user namespaces and iproute2, for two networks; .ci/run has them"]
fn the_manual_joins_two_machines_until_the_token_is_revoked() {
    let hub = Machine::new("unshare --map-root-user --net");
    let laptop = Machine::new(&format!("{} unshare --net", hub.enter()));
    let cable = format!("ip link add eth0 type veth peer name eth0 netns {}", laptop.network.id());
    hub.sh(&cable).run().ok();
    hub.sh("ip address add 192.0.2.7/24 dev eth0; ip link set eth0 up").run().ok();
    laptop.sh("ip address add 192.0.2.8/24 dev eth0; ip link set eth0 up").run().ok();

    let serving = hub.sh(&format!("exec {}", step("xfer up --share"))).start();
    serving.stdout_with("xfer is up");
    let code = hub.sh(step("xfer invite alice")).run().ok();
    assert_has(&laptop.sh(&step("xfer join").replace("CODE", code.trim())).run().ok(), "Joined");

    hub.sh(step("xfer agents add")).run().ok();
    let mut asking = laptop.sh(&format!("exec {}", step("xfer send"))).start();
    let envelope = hub.sh(&format!("{} --json", step("xfer recv"))).run().json();
    let task = &envelope["handoff"];
    assert!(task["sender"].as_str().unwrap().starts_with("alice-app-"), "{task}");
    hub.sh(&step("xfer reply").replace("ID", task["id"].as_str().unwrap())).run().ok();
    assert_has(&asking.finish().ok(), "Yes");

    hub.sh(step("xfer token revoke")).run().ok();
    let is_refused = |_| laptop.sh("xfer agents").run().stderr.contains("revoked");
    assert!((0..1000).any(is_refused));
    assert_has(&laptop.sh(step("xfer send")).run().fails(1), "revoked");
}

#[test]
fn a_hub_stays_shared_across_restarts_until_it_is_unshared() {
    let ((hub, mut serving), laptop) = (shared_hub(), scratch());
    let code = invite(&hub, "alice");
    let (start, end) = code.split_at(70);
    xfer(&laptop, &["join", "-"]).run_with(format!("> `{start}\r\n> {end}` enjoy!")).ok();
    let config = fs::metadata(laptop.path().join("config.toml")).unwrap();
    assert_eq!(config.permissions().mode() & 0o777, 0o600);
    assert_lacks(&xfer(&hub, &["agents"]).run().ok(), "alice");
    assert_has(&xfer(&hub, &["join", &code]).run().fails(1), "this machine is that hub");

    serving.terminate().ok();
    let mut serving = up(&hub, &[]);
    xfer(&laptop, &["doctor"]).run().ok();
    serving.terminate().ok();
    let _serving = up(&hub, &["--unshare"]);
    assert_has(&xfer(&laptop, &["doctor"]).run().fails(4), "nothing is listening");
    assert_has(&xfer(&hub, &["invite", "bob"]).run().fails(1), "xfer up --share");
}

#[test]
fn a_hub_that_starts_on_demand_is_shared_too() {
    let ((hub, mut serving), laptop) = (shared_hub(), scratch());
    serving.terminate().ok();
    xfer(&hub, &["setup", "claude"]).run().ok();
    let code = xfer(&hub, &["invite", "alice"]).run();
    let joined = xfer(&laptop, &["join", &code.stdout]).run();
    // This ends the hub, so it comes before any check.
    xfer(&hub, &["setup", "--remove"]).run().ok();
    code.ok();
    joined.ok();
}

#[test]
fn a_shared_port_that_is_taken_does_not_stop_local_mail() {
    let (home, address) = (scratch(), format!("127.0.0.1:{}", free_port()));
    up(&home, &["--share", &address]).terminate().ok();
    let _taken = std::net::TcpListener::bind(&address).unwrap();
    let asked = xfer(&home, &["up", "--no-tcp", "--share", &address]).run().fails(1);
    assert_has(&asked, "cannot listen on");
    let serving = up(&home, &[]);
    serving.stderr_with("other machines cannot reach");
    xfer(&home, &["agents", "add", "bob"]).run().ok();
}

#[test]
fn a_code_that_does_not_work_changes_nothing() {
    let ((hub, mut serving), laptop) = (shared_hub(), scratch());
    let (revoked, good) = (invite(&hub, "alice"), invite(&hub, "bob"));
    assert_has(&xfer(&laptop, &["join", &good[..300]]).run().fails(1), "cut short");

    xfer(&hub, &["token", "revoke", "alice"]).run().ok();
    serving.terminate().ok();
    assert_has(&xfer(&laptop, &["join", &good]).run().fails(4), "nothing was changed");
    let _serving = up(&hub, &[]);
    assert_has(&xfer(&laptop, &["join", &revoked]).run().fails(1), "revoked");
    assert_eq!(fs::read_dir(&laptop).unwrap().count(), 0);
}

#[test]
fn joining_names_the_mail_that_stays_behind_and_keeps_the_old_settings() {
    let ((hub, _serving), laptop) = (shared_hub(), scratch());
    let _own = up(&laptop, &[]);
    xfer(&laptop, &["agents", "add", "reviewer"]).run().ok();
    xfer(&laptop, &["send", "reviewer", "-m", "Look at this"]).run().ok();
    let joined = xfer(&laptop, &["join", &invite(&hub, "alice")]).run();
    assert_has(&joined.stderr, "1 for reviewer");
    joined.ok();

    let first = fs::read_to_string(laptop.path().join("config.toml")).unwrap();
    let again = xfer(&laptop, &["join", &invite(&hub, "bob")]).run().stderr;
    let (_, copy) = again.split_once("earlier settings are in ").unwrap();
    assert_eq!(fs::read_to_string(copy.lines().next().unwrap()).unwrap(), first);
}

#[test]
fn an_invitation_never_covers_the_names_of_someone_else() {
    let (hub, _serving) = shared_hub();
    let refusal = |label| xfer(&hub, &["invite", label]).run().fails(1);
    xfer(&hub, &["agents", "add", "app-1a2b3c"]).run().ok();
    xfer(&hub, &["token", "add", "ci", "--names", "build-linux"]).run().ok();
    invite(&hub, "alice");
    assert_has(&refusal("app"), "the mailbox app-1a2b3c");
    assert_has(&refusal("build"), "the names of ci");
    assert_has(&refusal("alice-b"), "the names of alice");
    assert_has(&refusal("alice"), "revoke it first");

    xfer(&hub, &["agents", "add", "alice-app"]).run().ok();
    xfer(&hub, &["token", "revoke", "alice"]).run().ok();
    invite(&hub, "alice");
    xfer(&hub, &["invite", "app", "--force"]).run().ok();
}

#[test]
fn an_invitation_can_be_for_services_that_run_apart() {
    let (dir, laptop) = (scratch(), scratch());
    let home = dir.path();
    Authority::new(home.join("ca.pem")).certify("127.0.0.1", home);
    let start = |name, flags: &[&str]| {
        let mut command = program(name, home);
        command.args(["--tls-cert", "tls.crt", "--tls-key", "tls.key"]).args(flags);
        Service::start(command, "127.0.0.1:0")
    };
    let receiver = start("receiver-svc", &[]);
    let receiver_at = receiver.address.to_string();
    let sender = start("sender-svc", &["--receiver", &receiver_at, "--ca-file", "ca.pem"]);

    let mut inviting = xfer(home, &["invite", "alice", "--ca-file", "ca.pem"]);
    inviting.args(["--sender", &sender.address.to_string(), "--receiver", &receiver_at]);
    inviting.env("XFER_TOKEN", owner_token(home));
    assert_has(&inviting.run().fails(1), "--tokens");
    let code = inviting.args(["--tokens", "tokens"]).run().ok();
    xfer(&laptop, &["join", &code]).run().ok();
    xfer(&laptop, &["doctor"]).run().ok();
}

#[tokio::test]
async fn the_default_name_is_one_that_the_token_covers() {
    let stack = Stack::start().await;
    let repo = stack.repo("app");
    stack.api().register("bob").await;
    for (label, names, start) in
        [("alice", "alice-*", "alice-app-"), ("apps", "ci,app-*", "app-"), ("ci", "ci", "ci")]
    {
        let mut sending = stack.xfer_in(&repo.0, &["send", "bob", "-m", "Hello", "--id", label]);
        sending.env("XFER_TOKEN", stack.add_token(label, names)).run().ok();
        let sender = stack.api().status(label).await.unwrap().handoff.unwrap().sender;
        assert!(sender.starts_with(start), "{sender} for {names}");
    }
}

#[test]
fn joining_says_which_names_change_and_a_new_name_is_made_to_fit_or_refused() {
    let ((hub, _up), home) = (shared_hub(), scratch());
    xfer(&home, &["name", "reviewer"]).run().ok();
    let joined = xfer(&home, &["join", invite(&hub, "alice").trim()]).run();
    assert_has(&joined.stderr, "was reviewer, and is now alice-");
    assert_eq!(xfer(&home, &["name", "reviewer"]).run().ok(), "alice-reviewer\n");
    assert_has(&xfer(&home, &["recv"]).run().fails(3), "no mail for alice-reviewer");

    let exact = xfer(&hub, &["token", "add", "ci"]).run().ok();
    let refused = xfer(&home, &["name", "reviewer"]).env("XFER_TOKEN", exact.trim()).run();
    assert_has(&refused.fails(1), "it covers ci");
}
