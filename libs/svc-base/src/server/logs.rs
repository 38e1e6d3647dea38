//! Logs on standard error, for people or for a collector.

use tracing::level_filters::LevelFilter;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

/// The log target of each step that a handoff takes.
pub const HANDOFF_LOG: &str = "handoff";

#[derive(Debug, Clone, clap::Args)]
pub struct LogArgs {
    /// JSON logs follow each handoff by id at the info level, and text logs at debug
    #[arg(long, env = "XFER_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,

    /// One of error, warn, info and debug
    #[arg(long, env = "XFER_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    log_level: LevelFilter,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

impl LogArgs {
    pub fn install(&self) {
        let level = self.log_level;
        let json = self.log_format == LogFormat::Json;
        let follow_handoffs = json || level >= LevelFilter::DEBUG;
        // Libraries stay at warnings: their debug output can hold tokens and documents.
        let filter = Targets::new()
            .with_default(level.min(LevelFilter::WARN))
            .with_targets(["svc_base", "sender_svc", "receiver_svc"].map(|ours| (ours, level)))
            .with_target(HANDOFF_LOG, if follow_handoffs { level } else { LevelFilter::OFF });
        let lines = fmt::layer().with_writer(std::io::stderr).log_internal_errors(false);
        let lines = if json {
            lines.json().flatten_event(true).boxed()
        } else {
            lines.with_target(false).boxed()
        };
        tracing_subscriber::registry().with(lines).with(filter).init();
    }
}
