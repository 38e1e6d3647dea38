//! The local hub that starts by itself after `xfer setup`.

use std::{
    fs::{self, File},
    path::Path,
    process::Command,
    time::SystemTime,
};

use tempfile::TempDir;
use xfer_tests::{Process, Run, assert_has, assert_lacks, free_port, program, scratch, until};

/// A home in which `xfer setup` has run. Its hub ends with it.
struct Machine(TempDir);

impl Machine {
    fn new() -> Self {
        let machine = Self(scratch());
        machine.xfer(&["setup", "claude"]).run().ok();
        machine
    }

    fn home(&self) -> &Path {
        self.0.path()
    }

    fn xfer(&self, args: &[&str]) -> Command {
        let mut xfer = program("xfer", self.home());
        xfer.args(args);
        xfer
    }

    fn up(&self, args: &[&str]) -> Process {
        let hub = self.xfer(&["up", "--no-tcp"]).args(args).start();
        hub.stdout_with("xfer is up");
        hub
    }

    fn has_hub(&self) -> bool {
        File::open(self.home().join("hub.lock")).is_ok_and(|lock| lock.try_lock().is_err())
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        self.xfer(&["setup", "--remove"]).run();
    }
}

#[test]
fn many_clients_at_once_start_one_hub_and_remove_ends_it() {
    let machine = Machine::new();
    assert!(!machine.has_hub());
    let names: Vec<_> = (0..12).map(|n| format!("agent-{n}")).collect();
    let clients: Vec<_> =
        names.iter().map(|n| machine.xfer(&["agents", "add", n]).start()).collect();
    for mut client in clients {
        // This also waits for its pipes to close, so the hub holds none of them.
        client.finish().ok();
    }
    assert_eq!(machine.xfer(&["agents"]).run().ok().matches("agent-").count(), names.len());
    // A second hub would have said here that the store is in use.
    assert_eq!(fs::read_to_string(machine.home().join("hub.log")).unwrap(), "");

    machine.xfer(&["setup", "--remove"]).run().ok();
    assert!(!machine.has_hub());
    assert_has(&machine.xfer(&["agents"]).run().fails(4), "xfer up");
}

#[test]
fn nothing_starts_for_a_client_of_another_hub() {
    let machine = Machine::new();
    let other = machine.home().join("other.sock");
    fs::write(machine.home().join("config.toml"), format!("receiver = 'unix:{}'", other.display()))
        .unwrap();
    machine.xfer(&["agents"]).run().fails(4);
    assert!(!machine.home().join("hub.lock").exists());
}

#[test]
fn xfer_up_takes_over_and_a_listener_rides_through_both_changes() {
    let machine = Machine::new();
    machine.xfer(&["agents", "add", "bob"]).run().ok();
    let listener = machine.xfer(&["listen", "--as", "bob"]).start();
    let deliver = |text| {
        machine.xfer(&["send", "bob", "-m", text]).run().ok();
        listener.stdout_with(text)
    };
    deliver("Before");

    let mut hub = machine.up(&["--envelope-note", "Mind the gap."]);
    deliver("During");
    assert_has(&machine.xfer(&["up", "--no-tcp"]).run().fails(1), "another");
    assert!(hub.is_running());

    hub.kill();
    // The hub that follows has the flags of `xfer up`.
    machine.xfer(&["agents", "add", "carol"]).run().ok();
    machine.xfer(&["send", "carol", "-m", "Hello"]).run().ok();
    assert_has(&machine.xfer(&["recv", "--as", "carol"]).run().ok(), "Mind the gap.");
    deliver("After");
}

#[tokio::test]
async fn it_ends_when_unused_but_not_while_an_agent_is_online() {
    let machine = Machine::new();
    let mut hub = machine.up(&["--on-demand", "3s"]);
    let mut listener = machine.xfer(&["listen", "--as", "bob"]).start();

    // More than twice the time for which it may be unused.
    tokio::time::sleep(std::time::Duration::from_secs(7)).await;
    assert!(hub.is_running());
    listener.terminate();
    hub.finish().ok();
}

#[tokio::test]
async fn it_ends_when_its_program_is_replaced() {
    let machine = Machine(scratch());
    let copy = machine.home().join("xfer");
    // By another process, since a file that this one has had open for writing may not run.
    Command::new("cp").arg(machine.xfer(&[]).get_program()).arg(&copy).run().ok();
    program(copy.to_str().unwrap(), machine.home()).args(["setup", "claude"]).run().ok();
    machine.xfer(&["agents", "add", "bob"]).run().ok();
    assert!(machine.has_hub());

    File::open(&copy).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    until("the old hub ends", async || !machine.has_hub()).await;
    assert_has(&machine.xfer(&["agents"]).run().ok(), "bob");
}

