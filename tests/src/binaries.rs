//! Builds the real programs, so that no test runs a stale one.

use std::{
    env,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::LazyLock,
};

/// `CARGO_BIN_EXE_*` covers only a test's own package, so this asks cargo. It is quick when the
/// programs are up to date. `XFER_BIN_DIR` names programs to use instead.
static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
    if let Some(dir) = env::var_os("XFER_BIN_DIR") {
        return std::path::absolute(dir).unwrap();
    }
    let mut cargo = Command::new(env!("CARGO"));
    // `--examples` brings in the features of dev-dependencies, so the test build is reused.
    cargo.args([
        "build",
        "--workspace",
        "--bins",
        "--examples",
        "--message-format=json-render-diagnostics",
    ]);
    if !cfg!(debug_assertions) {
        cargo.arg("--release");
    }
    // Build scripts that watch these would otherwise run again on every call.
    for (name, _) in env::vars()
        .filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
    {
        cargo.env_remove(name);
    }
    let built = cargo.current_dir(env!("CARGO_MANIFEST_DIR")).output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    let messages =
        serde_json::Deserializer::from_slice(&built.stdout).into_iter::<serde_json::Value>();
    let executable =
        messages.flatten().find_map(|message| Some(PathBuf::from(message["executable"].as_str()?)));
    executable.unwrap().parent().unwrap().to_owned()
});

/// One of the last release's programs. It finds the others of that release first.
pub fn released(name: &str, home: &Path) -> Command {
    let dir = env::var("XFER_RELEASED_BIN_DIR").expect("XFER_RELEASED_BIN_DIR is not set");
    let mut command = program(&format!("{dir}/{name}"), home);
    command.env("PATH", format!("{dir}:{}", env::var("PATH").unwrap()));
    command
}

/// A command for `xfer`, `sender-svc`, `receiver-svc` or a system program. Its environment has
/// nothing of the developer's: `home` is both its home folder and its `XFER_HOME`.
pub fn program(name: &str, home: &Path) -> Command {
    let system = env::var_os("PATH").unwrap_or_default();
    let path =
        env::join_paths([BUILT.clone()].into_iter().chain(env::split_paths(&system))).unwrap();
    // Given a bare name and another PATH, a spawn forks this whole process first.
    let mut command =
        Command::new(Some(BUILT.join(name)).filter(|ours| ours.exists()).unwrap_or(name.into()));
    command.env_clear().env("PATH", path).env("HOME", home).env("XFER_HOME", home);
    command.current_dir(home).stdin(Stdio::null());
    command
}
