//! `xfer name`: shows or sets the name of a session, or of a checkout.

use xfer_proto::{Name, v1::Agent};

use crate::{
    ops::{context::Context, here::Here},
    session::{Session, files},
    views::output,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The new name: in an agent's shell, of its session; elsewhere, of this checkout
    #[arg(id = "new_name", value_name = "NAME")]
    name: Option<Name>,
}

pub(super) async fn run(context: &Context, args: Args) -> anyhow::Result<()> {
    let name = match (args.name, context.session()) {
        (None, _) => context.me()?.name,
        (Some(name), Some(session)) => session.rename(name).map(|()| name)?,
        (Some(name), None) => name_checkout(context, name).await.map(|()| name)?,
    };
    context.report(&Agent { name: name.to_string(), ..Agent::default() }, &name)
}

async fn name_checkout(context: &Context, name: Name) -> anyhow::Result<()> {
    anyhow::ensure!(
        Session::remembered_name(&context.home, context.given_name).is_none(),
        "this session's keeper is out of reach, perhaps from a sandbox; run this outside it"
    );
    let here = Here::at(&context.home, None)?;
    let old = context.checkout_name(&here)?;
    files::choose_name(&context.home, here.default_name()?, name)?;
    if let Some(given) = context.given_name.filter(|&given| given != name) {
        output::remark(&format!("--as or XFER_NAME still makes this shell {given}"));
    }
    // Naming needs no hub, so this is only for one that is there.
    let agents = context.client()?.without_retries().agents(Some(old)).await.unwrap_or_default();
    if old != name && agents.iter().any(|agent| agent.waiting > 0) {
        output::remark(&format!("mail still waits for {old}; `xfer recv --as {old}` takes it"));
    }
    Ok(())
}