#[test]
fn it_makes_way_for_another_when_its_sockets_are_deleted() {
    let machine = Machine::new();
    machine.xfer(&["agents", "add", "bob"]).run().ok();
    for sockets in [&["sender.sock"][..], &["sender.sock", "receiver.sock", "hub.sock"]] {
        sockets.iter().for_each(|name| fs::remove_file(machine.home().join(name)).unwrap());
        machine.xfer(&["send", "bob", "-m", "Hello"]).run().ok();
    }
}

#[test]
fn its_log_outlasts_a_restart_is_bounded_and_is_named_by_doctor() {
    let machine = Machine::new();
    let log = machine.home().join("hub.log");
    fs::write(&log, "Its last words\n").unwrap();
    assert_has(&machine.xfer(&["doctor"]).run().ok(), log.to_str().unwrap());
    assert_has(&fs::read_to_string(&log).unwrap(), "Its last words");

    machine.up(&[]).kill();
    fs::write(&log, "Its last words\n".repeat(100_000)).unwrap();
    machine.xfer(&["agents"]).run().ok();
    assert_eq!(fs::read_to_string(&log).unwrap(), "");
    assert_has(&fs::read_to_string(log.with_added_extension("old")).unwrap(), "Its last words");
}

#[test]
fn every_setting_of_xfer_up_lasts_until_it_is_changed_or_reset() {
    let machine = Machine::new();
    let share = format!("localhost:{}", free_port());
    let note_in_envelope = || {
        machine.xfer(&["send", "bob", "-m", "Hello"]).run().ok();
        machine.xfer(&["recv", "--as", "bob"]).run().ok().lines().last().unwrap().to_owned()
    };
    let flags = ["--envelope-note", "First", "--store", "sqlite:own.db", "--share", &share];
    let mut hub = machine.up(&flags);
    machine.xfer(&["agents", "add", "bob"]).run().ok();
    hub.terminate().ok();

    for (flags, note) in [(&[][..], "First"), (&["--envelope-note", "Second"], "Second")] {
        // From elsewhere, the store's relative path still means the same file.
        let mut hub = machine.xfer(&["up", "--no-tcp"]).args(flags).current_dir("/").start();
        assert_has(&hub.stdout_with("try:"), &format!("shared at {share}"));
        assert_eq!(note_in_envelope(), note);
        hub.terminate().ok();
    }
    assert_eq!(note_in_envelope(), "Second");

    assert_lacks(&machine.up(&["--reset"]).stdout_with("try:"), "shared");
    assert_lacks(&machine.xfer(&["agents"]).run().ok(), "bob");
}

#[test]
#[ignore = "needs the last release's programs in XFER_RELEASED_BIN_DIR; .ci/run builds them"]
fn the_settings_that_the_last_release_kept_still_hold() {
    let machine = Machine::new();
    let share = format!("localhost:{}", free_port());
    let mut old = xfer_tests::released("xfer", machine.home());
    let mut old = old.args(["up", "--no-tcp", "--retention", "30d", "--share", &share]).start();
    old.stdout_with("xfer is up");
    old.terminate().ok();

    let said = machine.up(&[]).stdout_with("try:");
    assert!(said.contains("--retention") && said.contains(&share), "{said}");
    drop(machine.up(&["--unshare"]));
    assert_lacks(&machine.up(&[]).stdout_with("try:"), &share);
}

#[test]
fn a_handler_finds_a_relative_home_from_any_directory() {
    let machine = Machine::new();
    let mut listen =
        machine.xfer(&["listen", "--as", "bob", "--exec", "cd / && xfer reply $XFER_ID -m Here"]);
    let listener = listen.env("XFER_HOME", ".").start();
    listener.stderr_with("listening as bob");
    assert_eq!(
        machine.xfer(&["send", "bob", "-m", "Where?", "--wait", "reply"]).run().ok(),
        "Here"
    );
}

#[test]
fn it_backs_an_old_store_up_before_migrating_it() {
    let machine = Machine::new();
    fs::copy("fixtures/format-1.sqlite", machine.home().join("xfer.db")).unwrap();
    machine.xfer(&["agents"]).run().ok();
    assert!(machine.home().join("xfer.db.format-1").exists());
}

#[test]
fn a_hub_that_cannot_start_gives_the_client_its_reason() {
    let machine = Machine::new();
    fs::write(machine.home().join("xfer.db"), "Not a store. ".repeat(1000)).unwrap();
    assert_has(&machine.xfer(&["agents"]).run().fails(1), "xfer.db");
}
