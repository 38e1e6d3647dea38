//! xfer's entries under `hooks`, in the layout that Claude Code, Codex and Gemini CLI share:
//! each event has a list of groups, and each group a matcher and a list of commands.

use std::path::Path;

use jsonc_parser::cst::CstNode;
use serde_json::{Value, json};

use super::{
    Request,
    json::{Json, input},
};

const HOOKS: &str = "hooks";

/// One run of `xfer hook` that a runtime should make.
pub(crate) struct Hook {
    pub(crate) event: &'static str,
    /// A pattern for the tool's name. None: every tool.
    pub(crate) matcher: Option<&'static str>,
    pub(crate) wake: bool,
    /// The runtime's own fields, such as its time limit.
    pub(crate) fields: Value,
}

impl Hook {
    pub(crate) fn on(event: &'static str, fields: &Value) -> Self {
        Self { event, matcher: None, wake: false, fields: fields.clone() }
    }

    fn group(&self, command: &Command, runtime: &str) -> Value {
        let Command { before, after } = command;
        let wake = if self.wake { " --wake" } else { "" };
        let mut hook = self.fields.clone();
        hook["type"] = json!("command");
        hook["command"] = json!(format!("{before} hook --runtime {runtime}{wake}{after}"));
        let mut group = json!({ HOOKS: [hook] });
        if let Some(matcher) = self.matcher {
            group["matcher"] = json!(matcher);
        }
        group
    }
}

/// A shell line that runs `xfer hook`, on either side of that word, without the flags that setup
/// gives it. The rest is the user's, such as `--as bob`, and is kept as it was typed.
#[derive(Debug, PartialEq)]
struct Command {
    before: String,
    after: String,
}

impl Command {
    /// None for another program's line, and for one that does more than run xfer.
    fn parse(line: &str, program: &str, runtime: &str) -> Option<Self> {
        let words = shlex::split(line)?;
        let is_variable = |word: &&String| word.contains('=') && !word.starts_with('/');
        let first = words.iter().find(|word| !is_variable(word))?;
        let quoted = shlex::try_quote(first).ok()?;
        let is_compound = line.replace(&*quoted, "").contains([';', '&', '|', '<', '>', '\n']);
        if is_compound || (first != program && !Path::new(first).ends_with("xfer")) {
            return None;
        }
        let line = format!("{line} ").replace(" --wake ", " ");
        let line = line.replace(&format!(" --runtime {runtime} "), " ");
        let (before, after) = line.rsplit_once(" hook ")?;
        // The program may have moved since the line was written.
        let before = match before.rsplit_once(&*quoted).filter(|_| words[0] == *first) {
            Some(("", flags)) => format!("{}{flags}", shlex::try_quote(program).ok()?),
            _ => before.to_owned(),
        };
        Some(Self { before, after: format!(" {after}").trim_end().to_owned() })
    }
}

/// Makes `wanted` the only hooks that run xfer, or takes them all out.
pub(crate) fn edit(
    settings: &Json,
    request: &Request,
    runtime: &str,
    wanted: &[Hook],
) -> anyhow::Result<()> {
    let parse = |hook: &CstNode| {
        Command::parse(hook.to_serde_value()?["command"].as_str()?, &request.program, runtime)
    };
    let wanted = if request.remove { &[] } else { wanted };
    let present = settings.get(&[HOOKS]).unwrap_or_default();
    let present = present.as_object().into_iter().flat_map(|events| events.keys());
    let mut events: Vec<&str> = wanted.iter().map(|hook| hook.event).collect();
    events.extend(present.map(String::as_str));

    let groups = |event: &str| {
        let list = settings.find(&[HOOKS, event]).and_then(|groups| groups.array_value());
        list.map(|list| list.elements()).unwrap_or_default()
    };
    let mut all_hooks = events.iter().flat_map(|event| groups(event)).flat_map(|g| hooks_of(&g));
    let command = match all_hooks.find_map(|hook| parse(&hook)) {
        Some(command) => command,
        None => {
            Command { before: shlex::try_quote(&request.program)?.into(), after: String::new() }
        }
    };

    for event in events {
        let for_event = wanted.iter().filter(|hook| hook.event == event);
        let mut missing = for_event.map(|hook| hook.group(&command, runtime));
        for group in groups(event) {
            let (ours, others): (Vec<_>, Vec<_>) =
                hooks_of(&group).into_iter().partition(|hook| parse(hook).is_some());
            if ours.is_empty() || !others.is_empty() {
                ours.into_iter().for_each(CstNode::remove);
                continue;
            }
            // In place, because Codex trusts the user's other hooks by their positions.
            match (missing.next(), group.as_object()) {
                (Some(new), _) if group.to_serde_value().as_ref() == Some(&new) => {}
                (Some(new), Some(old)) => drop(old.replace_with(input(&new))),
                _ => {
                    group.remove();
                    settings.prune(&[HOOKS, event]);
                }
            }
        }
        for group in missing {
            settings.list(&[HOOKS, event])?.append(input(&group));
        }
    }
    Ok(())
}

fn hooks_of(group: &CstNode) -> Vec<CstNode> {
    let hooks = group.as_object().and_then(|group| group.array_value(HOOKS));
    hooks.map(|hooks| hooks.elements()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Option<String> {
        let command = Command::parse(line, "/my tools/xfer", "claude")?;
        Some(format!("{} hook{}", command.before, command.after))
    }

    #[test]
    fn a_line_keeps_what_the_user_added_and_gets_the_new_program() {
        for (line, kept) in [
            ("xfer hook", "'/my tools/xfer' hook"),
            ("'/R&D/xfer' hook --runtime claude --wake", "'/my tools/xfer' hook"),
            ("xfer --as bob hook --wake", "'/my tools/xfer' --as bob hook"),
            ("xfer hook --checkouts ~/src", "'/my tools/xfer' hook --checkouts ~/src"),
            ("XFER_NAME=$USER xfer hook", "XFER_NAME=$USER xfer hook"),
            ("\"$HOME/bin/xfer\" hook", "\"$HOME/bin/xfer\" hook"),
        ] {
            assert_eq!(parse(line).as_deref(), Some(kept), "{line}");
        }
    }

    #[test]
    fn other_lines_are_not_xfers() {
        for line in ["", "notxfer hook", "echo xfer hook", "xfer send bob", "xfer hook && make"] {
            assert_eq!(parse(line), None, "{line}");
        }
    }
}
