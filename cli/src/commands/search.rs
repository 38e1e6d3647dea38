//! The `--checkouts` flag.

use std::{fs, io, path::PathBuf};

use xfer_checkout::Search;

use crate::views::output;

#[derive(clap::Args)]
pub(super) struct Checkouts {
    /// Also offer the repositories under DIR, up to 4 folders deep. May be repeated
    #[arg(long, env = "XFER_CHECKOUTS", value_name = "DIR", value_delimiter = ':', value_parser = existing_dir)]
    checkouts: Vec<PathBuf>,
}

fn existing_dir(text: &str) -> io::Result<PathBuf> {
    fs::read_dir(text).and_then(|_| fs::canonicalize(text))
}

impl Checkouts {
    pub(super) fn search(&self) -> Search {
        let warn =
            |limit: &str| output::remark(&format!("{limit}; give --checkouts a narrower folder"));
        Search { folders: self.checkouts.clone(), on_limit: Some(warn) }
    }
}
