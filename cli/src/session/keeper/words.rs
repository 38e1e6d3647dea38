//! What a session's model and the person at its terminal are told.

use xfer_client::Mail;
use xfer_proto::{
    Name, text,
    v1::{Handoff, HeldMail, Kind, handoff::Origin},
};

use super::stalls::{Nudge, OpenTasks};
use crate::views::people;

/// With six envelopes, these keep an answer below the 10,000 characters that runtimes show.
const LISTED_TASKS: usize = 8;
const LISTED_OUT: usize = 2;
const SUMMARY_CHARS: usize = 80;

const SEPARATOR: &str = "\n\n---\n\n";
const OUT_OF_WAKES: &str =
    "xfer: this agent has reached its limit of wake-ups, so mail now waits for your next prompt.";

/// What waits for an event that can show it.
#[derive(Default)]
pub(super) struct Notes {
    pub(super) for_model: Vec<String>,
    /// Unlike the other notes, this is worth a turn. It goes stale when one ends.
    pub(super) nudge: Option<String>,
    pub(super) for_person: Vec<String>,
    last_trouble: String,
    has_told_of_limit: bool,
    held: Vec<HeldMail>,
    /// Those in `held` whom the person has been told of.
    announced: Vec<String>,
}

impl Notes {
    /// The same trouble is told only once. Returns whether it is new.
    pub(super) fn trouble(&mut self, text: &str) -> bool {
        let is_new = text != self.last_trouble;
        if is_new {
            self.for_person.retain(|line| *line != self.last_trouble);
            self.for_person.push(text.to_owned());
            self.last_trouble = text.to_owned();
        }
        is_new
    }

    /// Tells of the limit once each time that it is reached.
    pub(super) fn limit_of_wakes(&mut self, is_reached: bool) {
        if !std::mem::replace(&mut self.has_told_of_limit, is_reached) && is_reached {
            self.for_person.push(OUT_OF_WAKES.to_owned());
        }
    }

    /// Each person is told of once, for as long as any of their mail is held. Returns whether
    /// there is a new one.
    pub(super) fn held(&mut self, held: &[HeldMail]) -> bool {
        let has = |held: &[HeldMail], person: &str| held.iter().any(|it| it.person == person);
        let is_new = held.iter().any(|it| !has(&self.held, &it.person));
        self.announced.retain(|person| has(held, person));
        self.held = held.to_vec();
        is_new
    }

    pub(super) fn held_lines(&self) -> Option<String> {
        let untold = self.held.iter().filter(|it| !self.announced.contains(&it.person));
        let lines: Vec<_> = untold.map(|it| format!("xfer: {}", people::held(it))).collect();
        (!lines.is_empty()).then(|| lines.join("\n"))
    }

    pub(super) fn named(&mut self, name: Name, expected: Name) {
        if name != expected {
            let text = format!("xfer: this session's name is {name}, not {expected}.");
            self.for_person.push(text.clone());
            self.for_model.push(text);
        }
    }

    pub(super) fn text_for_model(&self, mail: &[Mail]) -> Option<String> {
        let envelopes = mail.iter().map(|mail| &mail.envelope.text);
        let notes = self.for_model.iter().chain(&self.nudge);
        let texts: Vec<_> = notes.chain(envelopes).map(String::as_str).collect();
        (!texts.is_empty()).then(|| texts.join(SEPARATOR))
    }

    pub(super) fn take_lines(&mut self, mail: &[Mail]) -> Option<String> {
        let held = self.held_lines();
        self.announced = self.held.iter().map(|it| it.person.clone()).collect();
        let lines: Vec<_> = self.for_person.drain(..).chain(held).chain(arrival(mail)).collect();
        (!lines.is_empty()).then(|| lines.join("\n"))
    }
}

/// The one line for the person. None without mail.
fn arrival(mail: &[Mail]) -> Option<String> {
    let (first, rest) = mail.split_first()?;
    let handoff = first.handoff();
    let what = match (&handoff.origin, handoff.kind()) {
        (Some(Origin::Notice(_)), _) => "a notice".to_owned(),
        (_, Kind::Task) => format!("a task from {}", handoff.sender),
        _ if handoff.reply_to.is_empty() => format!("a note from {}", handoff.sender),
        _ => format!("an answer from {}", handoff.sender),
    };
    let more = if rest.is_empty() { String::new() } else { format!(" (and {} more)", rest.len()) };
    Some(format!("xfer: {what}: {}{more}", summary(handoff)))
}

pub(super) fn inherited_name(name: Name) -> String {
    format!(
        "xfer: XFER_NAME={name} is from the session that started this runtime's daemon, so it does \
         not name this one. `xfer name` can."
    )
}

/// For a conversation that begins, or has been compacted. None without tasks.
pub(super) fn reminder(name: Name, OpenTasks { owed, out, .. }: &OpenTasks) -> Option<String> {
    let list = |tasks: &[Handoff], most, who: fn(&Handoff) -> String| {
        let line = |task: &Handoff| format!("- `{}` {}: {:?}", task.id, who(task), summary(task));
        tasks.iter().take(most).map(line).collect::<Vec<_>>().join("\n")
    };
    let mut parts = Vec::new();
    if !owed.is_empty() {
        parts.push(format!(
            "xfer: you are {name}, which took these tasks from other agents and has not answered \
             them ({} in all; xfer's `tasks` tool lists them). `read` gives each one's document. \
             Finish it and `reply`, or reply with `failed`.\n{}",
            owed.len(),
            list(owed, LISTED_TASKS, |task| format!("from {}", task.sender))
        ));
    }
    if !out.is_empty() {
        let most = (LISTED_TASKS + LISTED_OUT).saturating_sub(owed.len()).max(LISTED_OUT);
        parts.push(format!(
            "xfer: you are {name}, which has sent these tasks and has no answer yet ({} in all; \
             xfer's `tasks` tool says how they stand). Answers come by themselves.\n{}",
            out.len(),
            list(out, most, |task| format!("to {}", task.recipient))
        ));
    }
    (!parts.is_empty()).then(|| parts.join("\n\n"))
}

/// None where there is no task to go on with.
pub(super) fn nudge(nudge: &Nudge<'_>) -> Option<String> {
    let (lead, tasks) = match nudge {
        Nudge::Remind(tasks) => ("you are stopping, but have not answered", tasks.clone()),
        Nudge::Retry(tasks) => {
            ("an error cut your turn short, and you still owe", tasks.iter().collect())
        }
    };
    let each = tasks.iter().take(LISTED_TASKS).map(|it| format!("`{}` from {}", it.id, it.sender));
    let more = if tasks.len() > LISTED_TASKS { ", and more that `tasks` lists" } else { "" };
    (!tasks.is_empty()).then(|| {
        format!(
            "xfer: {lead} {}{more}. Its sender sees nothing of this conversation. Finish the work and \
             use xfer's `reply` tool, with `failed` if you cannot do it. If you wait for your user, \
             just stop: its sender will be told.",
            each.collect::<Vec<_>>().join(", ")
        )
    })
}

/// A hook's text has more authority than a tool's result, so it quotes only the user's own agents.
fn summary(handoff: &Handoff) -> String {
    if let Some(author) = people::outside_author(handoff) {
        return format!("written by {author}");
    }
    text::shorten(&text::fold(&handoff.summary), SUMMARY_CHARS).into_owned()
}
