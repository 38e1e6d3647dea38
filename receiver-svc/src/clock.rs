//! The engine's sources of time.

use std::time::{Duration, Instant};

use crate::moment::Moment;

/// Smaller steps of the wall clock are lost in the time that a query takes.
const SMALLEST_STEP: Duration = Duration::from_secs(1);

/// Tests replace it with one that they move.
pub(crate) trait Clock: Send + Sync {
    /// The time of day, given what the store says. All replicas share the store's clock.
    fn wall(&self, store_time: Moment) -> Moment;
    /// Time since an arbitrary start. Nobody can set it.
    fn monotonic(&self) -> Duration;
}

pub(crate) struct SystemClock(Instant);

impl SystemClock {
    pub(crate) fn start() -> Self {
        Self(Instant::now())
    }
}

impl Clock for SystemClock {
    fn wall(&self, store_time: Moment) -> Moment {
        store_time
    }

    fn monotonic(&self) -> Duration {
        self.0.elapsed()
    }
}

/// The time of one transaction.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Now {
    /// For what users see: acceptance, expiry and retention.
    pub(crate) wall: Moment,
    /// For leases. It does not follow the wall clock when that is set back.
    pub(crate) steady: Moment,
}

/// Works out [`Now::steady`]: the wall clock, plus every step back that it has taken.
#[derive(Default)]
pub(crate) struct SteadyTime {
    /// The sum of those steps. The store keeps it, so that replicas agree.
    pub(crate) skew: Duration,
    /// The last steady time, and the monotonic time just after it was read.
    last: Option<(Moment, Duration)>,
}

impl SteadyTime {
    /// `wall` was read between the monotonic times `before` and `after`.
    pub(crate) fn read(&mut self, wall: Moment, before: Duration, after: Duration) -> Now {
        if let Some((last, read_at)) = self.last {
            let earliest = last.plus(before.saturating_sub(read_at));
            let step = earliest.since(wall.plus(self.skew));
            if step > SMALLEST_STEP {
                self.skew += step;
            }
        }
        let steady = wall.plus(self.skew);
        self.last = Some((steady, after));
        Now { wall, steady }
    }
}
