//! `xfer up`: both services in one process, joined by real gRPC.

use std::{collections::BTreeMap, env, process::ExitCode, time::Duration};

use anyhow::Context;
use clap::{ArgMatches, Command, parser::ValueSource};
use receiver_svc::{MailArgs, Receiver};
use sender_svc::Sender;
use svc_base::{Address, Bound, Drain, Home, ListenArgs, LogArgs, RECEIVER_PORT, SENDER_PORT};

use super::exit;
use crate::{
    hub::{self, Endpoint, Lifetime, Settings, share},
    views::output,
};

#[derive(clap::Args)]
#[group(skip)]
#[command(mut_arg("log_level", |level| level.default_value("warn")))]
pub(super) struct Args {
    /// Listen only on the sockets in $XFER_HOME, not on loopback ports 7421 and 7422
    #[arg(long, env = "XFER_NO_TCP", value_parser = clap::builder::BoolishValueParser::new())]
    no_tcp: bool,
    /// Also serve other machines, which reach this one as HOST, with TLS [default port: 7423]
    #[arg(long, value_name = "HOST[:PORT]", conflicts_with = "copy_to")]
    share: Option<Endpoint>,
    /// Stop serving other machines
    #[arg(long, conflicts_with_all = ["share", "copy_to"])]
    unshare: bool,
    /// Forget the settings of earlier starts, which are otherwise kept
    #[arg(long, conflicts_with = "copy_to")]
    reset: bool,
    #[command(flatten)]
    mail: MailArgs,
    /// Run as the hub that a client started, and end when unused for this long
    #[arg(long, hide = true, num_args = 0..=1, default_missing_value = "30m")]
    #[arg(value_parser = humantime::parse_duration)]
    on_demand: Option<Duration>,
    #[command(flatten)]
    logs: LogArgs,
}

/// The flags of [`MailArgs`] that were given, each under the name of its variable.
fn given(matches: &ArgMatches) -> BTreeMap<String, String> {
    let flags = <MailArgs as clap::Args>::augment_args(Command::new("up"));
    let given = flags.get_arguments().filter_map(|flag| {
        let id = flag.get_id().as_str();
        matches.value_source(id).filter(|source| *source != ValueSource::DefaultValue)?;
        let value = matches.get_raw(id)?.next()?.to_string_lossy();
        Some((flag.get_env()?.to_str()?.to_owned(), value.into_owned()))
    });
    given.collect()
}

pub(super) fn run(args: Args, matches: &ArgMatches) -> ExitCode {
    args.logs.install();
    let served =
        svc_base::run_until_drained(async |drain| serve(args, given(matches), drain).await);
    served.map_or_else(|error| exit::failure(&error), |()| ExitCode::SUCCESS)
}

async fn serve(args: Args, given: BTreeMap<String, String>, drain: Drain) -> anyhow::Result<()> {
    let home = Home::locate()?;
    let mut settings = if args.reset { Settings::default() } else { Settings::load(&home)? };
    let is_changed = args.reset || args.unshare || args.share.is_some() || !given.is_empty();
    settings.update(given, env::current_dir().unwrap_or_default());
    settings.share = args.share.clone().or(settings.share).filter(|_| !args.unshare);
    let mail = settings.mail_args()?;
    if let Some(target) = &args.mail.copy_to {
        return mail.copy_store(target, &home).await;
    }
    let lifetime = args.on_demand.map(|unused| Lifetime::begin(&home, unused)).transpose()?;
    let _lock = tokio::select! {
        lock = hub::take_over(&home), if lifetime.is_none() => lock?,
        () = drain.started(), if lifetime.is_none() => return Ok(()),
        else => None,
    };
    let listen = |socket, port| {
        let tcp = (!args.no_tcp).then(|| Address::loopback(port));
        ListenArgs::on([socket].into_iter().chain(tcp).collect())
    };
    let receiver_args =
        receiver_svc::Args { listen: listen(home.receiver_socket(), RECEIVER_PORT), mail };
    let sender_args = sender_svc::Args::on(listen(home.sender_socket(), SENDER_PORT));
    let receiver = Receiver::bind(receiver_args, &home).await.map_err(advise)?;
    let sender = Sender::bind(sender_args, &home).await.map_err(advise)?;
    let mut shared = None;
    if let Some(endpoint) = &settings.share {
        match share::bind(&home, endpoint).await {
            // This machine's own mail must not depend on an address from an earlier start.
            Err(error) if args.share.is_none() => {
                output::remark(&format!("other machines cannot reach this hub: {error:#}"));
            }
            bound => shared = Some((endpoint, bound?)),
        }
    }
    match lifetime {
        Some(lifetime) => drop(tokio::spawn(lifetime.watch(drain.clone()))),
        None if is_changed => settings.save(&home)?,
        None => {}
    }

    // Without their values, one of which may hold a password.
    let flags: Vec<_> = settings.flags().into_iter().map(|(flag, _)| flag).collect();
    let kept = (!flags.is_empty())
        .then(|| format!("\n\nEvery start keeps {}, until `xfer up --reset`.", flags.join(", ")));
    let invitation = shared.as_ref().map(|(endpoint, _)| {
        format!("\n\nIt is shared at {endpoint}. For each other machine, run `xfer invite LABEL`.")
    });
    output::line(&format!(
        "xfer is up.\n\n  sender-svc    {}\n  receiver-svc  {}{}{}\n\n\
         In another terminal, try:\n\n  xfer agents add reviewer\n  \
         xfer send reviewer -m 'Check the login page'\n  xfer recv --as reviewer",
        addresses(sender.bound())?,
        addresses(receiver.bound())?,
        kept.unwrap_or_default(),
        invitation.unwrap_or_default(),
    ))
    .context("cannot write to standard output")?;

    let shared = shared.map(|(_, sender)| {
        tokio::spawn(sender.serve_beside(receiver.routes(drain.clone()), drain.clone()))
    });
    let shared = async { if let Some(serving) = shared { serving.await? } else { Ok(()) } };
    let (sender, receiver) =
        (tokio::spawn(sender.serve(drain.clone())), tokio::spawn(receiver.serve(drain)));
    tokio::try_join!(async { sender.await? }, async { receiver.await? }, shared).map(drop)
}

fn advise(error: anyhow::Error) -> anyhow::Error {
    match error.downcast_ref::<std::io::Error>().map(std::io::Error::kind) {
        Some(std::io::ErrorKind::AddrInUse) => {
            anyhow::anyhow!("{error:#}; `xfer up --no-tcp` needs no port")
        }
        _ => error,
    }
}

fn addresses(bound: &Bound) -> anyhow::Result<String> {
    Ok(bound.addresses()?.iter().map(ToString::to_string).collect::<Vec<_>>().join("  "))
}
