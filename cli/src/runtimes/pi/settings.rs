//! Installs the extension where pi finds it.

use std::path::PathBuf;

use anyhow::ensure;
use serde_json::json;

use crate::runtimes::settings::{Change, Plan, Request, folder_in, user_home};

const SOURCES: [(&str, &str); 3] = [
    ("hook.ts", include_str!("../../../pi/hook.ts")),
    ("index.ts", include_str!("../../../pi/index.ts")),
    ("waker.ts", include_str!("../../../pi/waker.ts")),
];

pub(super) fn folder() -> anyhow::Result<PathBuf> {
    folder_in("PI_CODING_AGENT_DIR").map_or_else(|| Ok(user_home()?.join(".pi/agent")), Ok)
}

/// pi has no sandbox and asks for no permission, so there is nothing to allow.
pub(super) fn plan(request: &Request) -> anyhow::Result<Plan> {
    let extension = folder()?.join("extensions/xfer");
    // Such a link leads to a checkout of the user's.
    ensure!(!extension.is_symlink(), "left {} alone: it is a link", extension.display());
    let program = format!("export const PROGRAM = {};\n", json!(request.program));
    let files = SOURCES.into_iter().chain([("program.ts", program.as_str())]);
    let changes = files.map(|(name, text)| Change::own(extension.join(name), text, request.remove));
    let changes = changes.collect::<Result<_, _>>()?;
    Ok(Plan { changes, own_folder: Some(extension), ..Plan::default() })
}
