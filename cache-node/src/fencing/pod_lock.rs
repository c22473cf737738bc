//! The file by which a process proves that its predecessor in the pod is gone.
//!
//! The kernel frees the lock only when its holder has ended. The file holds a [`Legacy`], and no key.

use std::fs::{File, TryLockError};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use ringcache_control::lease::Legacy;
use ringcache_control::{ClusterId, Topology};
use tracing::warn;

pub struct PodLock {
    path: PathBuf,
    file: File,
}

#[derive(Debug, thiserror::Error)]
pub enum LockError {
    #[error("another process holds {}: each node needs a --lock-file of its own", .0.display())]
    Held(PathBuf),
    #[error("cannot use the lock file {}: {}", .0.display(), .1)]
    Io(PathBuf, io::Error),
}

impl PodLock {
    /// Also gives what the last holder left, if that is whole and of this cluster.
    pub fn take(path: &Path, cluster: &ClusterId) -> Result<(Self, Option<Legacy>), LockError> {
        let failed = |error| LockError::Io(path.into(), error);
        let file = File::options().read(true).write(true).create(true).truncate(false).open(path);
        let mut file = file.map_err(failed)?;
        file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => LockError::Held(path.into()),
            TryLockError::Error(error) => failed(error),
        })?;
        let mut contents = Vec::new();
        file.read_to_end(&mut contents).map_err(failed)?;
        let is_ours = |it: &Topology| it.cluster == *cluster && it.validate().is_ok();
        let legacy = serde_json::from_slice(&contents).ok();
        let legacy = legacy.filter(|it: &Legacy| it.topology.as_deref().is_none_or(is_ours));
        Ok((Self { path: path.into(), file }, legacy))
    }

    /// Fails only if the earlier contents may still be there. Half a legacy is read as none, which
    /// costs the successor its proof and nothing else.
    pub fn leave(&self, legacy: &Legacy) -> Result<(), LockError> {
        let contents = serde_json::to_vec(legacy).expect("it has only string keys");
        self.file.set_len(0).map_err(|error| LockError::Io(self.path.clone(), error))?;
        if let Err(error) = self.file.write_all_at(&contents, 0) {
            warn!(%error, path = %self.path.display(), "cannot write the lock file");
        }
        Ok(())
    }
}
