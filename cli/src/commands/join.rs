//! `xfer join`: tries the hub that a code names, and then makes it this machine's.

use std::{env, fs, io, path::Path};

use anyhow::{Context as _, ensure};
use pem::Pem;
use sha2::{Digest, Sha256};
use svc_base::{Home, home, tls};
use xfer_client::{Client, Code, Config};
use xfer_proto::Name;

use super::{Context, doctor};
use crate::{
    hub::{self, Invitation, Settings, share},
    session::names,
    views::output,
};

/// Each wins over its key in the file that this command writes.
const OVERRIDES: [&str; 4] = ["XFER_SENDER", "XFER_RECEIVER", "XFER_TOKEN", "XFER_CA_FILE"];

#[derive(clap::Args)]
pub(super) struct Args {
    /// The code from `xfer invite`, or - to read it from standard input
    #[arg(value_name = "CODE", required = true)]
    code: Vec<String>,
}

pub(super) async fn run(context: &Context, args: Args) -> anyhow::Result<()> {
    let text = match args.code.concat() {
        dash if dash == "-" => io::read_to_string(io::stdin()).context("cannot read the code")?,
        code => code,
    };
    let invitation = Invitation::from_code(&text)?;
    let (home, label): (_, Name) = (&context.home, invitation.label.parse()?);
    ensure!(!is_own_hub(home, &invitation), "this machine is that hub; use the code on another");

    try_hub(&invitation, label).await?;
    let stranded = local_mail(context).await;
    let old_name = names::of_checkout(home, &context.workdir()?)?;
    save(home, &invitation)?;

    let hub = invitation.receiver;
    let words = format!("Joined {hub}. Your names are {label} and {label}-*.");
    let json = serde_json::json!({ "hub": hub, "label": *label });
    output::line(&if context.json { json.to_string() } else { words })?;
    tell_of_names(context, old_name)?;
    let config = home.config();
    let way_back = format!("move {} away to read it", config.display());
    match stranded {
        Ok(mail) if mail.is_empty() => {}
        Ok(mail) => output::remark(&format!(
            "mail stays behind in this machine's own hub: {}; {way_back}",
            mail.join(", ")
        )),
        Err(_) => output::remark(&format!(
            "this machine's own hub does not answer, and may hold mail; {way_back}"
        )),
    }
    for name in OVERRIDES.iter().filter(|name| env::var_os(name).is_some_and(|v| !v.is_empty())) {
        output::remark(&format!("{name} is set and wins over {}; unset it", config.display()));
    }
    Ok(())
}

/// A new token covers other names than the last one did.
fn tell_of_names(context: &Context, old_name: Name) -> anyhow::Result<()> {
    let home = &context.home;
    let name = names::of_checkout(home, &context.workdir()?)?;
    if name != old_name {
        output::remark(&format!(
            "your name here was {old_name}, and is now {name}; restart any agent that is running"
        ));
    }
    for lost in names::chosen(home).into_iter().filter(|&name| !names::is_covered(home, name)) {
        output::remark(&format!(
            "your token does not cover the name {lost}; `xfer name {lost}` in that checkout makes it fit"
        ));
    }
    if let Some(given) = context.given_name.filter(|&name| !names::is_covered(home, name)) {
        output::remark(&format!(
            "your token does not cover {given}, which --as or XFER_NAME gives"
        ));
    }
    Ok(())
}

fn is_own_hub(home: &Home, invitation: &Invitation) -> bool {
    let endpoint = Settings::load(home).ok().and_then(|settings| settings.share);
    let own = endpoint.and_then(|at| tls::read_certificates(&share::certificate(home, &at)).ok());
    own.iter().flatten().any(|own| invitation.authorities.iter().any(|der| **der == **own))
}

/// Takes a handoff round the hub from a scratch folder, so that a failure leaves nothing behind.
async fn try_hub(invitation: &Invitation, label: Name) -> anyhow::Result<()> {
    let scratch = tempfile::tempdir()?;
    let ca_file = save_authorities(scratch.path(), invitation)?;
    let client = Client::new(Config {
        sender: invitation.sender.parse()?,
        receiver: invitation.receiver.parse()?,
        token: Some(invitation.token.clone()),
        ca_file: ca_file.map(|name| scratch.path().join(name)),
        home: None,
    })?;
    let given_name = Some(format!("{label}-join").parse()?);
    let context = Context { home: Home::at(scratch.path().to_owned()), given_name, json: false };
    doctor::check(&context, &client).await.map_err(|error| {
        match error.downcast_ref().and_then(xfer_client::Error::code) {
            Some(Code::Unauthenticated) => {
                anyhow::anyhow!("the hub refuses this code, so it was revoked; ask for a new one")
            }
            _ => error.context("nothing was changed"),
        }
    })
}

/// The mailboxes of this machine's own hub that hold mail, if that hub was the one in use.
async fn local_mail(context: &Context) -> anyhow::Result<Vec<String>> {
    let config = Config::load(&context.home).ok().filter(Config::is_local_hub);
    let Some(config) = config.filter(|_| context.home.store().exists()) else {
        return Ok(Vec::new());
    };
    let agents = hub::client_of(&context.home, config)?.agents(None).await?.into_iter();
    let with_mail = agents.filter(|status| status.waiting > 0);
    Ok(with_mail.filter_map(|s| Some(format!("{} for {}", s.waiting, s.agent?.name))).collect())
}

fn save(home: &Home, invitation: &Invitation) -> anyhow::Result<()> {
    let ca_file = save_authorities(home.dir(), invitation)?;
    let settings = [
        ("sender", Some(&invitation.sender)),
        ("receiver", Some(&invitation.receiver)),
        ("token", Some(&invitation.token)),
        ("ca_file", ca_file.as_ref()),
    ];
    let settings =
        settings.into_iter().filter_map(|(key, value)| Some((key, toml_edit::value(value?))));
    let text = toml_edit::DocumentMut::from(toml_edit::Table::from_iter(settings)).to_string();

    let config = home.config();
    let cannot_write = |file: &Path| format!("cannot write {}", file.display());
    // The old file may have the only copy of another token.
    if let Some(old) = fs::read(&config).ok().filter(|old| old != text.as_bytes()) {
        let copy = home.dir().join(format!("config-{}.toml", fingerprint(&old)));
        home::write_private(&copy, &old).with_context(|| cannot_write(&copy))?;
        output::remark(&format!("your earlier settings are in {}", copy.display()));
    }
    home::write_private(&config, text.as_bytes()).with_context(|| cannot_write(&config))
}

/// Returns the file's name, which differs from hub to hub, so that earlier settings still work.
fn save_authorities(dir: &Path, invitation: &Invitation) -> anyhow::Result<Option<String>> {
    if invitation.authorities.is_empty() {
        return Ok(None);
    }
    let certificates = invitation.authorities.iter().map(|der| Pem::new("CERTIFICATE", &**der));
    let pem = pem::encode_many(&certificates.collect::<Vec<_>>());
    let name = format!("hub-{}.pem", fingerprint(pem.as_bytes()));
    home::write_private(&dir.join(&name), pem.as_bytes())
        .with_context(|| format!("cannot write {name} in {}", dir.display()))?;
    Ok(Some(name))
}

fn fingerprint(bytes: &[u8]) -> String {
    hex::encode(&Sha256::digest(bytes)[..4])
}
