//! Where the topology is kept.

use std::error::Error;

/// One document, replaced by compare-and-swap. The control loop sets the time limits, and may drop
/// a call's future at any point.
pub trait Platform: Send + Sync + 'static {
    /// The latest document, never a cached one, or `None` if there is none.
    fn load(&self) -> impl Future<Output = Result<Option<Stored>, StoreError>> + Send;

    /// Writes `document` if what is stored still has the version `replaces`, or if that is `None`
    /// and nothing is stored. Otherwise fails with [`StoreError::Conflict`].
    fn store(
        &self,
        document: String,
        replaces: Option<Version>,
    ) -> impl Future<Output = Result<Version, StoreError>> + Send;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stored {
    /// A [`Topology`](crate::Topology) as JSON.
    /// The loop replaces a damaged one, but not one of a later format.
    pub document: String,
    pub version: Version,
}

/// Changes with every write: a `resourceVersion`, for example.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Version(pub String);

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the stored topology was changed, made or deleted by someone else")]
    Conflict,
    /// A write that ends like this may or may not have happened.
    #[error("cannot reach the stored topology: {0}")]
    Unavailable(Box<dyn Error + Send + Sync>),
}
