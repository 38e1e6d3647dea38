//! What `xfer setup` puts in Gemini CLI's settings.

use std::path::PathBuf;

use serde_json::json;

use crate::runtimes::{
    APPROVED_TOOLS,
    settings::{
        Change, Plan, Request, folder_in,
        hooks::{self, Hook},
        json::Json,
        user_home,
    },
};

pub(super) fn folder() -> anyhow::Result<PathBuf> {
    Ok(folder_in("GEMINI_CLI_HOME").map_or_else(user_home, Ok)?.join(".gemini"))
}

pub(super) fn plan(request: &Request) -> anyhow::Result<Plan> {
    let (mut plan, folder) = (Plan::default(), folder()?);
    let settings = Json::edit(folder.join("settings.json"), |settings| {
        settings.mcp_server(request)?;
        hooks::edit(settings, request, "gemini", &wanted_hooks())?;
        let dirs = ["context", "includeDirectories"];
        plan.added_dirs = settings.items(&dirs, &request.allowed_dirs, request.remove)?;
        if settings.get(&["hooksConfig", "enabled"]) == Some(json!(false)) {
            plan.left_to_do = Some("turn `hooksConfig.enabled` on in Gemini CLI's settings");
        }
        Ok(())
    })?;
    let policy = Change::own(folder.join("policies/xfer.toml"), &policy(), request.remove)?;
    plan.changes = vec![settings, policy];
    Ok(plan)
}

fn wanted_hooks() -> Vec<Hook> {
    // Without a name, Gemini shows the whole command while it runs.
    let quick = json!({ "name": "xfer", "timeout": 10_000 });
    let events =
        ["SessionStart", "BeforeAgent", "AfterTool", "AfterModel", "AfterAgent", "Notification"];
    let mut hooks = Vec::from(events.map(|event| Hook::on(event, &quick)));
    hooks.push(Hook { matcher: Some("invoke_agent"), ..Hook::on("BeforeTool", &quick) });
    hooks
}

/// The server's own `trust` setting would approve every tool. The priority is the lowest, so that
/// any rule of the user's wins. Short names under `mcpName` would be warned of as typing errors.
fn policy() -> String {
    format!(
        "# Written by `xfer setup`.\n[[rule]]\ntoolName = {}\n\
         decision = \"allow\"\npriority = 0\n",
        toml_edit::Array::from_iter(APPROVED_TOOLS.map(|tool| format!("mcp_xfer_{tool}")))
    )
}
