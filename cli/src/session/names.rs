//! The name of a checkout, which its first session takes, and a plain shell there acts under.

use std::{env, fs};

use anyhow::ensure;
use receiver_svc::auth::{self, Scope};
use sha2::{Digest, Sha256};
use svc_base::Home;
use xfer_checkout::Workdir;
use xfer_client::Config;
use xfer_proto::{HandoffId, Name, path};

use super::files;

const NAME_BYTES: usize = 64;
const FOLDER_BYTES: usize = 48;
/// Leaves room for a session's suffix.
const DEFAULT_NAME_BYTES: usize = 56;

/// The name that `xfer name` gave the checkout around `workdir`, or else its default.
pub(crate) fn of_checkout(home: &Home, workdir: &Workdir) -> anyhow::Result<Name> {
    let default = default(home, workdir)?;
    let chosen: Option<String> = files::load(&files::path(home, &default, "name"));
    let chosen = chosen.map(|name| name.parse()).transpose()?;
    Ok(chosen.and_then(|name| fitted(home, name).ok()).unwrap_or(default))
}

/// Every name that `xfer name` has given to a checkout on this machine.
pub(crate) fn chosen(home: &Home) -> Vec<Name> {
    let entries = fs::read_dir(home.sessions()).into_iter().flatten().flatten();
    let named = entries.map(|it| it.path()).filter(|it| it.extension() == Some("name".as_ref()));
    named.filter_map(|file| files::load::<String>(&file)?.parse().ok()).collect()
}

/// The names that the token covers. None for all of them.
fn scope(home: &Home) -> Option<Scope> {
    auth::scope_of(&Config::load(home).ok()?.token?)
}

pub(crate) fn is_covered(home: &Home, name: Name) -> bool {
    scope(home).is_none_or(|scope| scope.covers(&name))
}

/// `name`, behind the token's prefix if it needs that. Fails if the token cannot cover it so.
pub(crate) fn fitted(home: &Home, name: Name) -> anyhow::Result<Name> {
    let Some(scope) = scope(home) else { return Ok(name) };
    let fitted = scope.fit(name, NAME_BYTES);
    ensure!(fitted.ends_with(&*name), "your token does not cover {name}; it covers {scope}");
    Ok(fitted)
}

pub(crate) fn choose(home: &Home, workdir: &Workdir, name: Name) -> anyhow::Result<()> {
    Ok(files::save(&files::path(home, &default(home, workdir)?, "name"), &name.to_string())?)
}

/// The checkout's folder name and a hash of where it is, so that no two checkouts share one.
/// A token that would not cover it puts its own prefix in front.
fn default(home: &Home, workdir: &Workdir) -> anyhow::Result<Name> {
    let workspace = workdir.workspace();
    let machine =
        if workspace.machine_id.is_empty() { &workspace.machine } else { &workspace.machine_id };
    let hash = Sha256::new().chain_update(machine).chain_update(workspace.top()).finalize();
    let is_kept = |c: char| c.is_ascii_alphanumeric() || "._".contains(c);
    let words = path::folder_name(workspace.top()).split(|c| !is_kept(c)).filter(|w| !w.is_empty());
    let folder = words.collect::<Vec<_>>().join("-");
    let folder = folder.trim_start_matches(|c: char| !c.is_ascii_alphanumeric());
    let folder =
        if folder.is_empty() { "agent" } else { &folder[..folder.len().min(FOLDER_BYTES)] };
    let name = format!("{folder}-{}", hex::encode(&hash[..3])).parse()?;
    Ok(scope(home).map_or(name, |scope| scope.fit(name, DEFAULT_NAME_BYTES)))
}

/// The handoff being handled, if this process is inside a `listen --exec` handler of `name`.
pub(crate) fn handled_by(name: Name) -> Option<HandoffId> {
    let listener: Name = env::var("XFER_NAME").ok()?.parse().ok()?;
    env::var("XFER_ID").ok()?.parse().ok().filter(|_| listener == name)
}
