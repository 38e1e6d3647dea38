//! `xfer name`: shows or sets the name of a session, or of a checkout.

use xfer_proto::{Name, v1::Agent};

use super::Context;
use crate::{ops, session::names, views::output};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The new name: in an agent's shell, of its session; elsewhere, of this checkout
    #[arg(id = "new_name", value_name = "NAME")]
    name: Option<Name>,
}

pub(super) async fn run(context: &Context, args: Args) -> anyhow::Result<()> {
    let actor = context.actor().await?;
    let fitted = args.name.map(|name| names::fitted(&context.home, name)).transpose()?;
    if let Some((wanted, name)) = args.name.zip(fitted) {
        if let Some(old) = ops::name::rename(&actor, name).await? {
            output::remark(&format!("mail still waits for {old}; `xfer recv --as {old}` takes it"));
        }
        if name != wanted {
            output::remark(&format!("your token does not cover {wanted}, so the name is {name}"));
        }
        if let Some(given) =
            context.given_name.filter(|&it| it != name && actor.session().is_none())
        {
            output::remark(&format!("--as or XFER_NAME still makes this shell {given}"));
        }
    }
    let name = fitted.unwrap_or(actor.name);
    context.report(&Agent { name: name.to_string(), ..Agent::default() }, &name)
}
