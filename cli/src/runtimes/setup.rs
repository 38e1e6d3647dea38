//! Which runtimes are installed, and what joining each to xfer would take now.

use std::{env, path::PathBuf};

use anyhow::bail;
use svc_base::Home;

use crate::runtimes::{
    Runtime, claude, codex, gemini, pi,
    settings::{Plan, Request, text_of},
};

impl Runtime {
    /// An editor may bring a runtime that is not on `PATH`, but it still has its folder.
    pub(crate) fn is_installed(self) -> bool {
        which::which(self.name()).is_ok() || self.folder().is_ok_and(|folder| folder.is_dir())
    }

    fn folder(self) -> anyhow::Result<PathBuf> {
        match self {
            Self::Claude => claude::settings::folder(),
            Self::Codex => codex::settings::folder(),
            Self::Gemini => gemini::settings::folder(),
            Self::Pi => pi::settings::folder(),
        }
    }

    /// Holds only the changes that are needed.
    pub(crate) fn plan(self, request: &Request) -> anyhow::Result<Plan> {
        let mut plan = match self {
            Self::Claude => claude::settings::plan(request),
            Self::Codex => codex::settings::plan(request),
            Self::Gemini => gemini::settings::plan(request),
            Self::Pi => pi::settings::plan(request),
        }?;
        plan.changes.retain(|change| change.is_needed());
        Ok(plan)
    }

    /// Fails, with the cure, unless its settings are as this program would make them.
    pub(crate) fn check(self, home: &Home) -> anyhow::Result<()> {
        let plan = self.plan(&request(home)?)?;
        if let Some(change) = plan.changes.first() {
            bail!("{} is out of date; run `xfer setup {}`", change.path.display(), self.name());
        }
        plan.left_to_do.map_or(Ok(()), |step| bail!("{} gets no mail yet: {step}", self.name()))
    }
}

/// A request to put this very program in, with no folders allowed.
pub(crate) fn request(home: &Home) -> anyhow::Result<Request> {
    let running = env::current_exe()?.canonicalize()?;
    // The name on PATH is often a link that outlives an upgrade, which its target does not.
    let on_path = which::which("xfer").ok().filter(|link| link.is_absolute());
    let on_path = on_path.filter(|link| link.canonicalize().is_ok_and(|file| file == running));
    Ok(Request {
        remove: false,
        program: text_of(&on_path.unwrap_or(running))?,
        documents: text_of(&home.documents())?,
        allowed_dirs: Vec::new(),
    })
}
