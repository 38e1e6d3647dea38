//! What is remembered of sessions and their names, in `$XFER_HOME/sessions`.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    time::{Duration, Instant, UNIX_EPOCH},
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};
use svc_base::{Home, home};
use xfer_proto::Name;

use crate::runtimes::{Process, SessionKey};

const TURN_TIMEOUT: Duration = Duration::from_secs(2);
const FORGOTTEN_AFTER: Duration = Duration::from_secs(90 * 24 * 60 * 60);

/// The name is short, because a socket's whole path may have only about 100 bytes.
pub(super) fn path(home: &Home, key: &str, extension: &str) -> PathBuf {
    home.sessions().join(hex::encode(&Sha256::digest(key)[..6])).with_extension(extension)
}

pub(super) fn socket(home: &Home, key: &SessionKey) -> PathBuf {
    let key = match key {
        SessionKey::Id(id) => format!("id {id}"),
        // Containers that share a home each number their own processes.
        SessionKey::Process(id) => {
            format!("process {id} {:?}", fs::read_link("/proc/self/ns/pid").ok())
        }
    };
    path(home, &key, "sock")
}

/// The file that the keeper at `socket` changes to get an idle runtime to run its hook.
pub(super) fn alert(socket: &Path) -> PathBuf {
    socket.with_extension("alert")
}

/// Whether a keeper left `socket` behind for this session, and not for an earlier process that
/// had the same id.
pub(super) fn is_of_live_session(socket: &Path, key: &SessionKey) -> bool {
    let Ok(made) = socket.metadata().and_then(|socket| socket.modified()) else { return false };
    match *key {
        SessionKey::Id(_) => true,
        SessionKey::Process(id) => Process::find(id).is_some_and(|it| {
            UNIX_EPOCH + Duration::from_secs(it.started.saturating_sub(1)) <= made
        }),
    }
}

/// Keeps other processes from changing the folder, until it is dropped.
pub(crate) fn lock(home: &Home) -> io::Result<File> {
    let folder = File::open(home::create_parent(&home.sessions().join("any"))?)?;
    folder.lock()?;
    Ok(folder)
}

/// Lets the sessions that want the name `first` choose one after another, so that no two try for
/// the same. It goes on without its turn rather than wait long for a keeper that is stuck.
pub(super) async fn take_turn(home: &Home, first: Name) -> io::Result<File> {
    let lock = File::create(path(home, &first, "lock"))?;
    let started = Instant::now();
    while lock.try_lock().is_err() && started.elapsed() < TURN_TIMEOUT {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    Ok(lock)
}

pub(super) fn load<T: DeserializeOwned>(file: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(file).ok()?).ok()
}

pub(super) fn save(file: &Path, value: &impl Serialize) -> io::Result<()> {
    home::write_private(file, &serde_json::to_vec(value)?)
}

/// What a resume of one session needs.
#[derive(Serialize, Deserialize)]
pub(crate) struct SavedSession {
    pub(crate) name: String,
    pub(crate) given_name: Option<String>,
    pub(crate) dir: PathBuf,
}

impl SavedSession {
    pub(crate) fn load(home: &Home, session_id: &str) -> Option<Self> {
        load(&path(home, session_id, "session"))
    }

    /// Its name, unless the session is now given another than it was then.
    pub(crate) fn name_under(&self, given: Option<Name>) -> Option<Name> {
        let is_same = given.is_none_or(|given| self.given_name.as_deref() == Some(&*given));
        self.name.parse().ok().filter(|_| is_same)
    }

    pub(crate) fn save(&self, home: &Home, session_id: &str) -> io::Result<()> {
        save(&path(home, session_id, "session"), self)
    }
}

/// The names taken by sessions that first asked for one name, so that a later session can find
/// what they left. With each are the open tasks that a session has been reminded of.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Siblings(pub(crate) BTreeMap<String, Vec<String>>);

impl Siblings {
    pub(crate) fn load(home: &Home, first: Name) -> Self {
        load(&path(home, &first, "siblings")).unwrap_or_default()
    }

    /// Adds `name`, and replaces its tasks if `reminded` is given.
    pub(crate) fn note(
        home: &Home,
        first: Name,
        name: Name,
        reminded: Option<Vec<String>>,
    ) -> io::Result<()> {
        let _lock = lock(home)?;
        let mut siblings = Self::load(home, first);
        let tasks = siblings.0.entry(name.to_string()).or_default();
        if let Some(reminded) = reminded {
            *tasks = reminded;
        }
        save(&path(home, &first, "siblings"), &siblings)
    }
}

/// Whether `session_id` is the first session that `process` was seen to run.
pub(crate) fn is_first_session(
    home: &Home,
    process: &Process,
    session_id: &str,
) -> io::Result<bool> {
    let file = path(home, &format!("{} {}", process.id, process.started), "first");
    home::write_private_once(&file, session_id.as_bytes())?;
    Ok(fs::read(file)? == session_id.as_bytes())
}

/// A chosen name is kept for good, and a socket may be that of a live session.
pub(crate) fn forget_old_sessions(home: &Home) {
    for entry in fs::read_dir(home.sessions()).into_iter().flatten().flatten() {
        let file = entry.path();
        let is_kept = file.extension().is_some_and(|kind| kind == "name" || kind == "sock");
        let modified = entry.metadata().and_then(|metadata| metadata.modified());
        if !is_kept && modified.is_ok_and(|at| at.elapsed().is_ok_and(|age| age > FORGOTTEN_AFTER))
        {
            drop(fs::remove_file(file));
        }
    }
}
