//! Runs the same jobs on xfer and on its peers, in interleaved rounds, and prints medians and ratios.

#![allow(clippy::unwrap_used, reason = "a benchmark that cannot do its job stops")]

mod calls;
mod crowding;
mod features;
mod hcom;
mod load;
mod redis;
mod report;
mod sessions;
mod status;
mod timing;
mod xfer;

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use clap::{Parser, ValueEnum};
use futures_util::StreamExt;
use rustix::process::{Resource, getrlimit, setrlimit};
use xfer_tests::{Postgres, api};

use self::{
    load::{Job, Sample, median},
    report::{
        Report,
        Target::{self, AtLeast, AtMost},
    },
    xfer::Xfer,
};

#[cfg(target_os = "linux")]
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

#[derive(Parser)]
struct Args {
    /// Only the standard job against Redis, and single calls against hcom
    #[arg(long)]
    quick: bool,
    /// End with one line of JSON that holds those ratios
    #[arg(long)]
    json: bool,
    /// Only these parts
    #[arg(long, value_delimiter = ',', conflicts_with_all = ["quick", "json"])]
    only: Vec<Part>,
    #[arg(long, default_value_t = 3)]
    rounds: usize,
    /// Draw the comparisons with Redis in this SVG file
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    /// Also run the standard job on the services in this folder, such as those of the last release
    #[arg(long, value_name = "DIR")]
    baseline: Option<PathBuf>,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Standard,
    Hcom,
    Single,
    Large,
    Shapes,
    Postgres,
    Full,
    Idle,
    Commands,
    Features,
    Sessions,
    Crowding,
    Status,
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let args = Args::parse();
    let mut files = getrlimit(Resource::Nofile);
    files.current = files.maximum;
    let _: rustix::io::Result<()> = setrlimit(Resource::Nofile, files);

    let mut bench = Bench { rounds: args.rounds, report: Report::default() };
    let all = if args.quick { &[Part::Standard, Part::Hcom] } else { Part::value_variants() };
    let (mut vs_redis, mut vs_hcom) = (None, None);
    for part in if args.only.is_empty() { all } else { &args.only } {
        match part {
            Part::Standard => vs_redis = Some(bench.standard().await),
            Part::Hcom => vs_hcom = Some(hcom::compare(&bench.report)),
            Part::Single => bench.single().await,
            Part::Large => bench.large().await,
            Part::Shapes => bench.shapes().await,
            Part::Postgres => bench.postgres().await,
            Part::Full => bench.full().await,
            Part::Idle => bench.idle().await,
            Part::Sessions => sessions::run(&bench.report).await,
            Part::Crowding => crowding::run(&bench.report).await,
            Part::Status => status::run(&bench.report).await,
            Part::Features => features::commands(&bench.report).await,
            Part::Commands => calls::commands(&bench.report).await,
        }
    }
    if let Some(programs) = args.baseline {
        bench.against_baseline(&programs.canonicalize().unwrap()).await;
    }
    if let Some(file) = args.plot {
        fs::write(file, bench.report.svg()).unwrap();
    }
    if args.json {
        println!("{}", serde_json::json!({ "vs_redis": vs_redis, "vs_hcom": vs_hcom }));
    }
}

struct Bench {
    rounds: usize,
    report: Report,
}

async fn on_new_xfer(job: Job) -> Sample {
    Xfer::start(None, &[]).await.run(job).await
}

impl Bench {
    /// The medians of two runs that take turns, and turns to go first.
    async fn interleave(
        &self,
        mut first: impl AsyncFnMut() -> Sample,
        mut second: impl AsyncFnMut() -> Sample,
    ) -> (Sample, Sample) {
        let (mut firsts, mut seconds) = (Vec::new(), Vec::new());
        for turn in 0..2 * self.rounds {
            // What the run before left unwritten must not slow this one.
            rustix::fs::sync();
            if matches!(turn % 4, 0 | 3) {
                firsts.push(first().await)
            } else {
                seconds.push(second().await)
            }
        }
        (median(&firsts), median(&seconds))
    }

    /// Each run has new processes and an empty store.
    async fn against_redis(&self, title: &str, job: Job) -> (Sample, Sample) {
        let mut best = (0.0, 0);
        for producers in redis::PRODUCERS.repeat(2) {
            let trial = redis::run(Job { handoffs: job.handoffs / 4, ..job }, producers).await;
            if trial.per_second > best.0 {
                best = (trial.per_second, producers);
            }
        }
        self.report
            .heading(&format!("{title} (Redis producers: {})", best.1), ["xfer", "Redis", "ratio"]);
        self.interleave(async || on_new_xfer(job).await, async || redis::run(job, best.1).await)
            .await
    }

    async fn standard(&mut self) -> serde_json::Value {
        let (xfer, redis) = self.against_redis("4 KiB, 256 in flight", Job::STANDARD).await;
        let report = &mut self.report;
        let throughput =
            report.against_redis("Handoffs/s", xfer.per_second, redis.per_second, AtLeast(0.7));
        let p99 =
            report.against_redis("p99 under that load, ms", xfer.p99_ms, redis.p99_ms, AtMost(0.5));
        let memory = report.against_redis(
            "Peak memory after 200,000, MiB",
            xfer.peak_mib,
            redis.peak_mib,
            AtMost(0.25),
        );
        serde_json::json!({ "throughput": throughput, "p99": p99, "memory": memory })
    }

