//! A proxy between two Unix sockets that can fail the way that networks do.

use std::path::PathBuf;

use svc_base::Address;
use tokio::{
    net::{UnixListener, UnixStream},
    sync::watch,
    task::JoinSet,
};

#[derive(Clone, Copy, PartialEq, Default)]
struct Faults {
    cuts: u64,
    silencings: u64,
    is_stalled: bool,
}

pub struct Proxy {
    pub address: Address,
    faults: watch::Sender<Faults>,
    _task: JoinSet<()>,
}

impl Proxy {
    pub fn start(path: PathBuf, target: &Address) -> Self {
        let Address::Unix(target) = target.clone() else { panic!("{target} is not a Unix socket") };
        let (listener, faults) = (UnixListener::bind(&path).unwrap(), watch::Sender::default());
        let (mut task, watched) = (JoinSet::new(), faults.subscribe());
        task.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(forward(client, target.clone(), watched.clone()));
            }
        });
        Self { address: Address::Unix(path), faults, _task: task }
    }

    /// Closes every open connection.
    pub fn cut(&self) {
        self.faults.send_modify(|faults| faults.cuts += 1);
    }

    /// Keeps the open connections open, and never forwards on them again. New ones work.
    pub fn silence(&self) {
        self.faults.send_modify(|faults| faults.silencings += 1);
    }

    /// Holds back all traffic, or lets it flow again.
    pub fn stall(&self, is_stalled: bool) {
        self.faults.send_modify(|faults| faults.is_stalled = is_stalled);
    }
}

async fn forward(mut client: UnixStream, target: PathBuf, mut faults: watch::Receiver<Faults>) {
    let at_connect = *faults.borrow();
    let Ok(mut server) = UnixStream::connect(target).await else { return };
    let mut copying = std::pin::pin!(tokio::io::copy_bidirectional(&mut client, &mut server));
    loop {
        let now = *faults.borrow_and_update();
        if now.cuts != at_connect.cuts {
            return;
        }
        tokio::select! {
            biased;
            changed = faults.changed() => if changed.is_err() { return },
            _ = &mut copying, if !now.is_stalled && now.silencings == at_connect.silencings => return,
        }
    }
}
