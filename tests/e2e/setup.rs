//! `xfer setup` on the settings files that people really have.

use std::{
    collections::BTreeMap,
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::{Value, json};
use tempfile::TempDir;
use xfer_tests::{Finished, Run, assert_has, assert_lacks, program, scratch};

const ALL: [&str; 4] = ["claude", "codex", "gemini", "pi"];
const CLAUDE: &str = ".claude/settings.json";
const CODEX: &str = ".codex/config.toml";
const GEMINI: &str = ".gemini/settings.json";

const OWN_JSON: &str = r#"{
    // Mine.
    "theme": "dark",
    "hooks": {
        "Stop": [
            { "hooks": [{ "type": "command", "command": "say done" }] }
        ]
    },
    "permissions": {
        "allow": [
            "Bash(make:*)" // Often.
        ]
    },
    "editor": 1.50
}
"#;
const OWN_TOML: &str = "# Mine.\nmodel   = 'big' # Slow.\n\n[mcp_servers.docs]\ncommand = \"docs\"\n\n\
                        [tui]\nanimations = false\n";

/// A home folder, with no runtime on `PATH`.
struct User(TempDir);

impl User {
    fn with(files: &[(&str, &str)]) -> Self {
        let user = Self(scratch());
        for (name, text) in files {
            fs::create_dir_all(user.path(name).parent().unwrap()).unwrap();
            fs::write(user.path(name), text).unwrap();
        }
        user
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn xfer(&self, command: &str) -> Command {
        let mut xfer = program("xfer", self.0.path());
        xfer.arg(command).env("XFER_HOME", self.path("state")).env("PATH", self.path("bin"));
        xfer
    }

    fn setup(&self, args: &[&str]) -> Finished {
        self.xfer("setup").args(args).run()
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.text(name)).unwrap()
    }

    /// Every file but xfer's own state.
    fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let (mut files, mut dirs) = (BTreeMap::new(), vec![self.0.path().to_owned()]);
        while let Some(dir) = dirs.pop() {
            for path in fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()) {
                if !path.is_dir() {
                    files.insert(path.clone(), fs::read(path).unwrap());
                } else if path != self.path("state") {
                    dirs.push(path);
                }
            }
        }
        files
    }
}

/// The commands of an event's hooks, with the program's folder left out.
fn commands(settings: &Value, event: &str) -> Vec<String> {
    let groups = settings["hooks"][event].as_array().unwrap();
    let hooks = groups.iter().flat_map(|group| group["hooks"].as_array().unwrap());
    let lines = hooks.map(|hook| hook["command"].as_str().unwrap());
    lines.map(|line| line.rsplit('/').next().unwrap().to_owned()).collect()
}

fn keeps_lines_in_order(old: &str, new: &str) -> bool {
    let mut rest = new;
    let mut parts = old.lines().flat_map(|line| line.split(" //"));
    parts.all(|part| rest.split_once(part).map(|(_, after)| rest = after).is_some())
}

#[test]
fn the_users_settings_survive_a_second_run_changes_nothing_and_remove_undoes_it() {
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    for save in [str::to_owned, windows] {
        let (json, toml) = (save(OWN_JSON), save(OWN_TOML));
        let files =
            [(CLAUDE, &*json), (GEMINI, &json), (".codex/hooks.json", &json), (CODEX, &toml)];
        let user = User::with(&files);
        let before = user.files();

        user.setup(&["claude", "codex", "gemini", "pi", "--allow-dir", "."]).ok();
        for (name, old) in files {
            let new = user.text(name);
            assert_has(&new, "xfer");
            assert!(keeps_lines_in_order(old, &new), "{new}");
            let crlf_lines = if old.contains('\r') { new.matches('\n').count() } else { 0 };
            assert_eq!(new.matches("\r\n").count(), crlf_lines, "{name}");
        }

        let installed = user.files();
        assert_eq!(user.setup(&[]).ok().matches("unchanged").count(), 4);
        assert_eq!(user.files(), installed);

        user.setup(&["--remove"]).ok();
        for (name, old) in files {
            assert_eq!(user.text(name), old);
        }
        assert_eq!(user.files(), before);
    }
}