    async fn against_baseline(&self, programs: &Path) {
        let job = Job::STANDARD;
        let on_baseline = async || Xfer::start_from(programs, None, &[]).await.run(job).await;
        let (xfer, baseline) = self.interleave(async || on_new_xfer(job).await, on_baseline).await;
        self.report.heading("4 KiB, 256 in flight", ["xfer", "baseline", "ratio"]);
        self.report.ratio("Handoffs/s", xfer.per_second, baseline.per_second, AtLeast(1.0));
    }

    async fn single(&mut self) {
        let (xfer, redis) = self
            .against_redis("One in flight", Job { handoffs: 3000, in_flight: 1, ..Job::STANDARD })
            .await;
        self.report.against_redis("One in flight, p50, ms", xfer.p50_ms, redis.p50_ms, AtMost(2.0));
    }

    async fn large(&mut self) {
        let job = Job { handoffs: 4000, document_bytes: 256 << 10, ..Job::STANDARD };
        let (xfer, redis) = self.against_redis("256 KiB", job).await;
        self.report.against_redis(
            "256 KiB documents, handoffs/s",
            xfer.per_second,
            redis.per_second,
            AtLeast(1.0),
        );
    }

    /// Inputs that the defaults were not chosen for.
    async fn shapes(&self) {
        let base = Job { handoffs: 100_000, ..Job::STANDARD };
        for (shape, job) in [
            ("Ack calls", Job { ack_calls: true, ..base }),
            ("Random ids", Job { random_ids: true, ..base }),
            ("200 B", Job { document_bytes: 200, ..base }),
            (
                "3 MiB, 16 in flight",
                Job { handoffs: 200, document_bytes: 3 << 20, in_flight: 16, ..base },
            ),
            ("One recipient", Job { recipients: 1, ..base }),
            ("1,000 recipients", Job { handoffs: 40_000, recipients: 1000, ..base }),
        ] {
            let (xfer, redis) = self.against_redis(shape, job).await;
            self.report.ratio("Handoffs/s", xfer.per_second, redis.per_second, Target::None);
        }
        let with_logs = async || Xfer::start(None, &["--log-format", "json"]).await.run(base).await;
        let (json, text) = self.interleave(with_logs, async || on_new_xfer(base).await).await;
        self.report.heading("The receiver logging each handoff", ["JSON", "text", "ratio"]);
        self.report.ratio("Handoffs/s", json.per_second, text.per_second, Target::None);
    }

    async fn postgres(&self) {
        let job = Job { handoffs: 100_000, ..Job::STANDARD };
        let on_postgres = async || {
            let server = Postgres::start(&[], |_| {});
            Xfer::start(Some(server.url()), &[]).await.run(job).await
        };
        let (postgres, sqlite) =
            self.interleave(on_postgres, async || on_new_xfer(job).await).await;
        self.report.heading("PostgreSQL, default settings", ["PostgreSQL", "SQLite", "ratio"]);
        self.report.ratio("Handoffs/s", postgres.per_second, sqlite.per_second, AtLeast(0.3));
        calls::across_replicas(&self.report).await;
    }

    async fn full(&self) {
        let (xfer, job) =
            (Xfer::start(None, &[]).await, Job { handoffs: 100_000, ..Job::STANDARD });
        xfer.run(Job { handoffs: 1_000_000, ..job }).await;
        self.report.heading("With 1,000,000 stored", ["full", "empty", "ratio"]);
        let (full, empty) =
            self.interleave(async || xfer.run(job).await, async || on_new_xfer(job).await).await;
        self.report.ratio("Handoffs/s", full.per_second, empty.per_second, AtLeast(0.7));
        self.report.ratio("Peak memory, MiB", full.peak_mib, empty.peak_mib, AtMost(1.25));
        let job = Job { random_ids: true, ..job };
        let (full, empty) =
            self.interleave(async || xfer.run(job).await, async || on_new_xfer(job).await).await;
        self.report.ratio(
            "Handoffs/s, random ids",
            full.per_second,
            empty.per_second,
            Target::None,
        );
        calls::rpcs(&self.report, &xfer).await;
    }

    async fn idle(&self) {
        /// Holds a whole number of heartbeats and of keepalive pings.
        const WATCH: Duration = Duration::from_secs(60);
        let xfer = Xfer::start(None, &[]).await;
        let subscribe = async |number| {
            let api = xfer.stack.api();
            (api.subscribe(api::subscription(&format!("idle-{number}"))).await.unwrap(), api)
        };
        let mut subscribed = futures_util::stream::iter(0..10_000).map(subscribe).buffered(64);
        let mut subscribers = tokio::task::JoinSet::new();
        while let Some((mut subscriber, connection)) = subscribed.next().await {
            subscribers.spawn(async move { (subscriber.envelope().await, connection) });
        }
        let receiver = &xfer.stack.receiver.process;
        let before = receiver.cpu_time();
        tokio::time::sleep(WATCH).await;
        let used = (receiver.cpu_time() - before).div_duration_f64(WATCH);
        assert!(subscribers.try_join_next().is_none(), "a subscriber was dropped");
        self.report.heading("10,000 idle subscribers, a connection each", ["", "", ""]);
        self.report.value("Peak memory, MiB", xfer.stack.peak_mib(), AtMost(400.0));
        self.report.value("Per cent of a core", used * 100.0, AtMost(2.0));
    }
}
