//! The flags of receiver-svc.

use std::{path::PathBuf, time::Duration};

use bytesize::ByteSize;
use svc_base::{Home, ListenArgs};
use xfer_proto::{Invalid, limits, text};

use crate::{
    auth::TokenFile,
    mailbox::{Account, Limits},
    store::{self, Location},
};

#[derive(Clone, clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub listen: ListenArgs,

    #[command(flatten)]
    pub mail: MailArgs,
}

// The flags that `xfer up` shares. A doc comment here would replace the first line of its help.
#[derive(Clone, clap::Args)]
pub struct MailArgs {
    /// sqlite:PATH or postgres://… [default: SQLite in $XFER_HOME]
    // Parsed later, because clap's error would repeat a password.
    #[arg(long, env = "XFER_STORE", value_name = "URL", hide_env_values = true)]
    store: Option<String>,

    /// The file of token hashes; reread when it changes [default: in $XFER_HOME, with an owner token]
    #[arg(long, env = "XFER_TOKENS", value_name = "FILE")]
    pub(crate) tokens: Option<PathBuf>,

    /// A paragraph that ends every envelope
    #[arg(long, env = "XFER_ENVELOPE_NOTE", value_name = "TEXT", value_parser = parse_note)]
    pub(crate) envelope_note: Option<String>,

    /// How long a finished handoff keeps its document
    #[arg(long, env = "XFER_RETENTION", value_name = "DURATION", default_value = "7d")]
    #[arg(value_parser = humantime::parse_duration)]
    retention: Duration,

    /// The size at which the SQLite store gives up finished documents, then refuses mail
    #[arg(long, env = "XFER_MAX_STORE_BYTES", value_name = "SIZE", default_value = "16GiB")]
    max_store_bytes: ByteSize,

    /// How much unfinished mail and how large agents one token may have in the store, unless it
    /// covers every name [default: a quarter of --max-store-bytes]
    #[arg(long, env = "XFER_MAX_TOKEN_BYTES", value_name = "SIZE")]
    max_token_bytes: Option<ByteSize>,

    /// How many mailboxes such a token may have
    #[arg(long, env = "XFER_MAX_TOKEN_MAILBOXES", value_name = "COUNT", default_value_t = 10_000)]
    max_token_mailboxes: u32,

    /// How many unfinished handoffs one mailbox holds
    #[arg(
        long,
        env = "XFER_MAX_MAILBOX_HANDOFFS",
        value_name = "COUNT",
        default_value_t = 100_000
    )]
    max_mailbox_handoffs: u32,

    /// How much unfinished mail one mailbox holds
    #[arg(long, env = "XFER_MAX_MAILBOX_BYTES", value_name = "SIZE", default_value = "1GiB")]
    max_mailbox_bytes: ByteSize,

    /// How many replies deep a chain of handoffs may go
    #[arg(long, env = "XFER_MAX_REPLY_DEPTH", value_name = "COUNT", default_value_t = 32)]
    max_reply_depth: u32,

    /// Copy an SQLite store of an older format to FILE.format-N before migrating it
    #[arg(long, env = "XFER_BACKUP_BEFORE_MIGRATING", value_parser = clap::builder::BoolishValueParser::new())]
    backup_before_migrating: bool,

    /// Do not serve: copy the store, which may be in use, into this empty one, and exit
    #[arg(long, value_name = "URL")]
    pub copy_to: Option<String>,
}

impl MailArgs {
    /// Copies the store, as it is at one moment, into the empty store `target`.
    pub async fn copy_store(&self, target: &str, home: &Home) -> anyhow::Result<()> {
        let (from, to) = (self.location(home)?, Location::parse(target)?);
        let handoffs = tokio::task::spawn_blocking(move || store::copy(&from, &to)).await??;
        tracing::info!(handoffs, "copied the store");
        Ok(())
    }

    pub(crate) fn location(&self, home: &Home) -> anyhow::Result<Location> {
        self.store.as_deref().map_or_else(|| Ok(Location::Sqlite(home.store())), Location::parse)
    }

    pub(crate) fn store_options(&self, home: &Home) -> anyhow::Result<store::Options> {
        let file = TokenFile::new(self.tokens.clone().unwrap_or_else(|| home.token_hashes()));
        let entries = if file.path().exists() { file.entries()? } else { Vec::new() };
        let tokens = entries.iter().map(|entry| (Account::of_token(entry.label), entry.person));
        Ok(store::Options {
            tokens: tokens.collect(),
            max_bytes: self.max_store_bytes.as_u64(),
            backup_before_migrating: self.backup_before_migrating,
        })
    }

    pub(crate) fn limits(&self) -> Limits {
        let store_bytes = self.max_store_bytes.as_u64();
        Limits {
            store_bytes,
            token_bytes: self.max_token_bytes.map_or(store_bytes / 4, |bytes| bytes.as_u64()),
            token_mailboxes: self.max_token_mailboxes,
            mailbox_handoffs: self.max_mailbox_handoffs,
            mailbox_bytes: self.max_mailbox_bytes.as_u64(),
            held_handoffs: limits::HELD_HANDOFFS,
            held_bytes: limits::HELD_BYTES as u64,
            reply_depth: self.max_reply_depth,
            retention: self.retention,
        }
    }
}

fn parse_note(note: &str) -> Result<String, Invalid> {
    Invalid::check_size("--envelope-note", note.len(), limits::PATH_BYTES, "bytes")?;
    Ok(text::fold(note))
}
