//! `xfer invite`: makes a token, and prints it in a code with the way to the hub.

use std::path::PathBuf;

use anyhow::{Context as _, bail, ensure};
use receiver_svc::auth::{Scope, TokenFile};
use svc_base::{Address, tls};
use xfer_client::Config;
use xfer_proto::Name;

use super::Context;
use crate::{
    hub::{self, Invitation, Settings, share},
    views::output,
};

/// Leaves room in a name for a checkout's folder, its hash and a session's suffix.
const LABEL_BYTES: usize = 24;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Whom it is for. Their token covers LABEL and LABEL-*
    label: Name,
    /// It is for a machine of the hub's owner, so neither holds the other's mail
    #[arg(long)]
    mine: bool,
    /// Do not check whether mailboxes with those names exist
    #[arg(long)]
    force: bool,
    /// The tokens file [default: the one in $XFER_HOME]
    #[arg(long, env = "XFER_TOKENS", value_name = "FILE")]
    tokens: Option<PathBuf>,
    /// For a hub that runs elsewhere: the address of its sender-svc [default: the one you use]
    #[arg(long, value_name = "ADDR", requires = "receiver")]
    sender: Option<Address>,
    /// The address of its receiver-svc
    #[arg(long, value_name = "ADDR", requires = "sender")]
    receiver: Option<Address>,
    /// The PEM authorities that vouch for it [default: those you use, or the system's]
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

pub(super) async fn run(context: &Context, args: Args) -> anyhow::Result<()> {
    let Args { label, mine, force, tokens, sender, receiver, ca_file } = args;
    ensure!(label.len() <= LABEL_BYTES, "a label to invite has at most {LABEL_BYTES} characters");
    let usual = Config::load(&context.home)?;
    let hub = Config {
        sender: sender.unwrap_or(usual.sender),
        receiver: receiver.unwrap_or(usual.receiver),
        ca_file: ca_file.or(usual.ca_file),
        ..usual
    };
    let mut invitation = way_to(context, &hub)?;
    ensure!(
        hub.is_local_hub() || tokens.is_some(),
        "the hub is at {}: run `xfer invite` on its machine, or give its tokens file with --tokens",
        hub.receiver
    );

    let file = TokenFile::new(tokens.unwrap_or_else(|| context.home.token_hashes()));
    let scope: Scope = format!("{label},{label}-*").parse()?;
    // The mailboxes of someone who is invited again are their own.
    if !force && !file.has_invited(label) {
        check_mailboxes(context, hub, &scope).await?;
    }
    invitation.label = label.to_string();
    invitation.token = file.invite(label, &scope, mine)?;
    output::line(&invitation.code()?)?;
    output::remark(&format!(
        "on the other machine, run `xfer join` with that code. It is a secret, and covers \
         {scope} until `xfer token revoke {label}`"
    ));
    Ok(())
}

/// An invitation with the addresses and authorities by which others reach `hub`.
fn way_to(context: &Context, hub: &Config) -> anyhow::Result<Invitation> {
    let (sender, receiver, ca_file) = if hub.is_local_hub() {
        let endpoint = Settings::load(&context.home)?.share;
        let endpoint =
            endpoint.context("this hub is not shared; run `xfer up --share HOST` first")?;
        (endpoint.address(), endpoint.address(), Some(share::certificate(&context.home, &endpoint)))
    } else {
        (hub.sender.clone(), hub.receiver.clone(), hub.ca_file.clone())
    };
    if let (socket @ Address::Unix(_), _) | (_, socket @ Address::Unix(_)) = (&sender, &receiver) {
        bail!("no other machine can reach {socket}; give --sender and --receiver");
    }
    let authorities = ca_file.map(|file| tls::read_certificates(&file)).transpose()?;
    Ok(Invitation {
        sender: sender.to_string(),
        receiver: receiver.to_string(),
        authorities: authorities.iter().flatten().map(|der| der.to_vec()).collect(),
        ..Invitation::default()
    })
}

async fn check_mailboxes(context: &Context, hub: Config, scope: &Scope) -> anyhow::Result<()> {
    let agents = hub::client_of(&context.home, hub)?.agents(None).await;
    let agents =
        agents.context("cannot check whose names this would cover (--force skips that)")?;
    let mut names = agents.into_iter().filter_map(|status| status.agent?.name.parse().ok());
    if let Some(name) = names.find(|name| scope.covers(name)) {
        bail!(
            "{scope} would cover the mailbox {name}, and give away its mail; choose another \
             label, or add --force if that mailbox is theirs"
        );
    }
    Ok(())
}
