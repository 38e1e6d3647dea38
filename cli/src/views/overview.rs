//! What `xfer status` shows: each agent, with its open tasks under it.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
};

use anstyle::Style;
use prost_types::Timestamp;
use xfer_proto::{
    HandoffId,
    v1::{AgentStatus, HandoffStatus, Outcome, StallCause, Workspace},
};

use super::{
    ago, people, state,
    table::{BAD, Cell, HEADING, Table, fit, width},
};

const COLUMNS: usize = 100;
/// The most that each column but the last may take.
const WIDTHS: [usize; 4] = [28, 19, 20, 4];
const GAP: usize = 2;
const TASKS_OF_AN_AGENT: usize = 10;

#[derive(Default, PartialEq)]
pub(crate) struct Overview {
    pub(crate) agents: Vec<AgentStatus>,
    /// Open ones, newest first.
    pub(crate) tasks: Vec<HandoffStatus>,
    /// There are too many tasks to list them all.
    pub(crate) has_more: bool,
    /// By task, the logs of those that a handler has run on this machine.
    pub(crate) logs: HashMap<String, PathBuf>,
}

/// The most urgent comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Urgency {
    NeedsUser,
    Stalled,
    Working,
    Waiting,
    Online,
    Offline,
}

fn urgency(task: &HandoffStatus) -> Urgency {
    match task.stall.as_ref().map(|stall| stall.cause()) {
        _ if task.held && task.handoff().other_person => Urgency::NeedsUser,
        Some(StallCause::Blocked) => Urgency::NeedsUser,
        Some(_) => Urgency::Stalled,
        None if task.outcome() == Outcome::Working || task.running.is_some() => Urgency::Working,
        None => Urgency::Waiting,
    }
}

fn name(status: &AgentStatus) -> &str {
    status.agent.as_ref().map_or("", |agent| &agent.name)
}

fn workspace(status: &AgentStatus) -> Option<&Workspace> {
    status.agent.as_ref()?.workspace.as_ref()
}

enum Line {
    Row([(Style, String); 5]),
    /// More about the row above. It runs across the columns.
    Note(Style, String),
}

impl Overview {
    /// Leaves the caller's own agents, and those of other people that have a task of theirs.
    pub(crate) fn keep_own(&mut self) {
        let own: HashSet<_> = self.agents.iter().filter(|it| !it.other_person).map(name).collect();
        self.tasks.retain(|task| {
            own.contains(&*task.handoff().recipient) || own.contains(&*task.handoff().sender)
        });
        let asked: HashSet<_> = self.tasks.iter().map(|task| &*task.handoff().recipient).collect();
        self.agents.retain(|agent| !agent.other_person || asked.contains(name(agent)));
    }

    /// The tasks to each name: the most urgent first, and then the oldest.
    pub(super) fn tasks_by_name(&self) -> HashMap<&str, Vec<&HandoffStatus>> {
        let mut by_name = HashMap::<_, Vec<_>>::new();
        for task in self.tasks.iter().rev() {
            by_name.entry(&*task.handoff().recipient).or_default().push(task);
        }
        by_name.values_mut().for_each(|tasks| tasks.sort_by_key(|task| urgency(task)));
        by_name
    }

    /// `home` is the user's folder, which is written as `~`.
    pub(crate) fn text(&self, home: Option<&Path>) -> std::io::Result<String> {
        if self.agents.is_empty() {
            return Ok("You have no agents yet. `xfer setup` joins your runtimes to xfer.\n".into());
        }
        let mut by_name = self.tasks_by_name();
        let agents = self.agents.iter();
        let mut agents: Vec<_> =
            agents.map(|it| (it, by_name.remove(name(it)).unwrap_or_default())).collect();
        agents.sort_by_key(|(agent, tasks)| match state::stall_of(agent) {
            cause if cause == StallCause::Blocked || !agent.held.is_empty() => Urgency::NeedsUser,
            StallCause::Error => Urgency::Stalled,
            _ if !tasks.is_empty() => urgency(tasks[0]),
            _ if agent.online => Urgency::Online,
            _ => Urgency::Offline,
        });
        let machines: HashSet<_> =
            self.agents.iter().filter_map(workspace).map(|it| &it.machine).collect();
        let headings = ["AGENT, TASK", "STATE", "RUNTIME, SENDER", "AGE", "CHECKOUT, REQUEST"];
        let mut lines = vec![Line::Row(headings.map(|it| (HEADING, it.to_owned())))];
        for (agent, tasks) in agents {
            let place = workspace(agent).map(|it| place(it, home, machines.len() > 1));
            add_agent(&mut lines, agent, place.unwrap_or_default(), &tasks, |task| {
                self.logs.get(task).map(|log| format!("log: {}", short_path(log, home)))
            });
        }
        let mut text = lay_out(&lines)?;
        if self.tasks.iter().any(|task| task.stall.is_some()) {
            text += "\n`xfer retry ID --to NAME` gives a stalled task to another agent; a blocked one needs --force.\n";
        }
        if self.has_more {
            text += "\nThere are more open tasks than these. `xfer tasks --as NAME` lists one agent's.\n";
        }
        Ok(text)
    }
}

