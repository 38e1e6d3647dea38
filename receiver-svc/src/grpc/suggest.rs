//! Advice for a handoff whose recipient does not exist.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::Mutex;
use xfer_proto::Name;

use crate::store::Reader;

const SUGGESTIONS: usize = 3;
/// A guess reads every name, so after one the service rests this many times as long.
const REST: u32 = 50;
/// Rest that may be owed before guesses are left out, so that a few typos in a row all get one.
const ALLOWANCE: Duration = Duration::from_secs(5);

/// Keeps a flood of mistyped names from costing more than as many accepted handoffs.
#[derive(Default)]
pub(super) struct Suggestions {
    rested_at: Mutex<Option<Instant>>,
}

impl Suggestions {
    /// The end of the refusal's message.
    pub(super) async fn advice(&self, wanted: Name, reader: &Arc<Reader>) -> String {
        let guess = self.guess(wanted, reader).await.unwrap_or_default();
        format!(
            ".{guess} `xfer agents` lists the names, and `xfer agents add {wanted}` makes this one"
        )
    }

    async fn guess(&self, wanted: Name, reader: &Arc<Reader>) -> Option<String> {
        let mut rested_at = self.rested_at.lock().await;
        let started = Instant::now();
        let rested = rested_at.map_or(started, |at| at.max(started));
        if rested > started + ALLOWANCE {
            return None;
        }
        let near = reader.with_names(move |names| nearest(wanted, names)).await;
        *rested_at = Some(rested + started.elapsed() * REST);
        near.ok().filter(|near| !near.is_empty()).map(|near| format!(" Did you mean {near}?"))
    }
}

fn nearest(wanted: Name, names: &[Name]) -> String {
    let mut near: Vec<(usize, &Name)> =
        names.iter().filter_map(|name| Some((distance(&wanted, name)?, name))).collect();
    near.sort_unstable();
    let near = near.iter().take(SUGGESTIONS).map(|(_, name)| format!("`{name}`"));
    near.collect::<Vec<_>>().join(" or ")
}

fn distance(wanted: &str, name: &str) -> Option<usize> {
    let tolerance = (wanted.len() / 3).clamp(1, 3);
    // A default name is a folder's name with a hash after it, and people give just the folder.
    if name.starts_with(wanted) {
        return Some(tolerance);
    }
    if wanted.len().abs_diff(name.len()) > tolerance {
        return None;
    }
    Some(strsim::osa_distance(wanted, name)).filter(|&edits| edits <= tolerance)
}
