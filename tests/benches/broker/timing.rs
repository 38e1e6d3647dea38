//! Times one call, many times over.

use std::time::Instant;

use crate::{load::quantile, report::Target};

pub(crate) const CALLS: usize = 21;
pub(crate) const QUICK: Target = Target::AtMost(25.0);

/// The median time of `call`, in milliseconds. It is given the number of the call.
pub(crate) async fn time(mut call: impl AsyncFnMut(usize)) -> f64 {
    let mut times = Vec::new();
    for number in 0..CALLS {
        let started = Instant::now();
        call(number).await;
        times.push(started.elapsed().as_secs_f64() * 1000.0);
    }
    quantile(&mut times, 0.5)
}
