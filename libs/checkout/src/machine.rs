//! What this machine is called, and the id that tells it from others of that name.

use sha2::{Digest, Sha256};

#[derive(Debug, Clone)]
pub struct Machine {
    /// Empty without a seed, as in a read-only container.
    pub id: String,
}

impl Machine {
    /// The id hashes the system's id with `seed`, a random value in the user's home folder. Cloned
    /// machines share the first, and machines that mount one home share the second.
    pub fn identify(seed: Option<Vec<u8>>) -> Self {
        let id = seed.map(|seed| {
            let system = machine_uid::get().unwrap_or_default();
            hex::encode(&Sha256::new().chain_update(system).chain_update(seed).finalize()[..16])
        });
        Self { id: id.unwrap_or_default() }
    }

    /// Asked for each time, since a laptop's name changes with its network.
    pub fn name(&self) -> String {
        gethostname::gethostname().to_string_lossy().into_owned()
    }
}
