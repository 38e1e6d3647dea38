//! What `xfer setup` puts in Claude Code's settings.

use std::path::PathBuf;

use serde_json::json;

use crate::runtimes::{
    APPROVED_TOOLS,
    settings::{
        Plan, Request, folder_in,
        hooks::{self, Hook},
        json::Json,
        user_home,
    },
};

const FOLDER_VARIABLE: &str = "CLAUDE_CONFIG_DIR";
/// The waiter is killed at its limit. This is about the longest that JavaScript's timers allow.
const WAKE_SECONDS: u32 = 2_000_000;

pub(super) fn folder() -> anyhow::Result<PathBuf> {
    folder_in(FOLDER_VARIABLE).map_or_else(|| Ok(user_home()?.join(".claude")), Ok)
}

pub(super) fn plan(request: &Request) -> anyhow::Result<Plan> {
    let mut plan = Plan::default();
    let settings = Json::edit(folder()?.join("settings.json"), |settings| {
        hooks::edit(settings, request, "claude", &wanted_hooks())?;
        settings.items(&["permissions", "allow"], &permissions(request), request.remove)?;
        let dirs = ["permissions", "additionalDirectories"];
        plan.added_dirs = settings.items(&dirs, &request.allowed_dirs, request.remove)?;
        if settings.get(&["disableAllHooks"]) == Some(json!(true)) {
            plan.left_to_do = Some("take `disableAllHooks` out of Claude Code's settings");
        }
        Ok(())
    })?;
    let state = folder_in(FOLDER_VARIABLE).map_or_else(user_home, Ok)?.join(".claude.json");
    plan.changes = vec![settings, Json::edit(state, |state| state.mcp_server(request))?];
    Ok(plan)
}

fn wanted_hooks() -> Vec<Hook> {
    let quick = json!({ "timeout": 10 });
    let waiting = json!({
        "asyncRewake": true,
        "timeout": WAKE_SECONDS,
        "rewakeSummary": "xfer: mail has come",
    });
    let mut hooks = Vec::new();
    for event in ["SessionStart", "UserPromptSubmit", "Stop"] {
        hooks.extend([Hook::on(event, &quick), Hook { wake: true, ..Hook::on(event, &waiting) }]);
    }
    hooks.push(Hook { matcher: Some("mcp__xfer__.*"), ..Hook::on("PreToolUse", &quick) });
    hooks.extend(
        ["PermissionRequest", "PostToolBatch", "StopFailure", "FileChanged"]
            .map(|event| Hook::on(event, &quick)),
    );
    hooks
}

fn permissions(request: &Request) -> Vec<String> {
    let mut documents = String::new();
    for c in request.documents.chars() {
        // The rule is a gitignore pattern.
        documents.extend("\\*?[]".contains(c).then_some('\\').into_iter().chain([c]));
    }
    let tools = APPROVED_TOOLS.iter().map(|tool| format!("mcp__xfer__{tool}"));
    // A path that starts with one slash would be taken from the settings' folder.
    tools.chain([format!("Read(/{documents}/**)")]).collect()
}