#[test]
fn it_finds_runtimes_by_program_or_folder_and_a_dry_run_writes_nothing() {
    assert_has(&User::with(&[]).setup(&[]).fails(1), "found none");

    let user = User::with(&[("bin/codex", ""), (GEMINI, "{}")]);
    fs::set_permissions(user.path("bin/codex"), Permissions::from_mode(0o755)).unwrap();
    let before = user.files();
    assert_eq!(
        user.setup(&["--dry-run"]).ok(),
        "codex   would change  ~/.codex/config.toml, ~/.codex/hooks.json\n\
         gemini  would change  ~/.gemini/settings.json, ~/.gemini/policies/xfer.toml\n"
    );
    assert_eq!(user.files(), before);
    assert!(!user.path("state").exists());
    assert_has(&user.setup(&[]).ok(), "start Codex, and trust the new hooks");
}

#[test]
fn tools_that_touch_the_users_files_are_not_approved() {
    let user = User::with(&[]);
    user.setup(&ALL).ok();
    for name in [CLAUDE, CODEX, ".gemini/policies/xfer.toml"] {
        assert_has(&user.text(name), "reply");
        for wider in
            ["send_files", "apply", "\"mcp__xfer\"", "default_tools", "Directories", "roots"]
        {
            assert_lacks(&user.text(name), wider);
        }
    }
    assert_lacks(&user.text(GEMINI), "trust");
}

