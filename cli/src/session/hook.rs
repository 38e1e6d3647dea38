//! `xfer hook`: passes an event of an agent runtime to the session's keeper, and prints the mail
//! that it gives.
//!
//! Whatever goes wrong, it exits 0 and the agent carries on.

use std::{env, io, path::PathBuf, process::ExitCode};

use anyhow::Context as _;
use serde::de::DeserializeOwned;
use serde_json::json;
use svc_base::Home;

use crate::{
    ops::{context::Context, here::Here},
    runtimes::{Anchor, Event, Input, Kind, Runtime, WAKE_UP, process::Process},
    session::{
        files::{self, SavedSession},
        keeper::{self, Seed, Settings},
        link::{self, Answer, Link, Request},
    },
    views::output,
};

/// The exit code on which Claude Code wakes the agent and shows it standard error.
const WAKE: u8 = 2;

#[derive(clap::Args)]
// A folder of checkouts that has gone is no reason to stop the mail.
#[command(mut_arg("checkouts", |arg| arg.value_parser(any_path)))]
pub(crate) struct Args {
    /// The runtime, whose hooks `xfer setup` installed [default: guessed, with a start, a prompt
    /// and a stop as the only events]
    #[arg(long)]
    runtime: Option<Runtime>,
    /// For a Claude Code hook with asyncRewake: wait for mail, then wake the agent
    #[arg(long)]
    wake: bool,
    /// Be the keeper of this session
    #[arg(long, hide = true)]
    keep: Option<String>,
    #[command(flatten)]
    settings: Settings,
}

fn any_path(text: &str) -> io::Result<PathBuf> {
    Ok(text.into())
}

pub(crate) async fn run(context: Context, args: Args) -> ExitCode {
    let outcome = match &args.keep {
        Some(seed) => keeper::run(context, args.settings, seed).await.map(|()| ExitCode::SUCCESS),
        None => Call::read(&context.home, args.runtime).and_then(|call| match args.wake {
            true => call.wait(),
            false => call.relay().map(|()| ExitCode::SUCCESS),
        }),
    };
    outcome.unwrap_or_else(|error| {
        output::remark(&format!("{error:#}"));
        ExitCode::SUCCESS
    })
}

/// One run of the hook.
struct Call<'a> {
    home: &'a Home,
    input: Input,
    runtime: Runtime,
    has_old_hooks: bool,
    process: Process,
}

impl<'a> Call<'a> {
    fn read(home: &'a Home, given: Option<Runtime>) -> anyhow::Result<Self> {
        let input = Input::read().context("the hook's input is not an event")?;
        let runtime = given.unwrap_or_else(|| Runtime::guess(&input));
        let process = runtime.dialect().process().context("cannot find the hook's runtime")?;
        Ok(Self { home, input, runtime, has_old_hooks: given.is_none(), process })
    }

    fn relay(&self) -> anyhow::Result<()> {
        let dialect = self.runtime.dialect();
        if let Some(refusal) = dialect.refusal(&self.input) {
            return Ok(output::line(&refusal.to_string())?);
        }
        let Some(event) = dialect.event(&self.input, self.has_old_hooks) else { return Ok(()) };
        let kind = event.kind;
        if kind == Kind::End {
            end(self.home, &dialect.anchor(&self.input, &self.process));
            return Ok(());
        }
        let (session_id, cwd) = (self.input.session_id.clone(), self.input.cwd.clone());
        let (mut link, answer) = match self.ask(&Request::Event { event, session_id, cwd }) {
            Err(error) if kind == Kind::Start => {
                let notice = format!("xfer cannot bring in mail: {error:#}");
                return Ok(output::line(&json!({ "systemMessage": notice }).to_string())?);
            }
            asked => asked?,
        };

        let Answer { for_model, for_person } = answer;
        let shown = for_model.map(|text| dialect.show(&self.input, &text, kind == Kind::Stop));
        let is_awaited = shown.is_some();
        let mut output = shown.unwrap_or_default();
        if let Some(line) = for_person {
            output["systemMessage"] = line.into();
        }
        if !output.is_null() {
            output::line(&output.to_string())?;
        }
        if is_awaited {
            link.tell(&())?;
        }
        Ok(())
    }

    fn wait(&self) -> anyhow::Result<ExitCode> {
        if !self.ask::<bool>(&Request::Wait)?.1 {
            return Ok(ExitCode::SUCCESS);
        }
        eprintln!("{WAKE_UP}");
        Ok(WAKE.into())
    }

    /// A keeper that was ending, or is killed, hangs up. Its successor is then asked.
    fn ask<T: DeserializeOwned>(&self, request: &Request) -> anyhow::Result<(Link, T)> {
        let anchor = self.runtime.dialect().anchor(&self.input, &self.process);
        let socket = link::socket(self.home, &anchor);
        let attempt = || {
            let mut link = match Link::connect(&socket) {
                Ok(link) => link,
                Err(_) => keeper::start(self.home, &socket, &self.seed()?)?,
            };
            if matches!(request, Request::Wait) {
                link.set_patience(None)?;
            }
            anyhow::Ok(link.ask(request).map(|answer| (link, answer)))
        };
        let asked = match attempt()? {
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => attempt()?,
            asked => asked,
        };
        asked.context("the session's keeper does not answer")
    }

    fn seed(&self) -> anyhow::Result<Seed> {
        let dir = Here::runtime_start().filter(|_| self.runtime != Runtime::Codex);
        let dir = dir.or_else(|| self.input.cwd.clone()).map_or_else(env::current_dir, Ok)?;
        let dir = Here::at(self.home, Some(&dir))?.dir().to_owned();
        let lifeline = self.runtime.dialect().lifeline(&self.process, &dir, self.has_old_hooks);
        Ok(Seed {
            runtime: self.runtime,
            process: lifeline.unwrap_or(self.process.id),
            session_id: self.input.session_id.clone(),
            continues: self.end_predecessor(&dir),
            dir,
            is_one_shot: self.runtime.dialect().is_one_shot(&self.input, &self.process),
            has_old_hooks: self.has_old_hooks,
            is_name_for_another: self.is_name_for_another()?,
            ends_when_idle: lifeline.is_none(),
        })
    }

    /// Whether `XFER_NAME` was set for another session. With the settings of xfer 0.1.0 it may be
    /// the only way to have a name, so it counts.
    fn is_name_for_another(&self) -> io::Result<bool> {
        let is_inherited = self.runtime.dialect().shares_environment()
            && !self.has_old_hooks
            && env::var_os("XFER_NAME").is_some_and(|name| !name.is_empty());
        match self.input.session_id.as_ref().filter(|_| is_inherited) {
            Some(id) => Ok(!files::is_first_session(self.home, &self.process, id)?),
            None => Ok(false),
        }
    }

    /// A fork into another directory is the same agent, and needs the name that it had.
    fn end_predecessor(&self, dir: &std::path::Path) -> Option<String> {
        let is_new = SavedSession::load(self.home, self.input.session_id.as_ref()?).is_none();
        let id = self.runtime.dialect().forked_from(&self.input).filter(|_| is_new)?;
        SavedSession::load(self.home, &id).filter(|saved| saved.dir != dir)?;
        end(self.home, &Anchor::Id(id.clone()));
        Some(id)
    }
}

/// Ends a session, if it has a keeper.
fn end(home: &Home, anchor: &Anchor) {
    let end = Request::Event { event: Event::from(Kind::End), session_id: None, cwd: None };
    drop(Link::connect(&link::socket(home, anchor)).and_then(|mut link| link.ask::<Answer>(&end)));
}
