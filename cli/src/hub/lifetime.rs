//! When a hub that started on demand ends. Ending early does no harm: the next call starts another.

use std::{fs, os::unix::fs::MetadataExt, path::Path, time::Duration};

use anyhow::Context;
use svc_base::{Drain, Home};
use tokio::{net::UnixListener, time::sleep};
use xfer_client::{Client, Config};

use super::{
    Log, Settings,
    lock::{sockets, stop_socket},
};
use crate::runtimes::SetupRecord;

const FILE_CHECK: Duration = Duration::from_secs(1);

pub(crate) struct Lifetime {
    home: Home,
    stop: UnixListener,
    unused_for: Duration,
}

impl Lifetime {
    /// Leaves the terminal of the client that started this process.
    pub(crate) fn begin(home: &Home, unused_for: Duration) -> anyhow::Result<Self> {
        // This fails only for a process that has a group of its own already.
        let _: rustix::io::Result<_> = rustix::process::setsid();
        let socket = stop_socket(home);
        drop(fs::remove_file(&socket));
        let stop = UnixListener::bind(&socket)
            .with_context(|| format!("cannot listen on {}", socket.display()))?;
        Ok(Self { home: home.clone(), stop, unused_for })
    }

    /// Starts `drain` when the hub should end.
    pub(crate) async fn watch(self, drain: Drain) {
        let log = Log::of_hub(&self.home);
        let asker = tokio::select! {
            asker = self.stop.accept() => Some(asker),
            () = self.outdated() => None,
            never = log.keep_bounded() => match never {},
            () = self.unused() => None,
        };
        // Whoever asked waits for the connection to close, so it must last until the process ends.
        std::mem::forget(asker);
        drain.start();
    }

    /// Returns once the program has been replaced, the record of `xfer setup` has gone, or a
    /// socket has been deleted, so that no client can reach this hub.
    async fn outdated(&self) {
        let program = || {
            let file = Path::new(&SetupRecord::load(&self.home).ok()?.program).metadata().ok()?;
            Some((file.ino(), file.modified().ok()))
        };
        let (running, stop) = (program(), stop_socket(&self.home));
        while program() == running && sockets(&self.home).all(|it| it.exists()) && stop.exists() {
            sleep(FILE_CHECK).await;
        }
    }

    /// Returns once a whole period has passed with no sign of an agent or of mail.
    async fn unused(&self) {
        let mut last = self.signs_of_use().await;
        loop {
            sleep(self.unused_for).await;
            let now = self.signs_of_use().await;
            if now.is_some() && now == last {
                return;
            }
            last = now;
        }
    }

    /// Something that any use changes. None while the hub is needed, used or not.
    async fn signs_of_use(&self) -> Option<impl PartialEq + use<>> {
        // Another machine cannot start it.
        if !Settings::load(&self.home).is_ok_and(|settings| settings.share.is_none()) {
            return None;
        }
        let client = Client::new(Config {
            sender: self.home.sender_socket(),
            receiver: self.home.receiver_socket(),
            token: None,
            ca_file: None,
            home: Some(self.home.clone()),
        });
        let client = client.ok()?;
        let agents = client.agents(None).await.unwrap_or_default();
        let newest = client.history(Default::default(), 1).await.unwrap_or_default();
        (!agents.iter().any(|agent| agent.online)).then_some((agents, newest))
    }
}
