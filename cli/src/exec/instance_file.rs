//! What a listener leaves on disk, so that its successor on this machine can carry on.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use sha2::{Digest, Sha256};
use svc_base::{Home, home};
use tempfile::NamedTempFile;
use xfer_client::Inbox;
use xfer_proto::limits;

use crate::views::output;

/// The path of one name on one hub. The names of its listeners' files begin with it.
pub(crate) fn listener_path(home: &Home, inbox: &Inbox) -> PathBuf {
    let hub = digest(inbox.client().config().receiver.to_string().as_bytes());
    home.dir().join("listeners").join(format!("{}-{hub}", inbox.name()))
}

fn digest(bytes: &[u8]) -> String {
    hex::encode(&Sha256::digest(bytes)[..4])
}

/// It holds a listener's instance id, and is locked while that listener lives. Under the same id,
/// a successor has the leases at once, not after two minutes.
pub(crate) struct InstanceFile {
    path: PathBuf,
    /// None while another listener lives. The receiver decides between the two.
    held: Option<(File, String)>,
}

impl InstanceFile {
    /// That of a lone listener. None where the home folder cannot be written, as in some containers.
    pub(crate) fn open(path: &Path, take_over: bool) -> Option<Self> {
        Self::try_open(path.into(), take_over, false)
    }

    /// The first that no living member has, among those of a pool's members in `dir`.
    pub(crate) fn open_in_pool(path: &Path, dir: &Path) -> Option<Self> {
        let place = digest(dir.as_os_str().as_bytes());
        let paths =
            (1..=limits::POOL_MEMBERS).map(|n| path.with_added_extension(format!("{place}-{n}")));
        paths.map_while(|path| Self::try_open(path, false, true)).find(|file| file.held.is_some())
    }

    fn try_open(path: PathBuf, take_over: bool, is_in_pool: bool) -> Option<Self> {
        let mut opened = Self { path, held: None };
        if let Err(error) = opened.hold(take_over, is_in_pool) {
            output::remark(&format!(
                "cannot use {}: {error}; after a crash, the running job will wait two minutes",
                opened.path.display()
            ));
            return None;
        }
        Some(opened)
    }

    fn hold(&mut self, take_over: bool, is_in_pool: bool) -> io::Result<()> {
        let folder = home::create_parent(&self.path)?;
        let mut file = if take_over {
            NamedTempFile::new_in(folder)?.persist(&self.path)?
        } else {
            File::options().read(true).append(true).create(true).open(&self.path)?
        };
        match file.try_lock() {
            Err(fs::TryLockError::WouldBlock) => return Ok(()),
            locked => locked?,
        }
        let mut instance_id = String::new();
        file.read_to_string(&mut instance_id)?;
        if instance_id.is_empty() {
            instance_id = home::random_secret()?;
            file.write_all(instance_id.as_bytes())?;
        } else if is_in_pool {
            // A member's id is passed on only once, so that the hub still counts the members that
            // one job keeps killing.
            file.set_len(0)?;
        }
        self.held = Some((file, instance_id));
        Ok(())
    }

    pub(crate) fn instance_id(&self) -> Option<&str> {
        self.held.as_ref().map(|(_, instance_id)| &**instance_id)
    }

    /// The file that is locked for as long as a handler of this listener or its predecessor runs.
    pub(crate) fn handler_lock(&self) -> PathBuf {
        self.path.with_added_extension("handler")
    }

    /// After a clean stop there is nothing to carry on, and a copy of this home folder must not
    /// share the id.
    pub(crate) fn clear(self) {
        drop(self.held.map(|(file, _)| file.set_len(0)));
    }
}
