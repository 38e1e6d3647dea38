//! `xfer hook`: passes an event of an agent runtime to the session's keeper, and prints the mail
//! that it gives.

use std::{
    env,
    fs::File,
    io,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::Context as _;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use svc_base::Home;

use super::{
    Connection,
    files::{self, SavedSession},
    keeper::{self, SessionInfo},
    protocol::{ANSWER_TIMEOUT, Answer, Request, VERSION},
};
use crate::{
    runtimes::{Event, Input, Kind, Process, Runtime, SessionKey},
    views::output,
};

/// How long a keeper may take to exit, once it has given up its name.
const LEAVING_TIMEOUT: Duration = Duration::from_millis(500);

/// One run of the hook.
pub(crate) struct Hook<'a> {
    home: &'a Home,
    runtime: &'static dyn Runtime,
    process: Process,
    input: Input,
}

/// Prints a line that the runtime shows to the person, and not to the model.
pub(crate) fn tell_person(line: &str) -> anyhow::Result<()> {
    Ok(output::line(&json!({ "systemMessage": line }).to_string())?)
}

impl<'a> Hook<'a> {
    /// Reads the event from standard input. None if the hook was not run by `runtime`.
    pub(crate) fn read(
        home: &'a Home,
        runtime: &'static dyn Runtime,
    ) -> anyhow::Result<Option<Self>> {
        let input = Input::read().context("the hook's input is not an event")?;
        Ok(runtime.process(&input).map(|process| Self { home, runtime, process, input }))
    }

    pub(crate) async fn relay(&self) -> anyhow::Result<()> {
        if let Some(refusal) = self.runtime.refusal(&self.input) {
            return Ok(output::line(&refusal.to_string())?);
        }
        let Some(event) = self.runtime.event(&self.input) else { return Ok(()) };
        let kind = event.kind;
        if kind == Kind::End {
            end(&self.socket()).await;
            return Ok(());
        }
        let (session_id, cwd) = (self.input.session_id.clone(), self.input.cwd.clone());
        let request = Request::Event {
            event,
            session_id,
            cwd,
            transcript: self.input.transcript_path.clone(),
        };
        let mut asked = self.ask::<Answer>(&request, ANSWER_TIMEOUT).await;
        if kind == Kind::Prompt && asked.as_ref().is_ok_and(|(_, answer)| answer.version < VERSION)
        {
            // Its answer is not printed, so it gives that mail back as it ends.
            drop(asked);
            end(&self.socket()).await;
            asked = self.ask(&request, ANSWER_TIMEOUT).await;
        }
        let (mut keeper, answer) = match asked {
            Err(error) if kind == Kind::Start => {
                return tell_person(&format!("xfer cannot bring in mail: {error:#}"));
            }
            asked => asked?,
        };

        let Answer { for_model, for_person, .. } = answer;
        let shown = for_model.map(|text| self.runtime.show(&self.input, &text, kind == Kind::Stop));
        let is_awaited = shown.is_some();
        let watch = || (kind == Kind::Start).then(|| self.watch_for_alerts()).flatten();
        let mut output = shown.or_else(watch).unwrap_or_default();
        if let Some(line) = for_person {
            output["systemMessage"] = line.into();
        }
        if !output.is_null() {
            output::line(&output.to_string())?;
        }
        if is_awaited {
            keeper.send(&()).await?;
        }
        Ok(())
    }

    /// Returns true when it is time to wake the agent, and false when there is no need to wait.
    pub(crate) async fn wait_for_mail(&self) -> anyhow::Result<bool> {
        Ok(self.ask(&Request::Wait, Duration::MAX).await?.1)
    }

    /// Without the file, a line for the person waits for the next event.
    fn watch_for_alerts(&self) -> Option<Value> {
        if self.runtime.is_one_shot(&self.input, &self.process) {
            return None;
        }
        let file = files::alert(&self.socket());
        let answer = self.runtime.watch(&file)?;
        File::options().append(true).create(true).open(file).ok().map(|_| answer)
    }

    fn socket(&self) -> PathBuf {
        files::socket(self.home, &self.runtime.key(&self.input, &self.process))
    }

    /// A keeper that was ending, or is killed, hangs up. Its successor is then asked.
    async fn ask<T: DeserializeOwned>(
        &self,
        request: &Request,
        limit: Duration,
    ) -> anyhow::Result<(Connection, T)> {
        let socket = self.socket();
        let attempt = async || {
            let mut keeper = match Connection::open(&socket).await {
                Ok(keeper) => keeper,
                Err(_) => keeper::start(self.home, &socket, &self.describe().await?).await?,
            };
            anyhow::Ok(keeper.ask(request, limit).await.map(|answer| (keeper, answer)))
        };
        let asked = match attempt().await? {
            Err(error) if error.kind() != io::ErrorKind::TimedOut => attempt().await?,
            asked => asked,
        };
        asked.context("the session's keeper does not answer")
    }

    async fn describe(&self) -> anyhow::Result<SessionInfo> {
        let dir = self.runtime.start_dir().or_else(|| self.input.cwd.clone());
        let dir = super::workdir(self.home, &dir.unwrap_or(".".into()))?.path().to_owned();
        let process = self.runtime.session_process(&self.process, &dir);
        Ok(SessionInfo {
            process: process.unwrap_or(self.process.id),
            session_id: self.input.session_id.clone(),
            continues: self.end_predecessor(&dir).await,
            dir,
            is_one_shot: self.runtime.is_one_shot(&self.input, &self.process),
            is_name_for_another: self.is_name_for_another()?,
            ends_when_idle: process.is_none(),
        })
    }

    /// Whether `XFER_NAME` was set for another session.
    fn is_name_for_another(&self) -> io::Result<bool> {
        let is_inherited = self.runtime.shares_environment()
            && env::var_os("XFER_NAME").is_some_and(|name| !name.is_empty());
        match self.input.session_id.as_ref().filter(|_| is_inherited) {
            Some(id) => Ok(!files::is_first_session(self.home, &self.process, id)?),
            None => Ok(false),
        }
    }

    /// A fork into another directory is the same agent, and needs the name that it had.
    async fn end_predecessor(&self, dir: &Path) -> Option<String> {
        let is_new = SavedSession::load(self.home, self.input.session_id.as_ref()?).is_none();
        let id = self.runtime.forked_from(&self.input).filter(|_| is_new)?;
        SavedSession::load(self.home, &id).filter(|saved| saved.dir != dir)?;
        end(&files::socket(self.home, &SessionKey::Id(id.clone()))).await;
        Some(id)
    }
}

/// Ends the keeper at `socket`, if there is one.
async fn end(socket: &Path) {
    let end = Request::Event {
        event: Event::from(Kind::End),
        session_id: None,
        cwd: None,
        transcript: None,
    };
    if let Ok(mut keeper) = Connection::open(socket).await {
        drop(keeper.ask::<Answer>(&end, ANSWER_TIMEOUT).await);
        // Until it is gone, it may still remove a socket that its successor has made.
        let started = Instant::now();
        while socket.exists() && started.elapsed() < LEAVING_TIMEOUT {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }
}