fn add_agent(
    lines: &mut Vec<Line>,
    agent: &AgentStatus,
    place: String,
    tasks: &[&HandoffStatus],
    log_of: impl Fn(&str) -> Option<String>,
) {
    let plain = |text: &str| (Style::new(), text.to_owned());
    let age = if agent.online { String::new() } else { brief_age(agent.last_seen_at) };
    lines.push(Line::Row([
        (HEADING, name(agent).to_owned()),
        state::presence(agent).unwrap_or_else(|| plain("offline")),
        plain(state::runtime(agent)),
        plain(&age),
        plain(&place),
    ]));
    lines
        .extend(agent.held.iter().map(|mail| Line::Note(BAD, format!("  {}", people::held(mail)))));
    for pause in &agent.paused {
        lines.push(Line::Note(BAD, format!("  paused {}", super::pause_length(pause))));
        let details = [&pause.member, &pause.cause].into_iter().filter(|text| !text.is_empty());
        lines.extend(details.map(|text| Line::Note(Style::new(), format!("    {}", end_of(text)))));
    }
    if let Some(session) = &agent.session
        && !session.detail.is_empty()
        && tasks.iter().all(|task| task.stall.is_none())
    {
        lines.push(Line::Note(BAD, format!("  {}", session.detail)));
    }
    for task in tasks.iter().take(TASKS_OF_AN_AGENT) {
        let handoff = task.handoff();
        lines.push(Line::Row([
            plain(&format!("  {}", HandoffId::short(&handoff.id))),
            (state::style(task), state::word(task)),
            plain(&handoff.sender),
            plain(&brief_age(task.accepted_at)),
            plain(&handoff.summary),
        ]));
        let progress = state::progress(task).map(|text| format!("progress: {text}"));
        let notes = [state::stall(task), state::running(task), progress, log_of(&handoff.id)];
        let notes = notes.into_iter().flatten();
        lines.extend(notes.map(|note| Line::Note(Style::new().dimmed(), format!("    {note}"))));
    }
    if let more @ 1.. = tasks.len().saturating_sub(TASKS_OF_AN_AGENT) {
        lines.push(Line::Note(Style::new(), format!("  and {more} more")));
    }
}

/// What fits an indented line. A path and a failure both say most at their end.
fn end_of(text: &str) -> String {
    match text.ceil_char_boundary(text.len().saturating_sub(COLUMNS - 5)) {
        0 => text.to_owned(),
        start => format!("…{}", &text[start..]),
    }
}

fn short_path(path: &Path, home: Option<&Path>) -> String {
    let below = home.and_then(|home| path.strip_prefix(home).ok());
    below.map_or_else(|| path.display().to_string(), |below| format!("~/{}", below.display()))
}

fn place(workspace: &Workspace, home: Option<&Path>, with_machine: bool) -> String {
    let dir = short_path(workspace.cwd.as_ref(), home);
    let machine = if with_machine { format!("{}:", workspace.machine) } else { String::new() };
    match &*workspace.branch {
        "" => format!("{machine}{dir}"),
        branch => format!("{machine}{dir} ({branch})"),
    }
}

/// Such as `5m`.
fn brief_age(time: Option<Timestamp>) -> String {
    let age = ago(time);
    age.split_once(' ').map(|(count, unit)| format!("{count}{unit:.1}")).unwrap_or_default()
}

/// Cuts whatever would make a line too long.
fn lay_out(lines: &[Line]) -> std::io::Result<String> {
    let rows = || {
        lines.iter().filter_map(|line| if let Line::Row(cells) = line { Some(cells) } else { None })
    };
    let mut widths = [0; 5];
    for (column, most) in WIDTHS.into_iter().enumerate() {
        widths[column] = rows().map(|row| width(&row[column].1)).max().unwrap_or(0).clamp(2, most);
    }
    widths[4] = COLUMNS - widths.iter().sum::<usize>() - GAP * WIDTHS.len();
    let mut table = Table::default();
    for row in rows() {
        table.row::<5>(std::array::from_fn(|at| {
            Cell::styled(row[at].0, &fit(&row[at].1, widths[at]))
        }));
    }
    let aligned = table.aligned()?;
    let mut aligned = aligned.lines();
    let line = |line: &Line| match line {
        Line::Row(_) => format!("{}\n", aligned.next().unwrap_or_default()),
        Line::Note(style, text) => format!("{style}{}{style:#}\n", fit(text, COLUMNS)),
    };
    Ok(lines.iter().map(line).collect())
}

#[cfg(test)]
mod tests {
    use xfer_proto::v1::{Agent, Handoff, Stall};

    use super::*;

    #[test]
    fn what_needs_the_person_comes_first_and_no_text_makes_a_line_too_long() {
        let long = "界\u{1b}[2J\t".repeat(100);
        let names = ["a".repeat(64), "b".to_owned(), "c".to_owned()];
        let agent = |name: &String| {
            let workspace = Some(Workspace { cwd: long.clone(), ..Workspace::default() });
            let agent = Some(Agent { name: name.clone(), workspace, ..Agent::default() });
            AgentStatus { agent, ..AgentStatus::default() }
        };
        let task = |recipient: &String, cause: StallCause| HandoffStatus {
            handoff: Some(Handoff {
                id: "t".repeat(64),
                sender: names[0].clone(),
                recipient: recipient.clone(),
                summary: long.clone(),
                ..Handoff::default()
            }),
            progress: long.clone(),
            stall: Some(Stall { cause: cause.into(), ..Stall::default() }),
            ..HandoffStatus::default()
        };
        let tasks = vec![task(&names[1], StallCause::Gone), task(&names[2], StallCause::Blocked)];
        let overview = Overview {
            agents: names.iter().map(agent).collect(),
            tasks,
            has_more: true,
            ..Overview::default()
        };
        let text = overview.text(None).unwrap();
        assert!(!text.contains("\u{1b}[2J"));
        let text = anstream::adapter::strip_str(&text).to_string();
        let agents = text.lines().filter(|line| line.contains("offline"));
        assert_eq!(agents.map(|line| &line[..1]).collect::<String>(), "cba");
        assert_eq!(text.lines().map(unicode_width::UnicodeWidthStr::width).max(), Some(COLUMNS));
    }
}
