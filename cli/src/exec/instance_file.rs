//! What a lone listener leaves on disk, so that its successor on this machine can carry on.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::PathBuf,
};

use sha2::{Digest, Sha256};
use svc_base::{Home, home};
use tempfile::NamedTempFile;
use xfer_client::Inbox;

use crate::views::output;

/// The file of one name on one hub. It holds the listener's instance id, and is locked while that
/// listener lives. Under the same id, a successor has the leases at once, not after two minutes.
pub(crate) struct InstanceFile {
    path: PathBuf,
    /// None while another listener lives. The receiver decides between the two.
    held: Option<(File, String)>,
}

impl InstanceFile {
    /// None where the home folder cannot be written, as in some containers.
    pub(crate) fn open(home: &Home, inbox: &Inbox, take_over: bool) -> Option<Self> {
        let hub = Sha256::digest(inbox.client().config().receiver.to_string());
        let file = format!("{}-{}", inbox.name(), hex::encode(&hub[..4]));
        let mut opened = Self { path: home.dir().join("listeners").join(file), held: None };
        if let Err(error) = opened.hold(take_over) {
            output::remark(&format!(
                "cannot use {}: {error}; after a crash, the running job will wait two minutes",
                opened.path.display()
            ));
            return None;
        }
        Some(opened)
    }

    fn hold(&mut self, take_over: bool) -> io::Result<()> {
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
        }
        self.held = Some((file, instance_id));
        Ok(())
    }

    pub(crate) fn instance_id(&self) -> Option<&str> {
        self.held.as_ref().map(|(_, instance_id)| &**instance_id)
    }

    /// The file that is locked for as long as a handler of this name runs on this machine.
    pub(crate) fn handler_lock(&self) -> PathBuf {
        self.path.with_added_extension("handler")
    }

    /// After a clean stop there is nothing to carry on, and a copy of this home folder must not
    /// share the id.
    pub(crate) fn clear(self) {
        drop(self.held.map(|(file, _)| file.set_len(0)));
    }
}
