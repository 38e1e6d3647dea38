//! Times one person's commands while another's token floods the hub.

use xfer_tests::floods::{BYSTANDER, Bystander, FLOODER, Flood, STEPS};

use crate::{
    report::{Report, Target},
    xfer::Xfer,
};

const ROUNDS: usize = 5;
const STORE_MIB: usize = 64;

#[derive(Clone, Copy, PartialEq)]
enum Load {
    Nothing,
    Uploads,
    LookUps,
    Streams,
    FinishedMail,
}

pub(crate) async fn run(report: &Report) {
    for (load, title) in [
        (Load::Nothing, "With no flood"),
        (Load::Uploads, "Beside 32 uploads that send nothing"),
        (Load::LookUps, "Beside 1,000 look-ups in 20,000 open tasks"),
        (Load::Streams, "Beside 17,000 idle streams"),
        (Load::FinishedMail, "Beside finished mail that fills the store"),
    ] {
        report.heading(title, ["worst ms", "", ""]);
        for (step, worst) in STEPS.into_iter().zip(worst_times(load).await) {
            report.value(&format!("xfer {step}"), worst, Target::AtMost(1000.0));
        }
    }
}

/// In milliseconds. A step that fails counts as endless.
async fn worst_times(load: Load) -> [f64; STEPS.len()] {
    let small_store = ["--max-store-bytes", &format!("{STORE_MIB}MiB")];
    let flags = if load == Load::FinishedMail { &small_store[..] } else { &[] };
    let Xfer { stack, repo } = Xfer::start(None, flags).await;
    let [flooder, token] = [FLOODER, BYSTANDER].map(|name| stack.add_token(name, name));
    let xfer = || {
        let mut command = stack.remote_xfer_in(&repo.0, &[]);
        command.env("XFER_TOKEN", &token);
        command
    };
    let bystander = Bystander::new(&stack.api_with(&token), stack.home(), xfer).await;

    let flooder = stack.api_with(&flooder);
    let flood = match load {
        Load::Nothing => Flood::default(),
        Load::Uploads => Flood::idle_uploads(&flooder).await,
        Load::LookUps => Flood::look_ups(&flooder).await,
        Load::Streams => Flood::idle_streams(&flooder, 17_000).await,
        Load::FinishedMail => Flood::finished_mail(&flooder, 2 * STORE_MIB).await,
    };
    let mut worst = [0.0_f64; STEPS.len()];
    for _ in 0..ROUNDS {
        for (worst, outcome) in worst.iter_mut().zip(bystander.work().await) {
            let took = outcome.inspect_err(|failure| eprintln!("{failure}"));
            *worst = worst.max(took.map_or(f64::INFINITY, |took| took.as_secs_f64() * 1000.0));
        }
    }
    flood.end();
    worst
}
