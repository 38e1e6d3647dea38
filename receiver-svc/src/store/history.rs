//! Searches past handoffs, newest first.

use std::ops::Range;

use xfer_proto::{
    HandoffId, Name,
    v1::{HandoffStatus, Kind, State},
};

use super::{
    database::{
        Database, Result,
        Value::{self, Int, Text},
    },
    open_tasks::{self, Side},
    rows::{self, FINISHED_UNACKED, OPEN, RECORD, SPAN, UNFINISHED, WORKING},
};
use crate::{
    auth::{Pattern, Scope},
    mailbox::Record,
    moment::Moment,
};

/// The most open tasks that one query tests against a filter.
const LONGEST_STEP: usize = 1024;
/// The most handoffs that a search for everyone's open tasks sorts.
const MOST_SORTED: i64 = 10_000;

pub(crate) struct Filter {
    pub(crate) sender: Option<Name>,
    pub(crate) recipient: Option<Name>,
    /// The sender or the recipient.
    pub(crate) party: Option<Name>,
    pub(crate) reply_to: Option<HandoffId>,
    pub(crate) id_part: Option<HandoffId>,
    pub(crate) only_tasks: bool,
    pub(crate) only_open: bool,
    pub(crate) only_held: bool,
    pub(crate) state: Option<State>,
    /// Must cover the sender or the recipient.
    pub(crate) scope: Scope,
    /// The key of the last handoff of the page before.
    pub(crate) before: Option<i64>,
}

/// A `WHERE` clause with its parameters.
#[derive(Clone, Default)]
struct Clause<'a> {
    terms: Vec<String>,
    params: Vec<Value<'a>>,
}

impl<'a> Clause<'a> {
    fn bind(&mut self, value: Value<'a>) -> String {
        self.params.push(value);
        format!("?{}", self.params.len())
    }

    fn and(mut self, test: &str, value: Value<'a>) -> Self {
        let param = self.bind(value);
        self.terms.push(format!("{test} {param}"));
        self
    }

    /// The terms about sender and recipient, which fit `routes` as well as `handoffs`.
    fn of_names(filter: &'a Filter) -> Self {
        let mut clause = Self::default();
        for (test, name) in [("sender =", &filter.sender), ("recipient =", &filter.recipient)] {
            if let Some(name) = name {
                clause = clause.and(test, Text(name));
            }
        }
        if let Some(name) = &filter.party {
            let param = clause.bind(Text(name));
            clause.terms.push(format!("(sender = {param} OR recipient = {param})"));
        }
        if filter.scope.is_everyone() {
            return clause;
        }
        let mut covered = Vec::new();
        for pattern in filter.scope.patterns() {
            let (Pattern::Prefix(text) | Pattern::Exact(text)) = pattern else { continue };
            let param = clause.bind(Text(text));
            covered.extend(["sender", "recipient"].map(|column| match pattern {
                Pattern::Prefix(_) => format!("substr({column}, 1, length({param})) = {param}"),
                _ => format!("{column} = {param}"),
            }));
        }
        clause.terms.push(format!("({})", covered.join(" OR ")));
        clause
    }

    /// The other terms, which fit only `handoffs`. Notices are not part of the history.
    fn and_the_rest(mut self, filter: &'a Filter) -> Self {
        self.terms.push("position > 0".to_owned());
        if let Some(id) = &filter.reply_to {
            self = self.and("reply_to <> '' AND reply_to =", Text(id));
        }
        if let Some(part) = &filter.id_part {
            let part = self.bind(Text(part));
            self.terms.push(format!(
                "(substr(id, 1, length({part})) = {part} \
                  OR substr(id, length(id) - length({part}) + 1) = {part})"
            ));
        }
        if filter.only_tasks {
            self = self.and("kind =", Int(Kind::Task as i64));
        }
        if filter.only_held {
            self.terms.push(format!("is_held = 1 AND {UNFINISHED}"));
        }
        if let Some(state) = filter.state {
            self = self.and("state =", Int(state as i64));
        }
        self
    }

    fn sql(&self) -> String {
        self.terms.join(" AND ")
    }
}

type Found = Vec<(Record, HandoffStatus)>;

struct Search<'a> {
    database: &'a mut (dyn Database + 'static),
    clause: Clause<'a>,
    before: i64,
    limit: usize,
    now: Moment,
}

