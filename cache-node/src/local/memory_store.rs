//! Local mode's topology needs to last only as long as this process, like its nodes.

use parking_lot::Mutex;
use ringcache_control::{Platform, StoreError, Stored, Version};

#[derive(Default)]
pub struct MemoryStore(Mutex<Contents>);

#[derive(Default)]
struct Contents {
    stored: Option<Stored>,
    writes: u64,
}

impl Platform for MemoryStore {
    async fn load(&self) -> Result<Option<Stored>, StoreError> {
        Ok(self.0.lock().stored.clone())
    }

    async fn store(
        &self,
        document: String,
        replaces: Option<Version>,
    ) -> Result<Version, StoreError> {
        let mut contents = self.0.lock();
        if contents.stored.as_ref().map(|stored| &stored.version) != replaces.as_ref() {
            return Err(StoreError::Conflict);
        }
        contents.writes += 1;
        let version = Version(contents.writes.to_string());
        contents.stored = Some(Stored { document, version: version.clone() });
        Ok(version)
    }
}