#[test]
fn a_file_that_cannot_be_used_is_named_and_its_runtime_is_left_alone() {
    for (name, text, cause) in [
        (CLAUDE, &b"{\n\"a\": 1\n\"b\": 2}"[..], "not valid JSON"),
        (CLAUDE, b"[]", "not a JSON object"),
        (CLAUDE, br#"{"hooks": []}"#, "`hooks` is not an object"),
        (CLAUDE, br#"{"permissions": {"allow": "all"}}"#, "`permissions.allow` is not a list"),
        (CLAUDE, br#"{"hooks": {}, "hooks": {}}"#, "`hooks` twice"),
        (".claude.json", b"\xff\xfe{\0}\0", "not UTF-8"),
        (CODEX, b"a = 1\nkey = \"secret", "not valid TOML: line 2"),
        (CODEX, b"mcp_servers = 1", "`mcp_servers` is not a table"),
    ] {
        let user = User::with(&[(name, "")]);
        fs::write(user.path(name), text).unwrap();
        let error =
            user.setup(&[if name == CODEX { "codex" } else { "claude" }, "gemini"]).fails(1);
        assert_has(&error, &format!("left {} alone", user.path(name).display()));
        assert_has(&error, cause);
        assert_lacks(&error, "secret");
        let mut files = user.files();
        assert_eq!(files.remove(&user.path(name)).unwrap(), text);
        assert!(
            files.keys().all(|file| file.starts_with(user.path(".gemini"))) && files.len() == 2
        );
    }
}

#[test]
fn hooks_that_name_no_runtime_are_replaced_and_the_users_flags_are_kept() {
    let hook = |line: &str| json!({ "type": "command", "command": line });
    let pasted = json!({ "hooks": {
        "SessionStart": [{ "hooks": [hook("xfer hook")] }, { "hooks": [hook("xfer hook --wake")] }],
        "Stop": [{ "hooks": [hook("xfer hook")] }, { "hooks": [hook("say done"), hook("xfer hook --wake")] }],
    }});
    let server = "[mcp_servers.xfer]\ncommand = \"xfer\"\nargs = [\"mcp\", \"--as\", \"bob\"]\n\
                  env_vars = [\"XFER_HOME\", \"MINE\"]\n";
    let pasted = pasted.to_string();
    let user = User::with(&[(CLAUDE, &pasted), (".codex/hooks.json", &pasted), (CODEX, server)]);
    user.setup(&[]).ok();

    let (plain, wake) = ("xfer hook --runtime claude", "xfer hook --runtime claude --wake");
    assert_eq!(commands(&user.json(CLAUDE), "SessionStart"), [plain, wake]);
    assert_eq!(commands(&user.json(CLAUDE), "Stop"), [plain, "say done", wake]);
    let codex = user.json(".codex/hooks.json");
    assert_eq!(commands(&codex, "SessionStart"), ["xfer hook --runtime codex"]);
    assert_has(&user.text(CODEX), "/xfer\"\nargs = [\"mcp\", \"--as\", \"bob\"]");
    assert_has(&user.text(CODEX), "[\"XFER_HOME\", \"MINE\", \"XFER_NAME\"");
}

#[test]
fn removing_leaves_the_folders_that_are_the_users_even_when_they_are_empty() {
    let (home, state) = (scratch(), scratch());
    let chosen = home.path().join("chosen");
    for folder in [None, Some(&chosen)] {
        folder.iter().for_each(|folder| fs::create_dir(folder).unwrap());
        for args in [&["claude"][..], &["--remove"]] {
            let mut setup = program("xfer", home.path());
            setup.arg("setup").args(args).env("XFER_HOME", state.path()).env("PATH", "");
            setup.envs(folder.map(|folder| ("CLAUDE_CONFIG_DIR", folder))).run().ok();
        }
        let left = fs::read_dir(folder.map_or(home.path(), |folder| folder)).unwrap();
        assert_eq!(left.count(), 0);
    }
}

#[test]
fn a_link_and_a_mode_are_kept_and_a_read_only_file_is_left() {
    let user =
        User::with(&[("dotfiles/claude.json", "{}\n"), (".claude/other", ""), (GEMINI, "{}")]);
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    symlink("../dotfiles/claude.json", user.path(CLAUDE)).unwrap();
    fs::set_permissions(user.path(CLAUDE), Permissions::from_mode(0o664)).unwrap();
    fs::set_permissions(user.path(GEMINI), Permissions::from_mode(0o444)).unwrap();

    assert_has(&user.setup(&[]).fails(1), "settings.json alone: it is read-only");
    assert_has(&user.text("dotfiles/claude.json"), "xfer hook");
    assert_eq!((mode(&user.path(CLAUDE)), mode(&user.path(".claude.json"))), (0o664, 0o600));

    user.setup(&["--remove"]).ok();
    assert!(user.path(CLAUDE).is_symlink());
    assert_eq!(user.json(CLAUDE), json!({}));
}

#[test]
fn each_runtimes_own_folder_variable_is_followed() {
    let user = User::with(&[]);
    let variables = ["CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "PI_CODING_AGENT_DIR"];
    let folders = ALL.map(|name| user.path(name));
    user.xfer("setup").args(ALL).envs(variables.into_iter().zip(&folders)).run().ok();
    for name in [
        "claude/settings.json",
        "claude/.claude.json",
        "codex/config.toml",
        "gemini/.gemini/settings.json",
        "pi/extensions/xfer/index.ts",
    ] {
        assert_has(&user.text(name), "xfer");
    }
    assert!(user.files().keys().all(|file| folders.iter().any(|folder| file.starts_with(folder))));
}

#[test]
fn remove_takes_back_only_the_folders_that_setup_allowed() {
    let user = User::with(&[("src/a \"b\"/file", ""), ("mine/file", ""), (CLAUDE, "")]);
    let (mine, odd) = (user.path("mine"), user.path("src/a \"b\""));
    let own = json!({ "permissions": { "additionalDirectories": [mine] } });
    fs::write(user.path(CLAUDE), own.to_string()).unwrap();
    assert_has(&user.setup(&["--allow-dir", "missing"]).fails(2), "No such file");

    user.setup(&["--allow-dir", "mine", "--allow-dir", "src/a \"b\""]).ok();
    user.setup(&[]).ok();
    assert_eq!(user.json(CLAUDE)["permissions"]["additionalDirectories"], json!([mine, odd]));
    user.setup(&["--remove"]).ok();
    assert_eq!(user.json(CLAUDE), own);
}

#[test]
fn doctor_tells_which_runtimes_are_set_up() {
    let user = User::with(&[(CLAUDE, "{}"), (GEMINI, "{}")]);
    user.setup(&["claude"]).ok();
    let hub = user.xfer("up").arg("--no-tcp").start();
    hub.stdout_with("xfer is up");
    let report = user.xfer("doctor").run().ok();
    assert_has(&report, "claude is set up");
    assert_has(&report, "gemini is not set up");
    assert_lacks(&report, "codex");

    fs::write(user.path(CLAUDE), user.text(CLAUDE).replace("PostToolBatch", "Other")).unwrap();
    assert_has(&user.xfer("doctor").run().fails(1), "run `xfer setup claude`");
}