pub(super) fn search(
    database: &mut (dyn Database + 'static),
    filter: &Filter,
    limit: usize,
    now: Moment,
) -> Result<Found> {
    let names = Clause::of_names(filter);
    let (clause, before) = (names.clone().and_the_rest(filter), filter.before.unwrap_or(i64::MAX));
    let mut search = Search { database, clause, before, limit, now };
    if let Some(party) = filter.party.filter(|_| filter.only_open) {
        return search.open_tasks(party, &names);
    }
    if filter.only_open {
        search.clause.terms.push(OPEN.to_owned());
        match filter.state {
            None => return search.all_open_tasks(&[WORKING, UNFINISHED]),
            Some(State::Acked) => return search.all_open_tasks(&[WORKING]),
            Some(_) => {}
        }
    }
    // `+seq` keeps the planner from walking the whole table in order to spare itself a sort.
    let (index, seq) = match filter.state {
        _ if filter.only_held => (Some(UNFINISHED), "+seq"),
        Some(State::Queued | State::Delivered) => (Some(UNFINISHED), "+seq"),
        Some(State::Acked) | None => (None, "seq"),
        Some(_) => (Some(FINISHED_UNACKED), "seq"),
    };
    search.clause.terms.extend(index.map(str::to_owned));
    if names.terms.is_empty() || index.is_some() || filter.reply_to.is_some() {
        search.among(seq, 0..before, limit)
    } else {
        search.by_routes(&names)
    }
}

impl Search<'_> {
    /// `seq` is how the query spells that column.
    fn among(&mut self, seq: &str, seqs: Range<i64>, limit: usize) -> Result<Found> {
        let clause = self.clause.clone().and(&format!("{seq} >="), Int(seqs.start));
        let mut clause = clause.and(&format!("{seq} <"), Int(seqs.end));
        let limit = clause.bind(Int(limit as i64));
        let seqs = format!(
            "SELECT seq FROM handoffs WHERE {} ORDER BY {seq} DESC LIMIT {limit}",
            clause.sql()
        );
        self.select(&seqs, &clause.params)
    }

    fn select(&mut self, seqs: &str, params: &[Value<'_>]) -> Result<Found> {
        let sql = format!(
            "SELECT {RECORD}, header FROM handoffs WHERE seq IN ({seqs}) ORDER BY seq DESC"
        );
        self.database.fetch(&sql, params, |row| rows::read_status(row, self.now))
    }

    /// Looks only in the spans where those names have written to each other.
    fn by_routes(&mut self, names: &Clause<'_>) -> Result<Found> {
        let (mut found, mut last_span) = (Vec::new(), self.before / SPAN);
        while found.len() < self.limit {
            let Some(span) = self.newest_span(names, last_span)? else { break };
            let seqs = span * SPAN..self.before.min((span + 1) * SPAN);
            found.extend(self.among("seq", seqs, self.limit - found.len())?);
            last_span = span - 1;
        }
        Ok(found)
    }

    /// The newest span, up to `last`, in which those names have written to each other.
    fn newest_span(&mut self, names: &Clause<'_>, last: i64) -> Result<Option<i64>> {
        let routes = names.clone().and("span <=", Int(last));
        let sql =
            format!("SELECT span FROM routes WHERE {} ORDER BY span DESC LIMIT 1", routes.sql());
        Ok(self.database.fetch(&sql, &routes.params, |row| row.int())?.pop())
    }

    /// These `indexes` hold them all, though not in order. Where they are large, it is quicker to
    /// go through the newest handoffs.
    fn all_open_tasks(&mut self, indexes: &[&str]) -> Result<Found> {
        let each = indexes.iter().map(|index| format!("SELECT seq FROM handoffs WHERE {index}"));
        let indexed = each.collect::<Vec<_>>().join(" UNION ALL ");
        let sql = format!("SELECT count(*) FROM ({indexed} LIMIT {MOST_SORTED}) AS indexed_seqs");
        let count = self.database.fetch(&sql, &[], |row| row.int())?.pop();
        if count < Some(MOST_SORTED) {
            self.clause.terms.push(format!("seq IN ({indexed})"));
        }
        self.among("seq", 0..self.before, self.limit)
    }

    fn open_tasks(&mut self, party: Name, names: &Clause<'_>) -> Result<Found> {
        let (mut found, mut before, mut step) = (Vec::new(), self.before, self.limit);
        while found.len() < self.limit {
            let seqs = open_tasks::newest(self.database, party, Side::Either, before, step)?;
            let Some(&oldest) = seqs.last() else { break };
            before = oldest;
            let seqs = seqs.iter().map(i64::to_string).collect::<Vec<_>>().join(", ");
            let Clause { params, .. } = self.clause.clone();
            let seqs =
                format!("SELECT seq FROM handoffs WHERE seq IN ({seqs}) AND {}", self.clause.sql());
            found.extend(
                self.select(&seqs, &params)?
                    .into_iter()
                    .filter(|(_, task)| task.outcome().is_open()),
            );
            // A token may be party to few of these tasks, or none. Skip to where the names match.
            if found.is_empty() {
                let Some(span) = self.newest_span(names, before / SPAN)? else { break };
                before = before.min((span + 1) * SPAN);
            }
            step = (step * 2).min(LONGEST_STEP);
        }
        found.truncate(self.limit);
        Ok(found)
    }
}
