//! What `xfer setup` puts in Codex's settings.

use std::path::{Path, PathBuf};

use anyhow::Context;
use serde_json::json;
use toml_edit::{Array, DocumentMut, InlineTable, Item, Table, TableLike, value};

use crate::runtimes::{
    APPROVED_TOOLS,
    settings::{
        Change, Plan, Request, folder_in,
        hooks::{self, Hook},
        json::Json,
        user_home,
    },
};

const SERVERS: &str = "mcp_servers";
const SANDBOX: &str = "sandbox_workspace_write";
const ROOTS: &str = "writable_roots";
/// Codex gives an MCP server only the variables that are named. git needs the last ones to find
/// the user's settings, and so the files that they ignore.
const VARIABLES: [&str; 13] = [
    "XFER_HOME",
    "XFER_NAME",
    "XFER_ID",
    "XFER_CHECKOUTS",
    "XDG_STATE_HOME",
    "XFER_SENDER",
    "XFER_RECEIVER",
    "XFER_TOKEN",
    "XFER_CA_FILE",
    "XDG_CONFIG_HOME",
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_SYSTEM",
    "GIT_CONFIG_NOSYSTEM",
];

pub(super) fn folder() -> anyhow::Result<PathBuf> {
    folder_in("CODEX_HOME").map_or_else(|| Ok(user_home()?.join(".codex")), Ok)
}

pub(super) fn plan(request: &Request) -> anyhow::Result<Plan> {
    let (mut plan, folder) = (Plan::default(), folder()?);
    let hooks = Json::edit(folder.join("hooks.json"), |settings| {
        hooks::edit(settings, request, "codex", &wanted_hooks())
    })?;
    let config = Change::edit(folder.join("config.toml"), |text| {
        let mut config: DocumentMut = text.parse().map_err(|error| invalid(text, &error))?;
        let before = config.to_string();
        if request.remove {
            remove(&mut config, &request.allowed_dirs);
        } else {
            plan.added_dirs = install(&mut config, request)?;
        }
        plan.left_to_do = left_to_do(&config, &hooks);
        let after = config.to_string();
        Ok(if after == before { text.to_owned() } else { after })
    })?;
    plan.changes = vec![config, hooks];
    Ok(plan)
}

fn wanted_hooks() -> Vec<Hook> {
    let (quick, brief) = (json!({ "timeout": 10 }), json!({ "timeout": 3 }));
    let events = ["SessionStart", "UserPromptSubmit", "PermissionRequest", "PostToolUse", "Stop"];
    let mut hooks = Vec::from(events.map(|event| Hook::on(event, &quick)));
    hooks.push(Hook { matcher: Some(super::QUESTION_TOOL), ..Hook::on("PreToolUse", &quick) });
    // Codex limits these two hooks to 3 s.
    hooks.extend(["Interrupt", "SessionEnd"].map(|event| Hook::on(event, &brief)));
    hooks
}

/// The error's own text would quote the line, which may hold a key.
fn invalid(text: &str, error: &toml_edit::TomlError) -> anyhow::Error {
    let line = xfer_proto::text::line_at(text, error.span().map_or(0, |span| span.start));
    anyhow::anyhow!("it is not valid TOML: line {line}: {}", error.message())
}

/// Returns the folders that it made writable.
fn install(config: &mut DocumentMut, request: &Request) -> anyhow::Result<Vec<String>> {
    let server = table(table(config.as_table_mut(), SERVERS)?, "xfer")?;
    if server.get("command").and_then(Item::as_str) != Some(&request.program) {
        *server.entry("command").or_insert(Item::None) = value(&request.program);
    }
    server.entry("args").or_insert(value(Array::from_iter(["mcp"])));
    add(server, "env_vars", &VARIABLES.map(String::from))?;
    let tools = table(server, "tools")?;
    for tool in APPROVED_TOOLS {
        if !tools.contains_key(tool) {
            tools.insert(tool, value(InlineTable::from_iter([("approval_mode", "approve")])));
        }
    }
    if request.allowed_dirs.is_empty() {
        return Ok(Vec::new());
    }
    add(table(config.as_table_mut(), SANDBOX)?, ROOTS, &request.allowed_dirs)
}

fn remove(config: &mut DocumentMut, dirs: &[String]) {
    if let Some(servers) = config.get_mut(SERVERS).and_then(Item::as_table_like_mut) {
        servers.remove("xfer");
    }
    if !dirs.is_empty()
        && let Some(sandbox) = config.get_mut(SANDBOX).and_then(Item::as_table_like_mut)
        && let Some(roots) = sandbox.get_mut(ROOTS).and_then(Item::as_array_mut)
    {
        roots.retain(|root| !dirs.iter().any(|dir| root.as_str() == Some(dir)));
        if roots.is_empty() {
            sandbox.remove(ROOTS);
        }
        if sandbox.is_empty() {
            config.remove(SANDBOX);
        }
    }
}

/// The table under `key`, made if it is missing.
fn table<'a>(parent: &'a mut dyn TableLike, key: &str) -> anyhow::Result<&'a mut dyn TableLike> {
    if !parent.contains_key(key) {
        let mut table = Table::new();
        table.set_implicit(true);
        parent.insert(key, Item::Table(table));
    }
    let table = parent.get_mut(key).and_then(Item::as_table_like_mut);
    table.with_context(|| format!("`{key}` is not a table"))
}

/// Returns those of `items` that the list under `key` lacked.
fn add(table: &mut dyn TableLike, key: &str, items: &[String]) -> anyhow::Result<Vec<String>> {
    let list = table.entry(key).or_insert(value(Array::new())).as_array_mut();
    let list = list.with_context(|| format!("`{key}` is not a list"))?;
    let mut missing = items.to_vec();
    missing.retain(|item| !list.iter().any(|present| present.as_str() == Some(item)));
    list.extend(&missing);
    Ok(missing)
}

fn left_to_do(config: &DocumentMut, hooks: &Change) -> Option<&'static str> {
    let setting = |table: &str, key: &str| config.get(table)?.get(key);
    if setting("features", "hooks").and_then(Item::as_bool) == Some(false) {
        return Some("turn `features.hooks` on in Codex's config.toml");
    }
    // Codex notes each hook that the user has trusted, as FILE:EVENT:GROUP:HOOK.
    let is_for_interrupt = |key: &str| {
        key.split_once(":interrupt:")
            .is_some_and(|(file, _)| Path::new(file).ends_with("hooks.json"))
    };
    let trusted = setting("hooks", "state").and_then(Item::as_table_like);
    let is_trusted =
        trusted.is_some_and(|hooks| hooks.iter().any(|(key, _)| is_for_interrupt(key)));
    (hooks.is_needed() || !is_trusted)
        .then_some("start Codex, and trust the new hooks when it asks")
        .or_else(super::noisy_shell)
}
