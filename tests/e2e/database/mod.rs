//! A receiver and its PostgreSQL: finding it, losing it, and waiting for it.

mod failover;
mod full_disk;
mod idle_polls;
mod latency;
mod migration;
mod relay;
mod urls;

use xfer_tests::{Stack, scratch};

fn stack_on(url: String) -> Stack {
    Stack::launch(scratch(), url, &["--ops-listen", "127.0.0.1:0"], None)
}

fn is_ready(stack: &Stack) -> bool {
    stack.receiver.http_get("/readyz").contains("200 OK")
}
