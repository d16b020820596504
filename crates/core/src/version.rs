//! The versions of stored formats.

/// What was stored comes from a later release.
#[derive(Debug, thiserror::Error)]
#[error("is of format version {0}; use a newer tailfit")]
pub struct Newer(u64);

/// Refuses a version past the `newest` that this release reads.
pub fn check(stated: Option<u64>, newest: u32) -> Result<(), Newer> {
    stated.filter(|it| *it > newest.into()).map_or(Ok(()), |it| Err(Newer(it)))
}
