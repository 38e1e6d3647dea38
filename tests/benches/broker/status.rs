//! Times `xfer status` on a large hub.

use xfer_tests::{Run, assert_has};

use crate::{
    load::Job,
    report::{Report, Target},
    timing::time,
    xfer::Xfer,
};

pub(crate) async fn run(report: &Report) {
    let xfer = Xfer::start(None, &[]).await;
    // None is answered, so all stay open, which is the most that there can be to list.
    xfer.run(Job { handoffs: 1_000_000, recipients: 100, ..Job::STANDARD }).await;
    let status = async |_| assert_has(&xfer.stack.xfer(&["status"]).run().ok(), "worker-99");
    report.heading("With 100 agents and 1,000,000 stored", ["ms", "", ""]);
    report.value("xfer status", time(status).await, Target::AtMost(50.0));
}
