//! `xfer token`: edits the receiver's tokens file. It makes no call.

use std::path::PathBuf;

use receiver_svc::auth::{Scope, TokenFile};
use xfer_proto::Name;

use super::Context;
use crate::views::{output, table::Table};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The tokens file [default: the one in $XFER_HOME]
    #[arg(long, env = "XFER_TOKENS", value_name = "FILE", global = true)]
    tokens: Option<PathBuf>,
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make a token and print it. It cannot be shown again
    #[command(
        after_help = "Example:\n  export XFER_TOKEN=$(xfer token add team-a --names 'team-a-*')"
    )]
    Add {
        /// What to call the token in `list` and `revoke`
        label: Name,
        /// The names that it may send as and read for, such as 'ci,team-a-*' [default: LABEL]
        #[arg(long, value_name = "PATTERNS")]
        names: Option<Scope>,
    },
    /// List the labels, and the names that each covers
    #[command(after_help = "Example:\n  xfer token list")]
    List,
    /// Remove a token. Its open streams end within seconds
    #[command(after_help = "Example:\n  xfer token revoke team-a")]
    Revoke { label: Name },
}

pub(super) fn run(context: &Context, args: Args) -> anyhow::Result<()> {
    let file = TokenFile::new(args.tokens.unwrap_or_else(|| context.home.token_hashes()));
    let path = file.path().display();
    match args.action {
        Action::Add { label, names } => {
            let scope = names.map_or_else(|| label.parse(), Ok)?;
            output::line(&file.add(label, &scope)?)?;
            output::remark(&format!("added {label}, covering {scope}, to {path}"));
        }
        Action::List if context.json => {
            for entry in file.entries()? {
                let entry =
                    serde_json::json!({ "label": *entry.label, "names": entry.scope.to_string() });
                output::line(&entry.to_string())?;
            }
        }
        Action::List => {
            let mut table = Table::headed(["LABEL", "NAMES"]);
            for entry in file.entries()? {
                table.row([entry.label.as_str().into(), entry.scope.to_string().into()]);
            }
            table.print()?;
        }
        Action::Revoke { label } => {
            file.revoke(label)?;
            output::remark(&format!("removed {label} from {path}"));
        }
    }
    Ok(())
}
