//! A TCP proxy in front of PostgreSQL that counts round trips, and can fall silent.

use std::{
    io,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

#[derive(Default)]
struct State {
    round_trips: AtomicUsize,
    is_silent: AtomicBool,
}

pub(super) struct Relay {
    pub(super) address: SocketAddr,
    state: Arc<State>,
}

impl Relay {
    /// Passes connections to the server of `url`, each round trip taking `delay` longer.
    pub(super) async fn start(listen: &str, url: &str, delay: Duration) -> Self {
        let listener = TcpListener::bind(listen).await.unwrap();
        let relay = Self { address: listener.local_addr().unwrap(), state: Arc::default() };
        let (server, state) = (host_of(url).to_owned(), Arc::clone(&relay.state));
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(forward(client, server.clone(), delay, Arc::clone(&state)));
            }
        });
        relay
    }

    /// Counts one that got no answer, too.
    pub(super) fn round_trips(&self) -> usize {
        self.state.round_trips.load(SeqCst)
    }

    /// From now on it takes connections and keeps them open, but passes nothing on.
    pub(super) fn fall_silent(&self) {
        self.state.is_silent.store(true, SeqCst);
    }
}

pub(super) fn host_of(url: &str) -> &str {
    url.split(['@', '/']).nth(3).unwrap()
}

pub(super) fn with_hosts(url: &str, hosts: &str) -> String {
    url.replace(host_of(url), hosts)
}

async fn forward(
    mut client: TcpStream,
    server: String,
    delay: Duration,
    state: Arc<State>,
) -> io::Result<()> {
    let mut server = TcpStream::connect(server).await?;
    let (mut request, mut answer, mut was_answered) = ([0; 8192], [0; 8192], true);
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    loop {
        tokio::select! {
            // All that the client sent without waiting is taken before any answer.
            biased;
            read = client.read(&mut request) => {
                let bytes @ 1.. = read? else { return Ok(()) };
                if std::mem::take(&mut was_answered) {
                    state.round_trips.fetch_add(1, SeqCst);
                    tokio::time::sleep(delay).await;
                }
                if !state.is_silent.load(SeqCst) {
                    server.write_all(&request[..bytes]).await?;
                }
            }
            read = server.read(&mut answer), if !state.is_silent.load(SeqCst) => {
                let bytes @ 1.. = read? else { return Ok(()) };
                was_answered = true;
                client.write_all(&answer[..bytes]).await?;
            }
        }
    }
}
