//! What makes a handoff valid, whichever service reads it.

use std::time::Duration;

use crate::{
    HandoffId, Invalid, Name, limits, stamp, text,
    v1::{
        Attachment, EditTarget, Handoff, Kind, SessionStatus, StallCause, Workspace,
        handoff::Origin,
    },
};

/// The typed fields of a handoff that has passed [`Handoff::check`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Route {
    pub id: HandoffId,
    pub sender: Name,
    pub recipient: Name,
    pub reply_to: Option<HandoffId>,
    pub retry_of: Option<HandoffId>,
    pub ttl: Option<Duration>,
}

impl Handoff {
    /// Checks every field, assigns an id where there is none, and folds what the contract folds.
    pub fn check(&mut self) -> Result<Route, Invalid> {
        if self.id.is_empty() {
            self.id = HandoffId::generate().as_str().to_owned();
        }
        let route = Route {
            id: HandoffId::parse("id", &self.id)?,
            sender: Name::parse("sender", &self.sender)?,
            recipient: Name::parse("recipient", &self.recipient)?,
            reply_to: HandoffId::parse_optional("reply_to", &self.reply_to)?,
            retry_of: HandoffId::parse_optional("retry_of", &self.retry_of)?,
            ttl: self.ttl.map(check_ttl).transpose()?,
        };
        for name in [&mut self.id, &mut self.sender, &mut self.recipient, &mut self.reply_to] {
            name.make_ascii_lowercase();
        }
        self.retry_of.make_ascii_lowercase();
        check_document(stamp::strip(&self.document))?;
        self.summary = text::fold(&self.summary);
        let summary_chars = self.summary.chars().count();
        Invalid::check_size("summary", summary_chars, limits::SUMMARY_CHARS, "characters")?;
        Kind::try_from(self.kind).map_err(|_| Invalid::new("kind", "is not a known kind"))?;
        EditTarget::try_from(self.edit_target)
            .map_err(|_| Invalid::new("edit_target", "is not a known target"))?;
        Attachment::check_all(&self.attachments)?;
        // Only receiver-svc sets these.
        for mark in
            [&mut self.on_behalf_of, &mut self.thread, &mut self.person, &mut self.passed_on_by]
        {
            mark.clear();
        }
        self.other_person = false;
        check_origin(self.origin.as_mut())?;
        self.changes.iter().try_for_each(|changes| changes.check(self))?;
        Ok(route)
    }

    /// Passes if `Transfer` can carry it. Only `Upload` brings the bytes of attachments.
    pub fn check_no_attachments(&self) -> Result<(), Invalid> {
        if self.attachments.is_empty() {
            return Ok(());
        }
        Err(Invalid::new("attachments", "cannot travel by Transfer; send this handoff with Upload"))
    }

    /// The sender's workspace, if the sender is an agent.
    pub fn workspace(&self) -> Option<&Workspace> {
        match &self.origin {
            Some(Origin::Agent(workspace)) => Some(workspace),
            _ => None,
        }
    }

    /// The person whose token sent it, in a handoff that receiver-svc returned.
    pub fn sent_by(&self) -> &str {
        if self.passed_on_by.is_empty() { &self.person } else { &self.passed_on_by }
    }

    /// Whether this is xfer's own word about a task.
    pub fn is_notice(&self) -> bool {
        matches!(self.origin, Some(Origin::Notice(_)))
    }

    /// Neither a browser nor xfer itself has a mailbox for an answer.
    pub fn takes_replies(&self) -> bool {
        !matches!(self.origin, Some(Origin::Web(_) | Origin::Notice(_)))
    }
}

impl SessionStatus {
    /// Checks every field, and folds `detail`.
    pub fn check(&mut self) -> Result<(), Invalid> {
        text::check_exact("session.runtime", &self.runtime, limits::NAME_BYTES)?;
        StallCause::try_from(self.stall)
            .map_err(|_| Invalid::new("session.stall", "is not a known cause"))?;
        self.detail = text::fold(&self.detail);
        Invalid::check_size("session.detail", self.detail.len(), limits::TEXT_BYTES, "bytes")
    }
}

fn check_ttl(ttl: prost_types::Duration) -> Result<Duration, Invalid> {
    Duration::try_from(ttl)
        .ok()
        .filter(|ttl| !ttl.is_zero())
        .ok_or_else(|| Invalid::new("ttl", "must be above zero; leave it unset for no limit"))
}

fn check_document(body: &str) -> Result<(), Invalid> {
    if body.len() > limits::DOCUMENT_BYTES {
        let rule = format!(
            "has {} bytes; the limit is 3 MiB ({} bytes). Split it, or commit it and send its path",
            body.len(),
            limits::DOCUMENT_BYTES
        );
        return Err(Invalid::too_large("document", rule));
    }
    if body.trim_start().is_empty() {
        return Err(Invalid::new("document", "must not be empty"));
    }
    Ok(())
}

fn check_origin(origin: Option<&mut Origin>) -> Result<(), Invalid> {
    match origin {
        None => Err(Invalid::new(
            "origin",
            "must be set: give `agent` with its `cwd`, or `web`, or `service`",
        )),
        Some(Origin::Agent(workspace)) => {
            workspace.check().map_err(|invalid| invalid.within("agent"))?;
            if workspace.machine.is_empty() {
                let rule = "must be set to the caller's host name: sender-svc gives its own only \
                            when it serves this machine alone and `cwd` exists there";
                return Err(Invalid::new("agent.machine", rule));
            }
            Ok(())
        }
        Some(Origin::Web(web)) => {
            text::check_exact("web.url", &web.url, limits::URL_BYTES)?;
            if web.url.is_empty() {
                return Err(Invalid::new("web.url", "must name the page"));
            }
            drop_credentials(&mut web.url);
            Ok(())
        }
        Some(Origin::Service(_)) => Ok(()),
        Some(Origin::Notice(_)) => Err(Invalid::new("notice", "is set only by xfer itself")),
    }
}

/// A page's `user:password@` would otherwise be stored and shown to a model.
fn drop_credentials(url: &mut String) {
    let Some(start) = url.find("://").map(|at| at + 3) else { return };
    let authority = url[start..].split(['/', '?', '#']).next().unwrap_or_default();
    if let Some(at) = authority.rfind('@') {
        url.replace_range(start..=start + at, "");
    }
}
