//! `xfer up`: both services in one process, joined by real gRPC.

use std::{process::ExitCode, time::Duration};

use anyhow::Context;
use receiver_svc::{MailArgs, Receiver};
use sender_svc::Sender;
use svc_base::{Address, Bound, Drain, Home, ListenArgs, LogArgs, RECEIVER_PORT, SENDER_PORT};

use crate::{
    commands::exit,
    hub::{
        on_demand::{self, Lifetime, Remembered},
        share::{self, Endpoint},
    },
    views::output,
};

#[derive(clap::Args)]
#[group(skip)]
#[command(mut_arg("log_level", |level| level.default_value("warn")))]
pub(super) struct Args {
    /// Listen only on the sockets in $XFER_HOME, not on loopback ports 7421 and 7422
    #[arg(long, env = "XFER_NO_TCP", value_parser = clap::builder::BoolishValueParser::new())]
    no_tcp: bool,
    /// Also serve other machines, which reach this one as HOST, with TLS [default port: 7423].
    /// Later starts do the same
    #[arg(long, value_name = "HOST[:PORT]", conflicts_with = "copy_to")]
    share: Option<Endpoint>,
    /// Stop serving other machines
    #[arg(long, conflicts_with_all = ["share", "copy_to"])]
    unshare: bool,
    #[command(flatten)]
    remembered: Remembered,
    // After `remembered`, because clap hands each value over to this and then forgets it.
    #[command(flatten)]
    mail: MailArgs,
    /// Run as the hub that a client started, and end when unused for this long
    #[arg(long, hide = true, num_args = 0..=1, default_missing_value = "30m")]
    #[arg(value_parser = humantime::parse_duration)]
    on_demand: Option<Duration>,
    #[command(flatten)]
    logs: LogArgs,
}

pub(super) fn run(args: Args) -> ExitCode {
    args.logs.install();
    let served = svc_base::run_until_drained(async |drain| serve(args, drain).await);
    served.map_or_else(|error| exit::failure(&error), |()| ExitCode::SUCCESS)
}

async fn serve(args: Args, drain: Drain) -> anyhow::Result<()> {
    let home = Home::locate()?;
    if let Some(target) = &args.mail.copy_to {
        return args.mail.copy_store(target, &home).await;
    }
    let lifetime = args.on_demand.map(|unused| Lifetime::begin(&home, unused)).transpose()?;
    let _lock = tokio::select! {
        lock = on_demand::take_over(&home), if lifetime.is_none() => lock?,
        () = drain.started(), if lifetime.is_none() => return Ok(()),
        else => None,
    };
    let listen = |socket, port| {
        let tcp = (!args.no_tcp).then(|| Address::loopback(port));
        ListenArgs::on([socket].into_iter().chain(tcp).collect())
    };
    let receiver_args = receiver_svc::Args {
        listen: listen(home.receiver_socket(), RECEIVER_PORT),
        mail: args.mail,
    };
    let sender_args = sender_svc::Args::on(listen(home.sender_socket(), SENDER_PORT));
    let receiver = Receiver::bind(receiver_args, &home).await.map_err(advise)?;
    let sender = Sender::bind(sender_args, &home).await.map_err(advise)?;
    let shared = share::bind(&home, args.share, args.unshare).await?;
    match lifetime {
        Some(lifetime) => drop(tokio::spawn(lifetime.watch(drain.clone()))),
        None => args.remembered.save(&home)?,
    }

    let invitation = shared.as_ref().map(|(endpoint, _)| {
        format!("\n\nIt is shared at {endpoint}. For each other machine, run `xfer invite LABEL`.")
    });
    output::line(&format!(
        "xfer is up.\n\n  sender-svc    {}\n  receiver-svc  {}{}\n\n\
         In another terminal, try:\n\n  xfer agents add reviewer\n  \
         xfer send reviewer -m 'Check the login page'\n  xfer recv --as reviewer",
        addresses(sender.bound())?,
        addresses(receiver.bound())?,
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
