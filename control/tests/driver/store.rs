//! A store in memory that can be made to fail.

use std::sync::{Arc, Mutex, MutexGuard};

use ringcache_control::{Platform, StoreError, Stored, Topology, Version};

#[derive(Clone, Default)]
pub struct FakeStore(Arc<Mutex<State>>);

#[derive(Default)]
pub struct State {
    pub stored: Option<Stored>,
    pub fault: Option<Fault>,
    pub reads: usize,
    pub writes: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    Hangs,
    /// Writes happen, but are reported as failed.
    LosesReplies,
}

impl FakeStore {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    pub fn topology(&self) -> Option<Topology> {
        serde_json::from_str(&self.state().stored.as_ref()?.document).ok()
    }

    async fn reach(&self) {
        tokio::task::yield_now().await;
        if self.state().fault == Some(Fault::Hangs) {
            std::future::pending().await
        }
    }
}

impl State {
    pub fn write(&mut self, document: String) -> Version {
        self.writes += 1;
        let version = Version(self.writes.to_string());
        self.stored = Some(Stored { document, version: version.clone() });
        version
    }
}

impl Platform for FakeStore {
    async fn load(&self) -> Result<Option<Stored>, StoreError> {
        self.reach().await;
        let mut state = self.state();
        state.reads += 1;
        Ok(state.stored.clone())
    }

    async fn store(
        &self,
        document: String,
        replaces: Option<Version>,
    ) -> Result<Version, StoreError> {
        self.reach().await;
        let mut state = self.state();
        if state.stored.as_ref().map(|stored| &stored.version) != replaces.as_ref() {
            return Err(StoreError::Conflict);
        }
        let version = state.write(document);
        match state.fault {
            Some(Fault::LosesReplies) => Err(StoreError::Unavailable("connection reset".into())),
            _ => Ok(version),
        }
    }
}
