//! What clients log in with. While a password is being changed, there are two.

use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, ensure};
use parking_lot::RwLock;
use subtle::ConstantTimeEq;

use super::{read_secret, read_text};

const VARIABLE: &str = "RINGCACHE_PASSWORD";

pub struct Passwords(RwLock<Accepted>);

/// The other is empty if there is none.
struct Accepted {
    main: String,
    other: String,
}

impl Passwords {
    pub fn new(main: String, other_file: Option<&Path>) -> anyhow::Result<Self> {
        let other = read_other(other_file)?;
        Ok(Self(RwLock::new(Accepted { main, other: clean(&other).into() })))
    }

    pub fn accept(&self, given: &[u8]) -> bool {
        let Accepted { main, other } = &*self.0.read();
        !given.is_empty() && (main.as_bytes().ct_eq(given) | other.as_bytes().ct_eq(given)).into()
    }

    pub fn count(&self) -> u64 {
        1 + u64::from(!self.0.read().other.is_empty())
    }

    pub(super) fn set(&self, main: &str, other: &str) -> anyhow::Result<()> {
        ensure!(!clean(main).is_empty(), "it is empty");
        *self.0.write() = Accepted { main: clean(main).into(), other: clean(other).into() };
        Ok(())
    }
}

pub fn read_password(file: Option<&Path>) -> anyhow::Result<Option<String>> {
    let Some(text) = read_secret(file, VARIABLE)? else { return Ok(None) };
    let source = file.map_or(VARIABLE.into(), Path::to_string_lossy);
    let password = Some(clean(&text)).filter(|password| !password.is_empty());
    Ok(Some(password.with_context(|| format!("{source} is empty"))?.into()))
}

/// Empty if there is no such file.
pub(super) fn read_other(file: Option<&Path>) -> anyhow::Result<String> {
    let Some(file) = file else { return Ok(String::new()) };
    read_text(file).or_else(|error| match error.downcast_ref().map(std::io::Error::kind) {
        Some(ErrorKind::NotFound) => Ok(String::new()),
        _ => Err(error),
    })
}

/// Editors and `echo` add these, and nobody means them.
fn clean(text: &str) -> &str {
    text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n'])
}
