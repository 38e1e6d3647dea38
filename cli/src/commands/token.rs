//! `xfer token`: edits the receiver's tokens file. It makes no call.

use std::path::PathBuf;

use receiver_svc::auth::{Scope, TokenFile};
use xfer_proto::Name;

use super::Context;
use crate::{
    hub::Caller,
    views::{output, table::Table},
};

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
        /// Count it as the hub's owner's, so that the owner's sessions do not hold its mail
        #[arg(long)]
        mine: bool,
    },
    /// Count an existing token as the hub's owner's, as `add --mine` does
    #[command(after_help = "Example:\n  xfer token mine laptop")]
    Mine {
        label: Name,
        /// Count it as a person of its own again
        #[arg(long)]
        remove: bool,
    },
    /// List the labels, whose each token is, and the names that it covers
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
        Action::Add { label, names, mine } => {
            let scope = names.map_or_else(|| label.parse(), Ok)?;
            output::line(&file.add(label, &scope, mine)?)?;
            output::remark(&format!("added {label}, covering {scope}, to {path}"));
        }
        Action::Mine { label, remove } => {
            if !remove {
                Caller::current().ensure_person("xfer token mine")?;
            }
            let person = file.set_mine(label, !remove)?;
            output::remark(&format!("{label} now counts as the person {person}"));
        }
        Action::List if context.json => {
            for entry in file.entries()? {
                let entry = serde_json::json!({ "label": *entry.label, "person": *entry.person, "names": entry.scope.to_string() });
                output::line(&entry.to_string())?;
            }
        }
        Action::List => {
            let mut table = Table::headed(["LABEL", "NAMES", "PERSON"]);
            for entry in file.entries()? {
                table.row([
                    entry.label.as_str().into(),
                    entry.scope.to_string().into(),
                    entry.person.as_str().into(),
                ]);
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
