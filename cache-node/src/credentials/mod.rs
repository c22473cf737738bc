//! Passwords and certificates, which follow their files without a restart.

mod passwords;
pub mod tls;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
pub use passwords::{Passwords, read_password};
use ringcache_control::tls::Identity;
use tracing::{info, warn};

use crate::node::Node;

const CHECK_EVERY: Duration = Duration::from_millis(500);

pub struct Files {
    pub password: Option<PathBuf>,
    pub other_password: Option<PathBuf>,
    pub identity: Option<PathBuf>,
    pub tls: Option<PathBuf>,
}

/// A thread of its own, since a volume can hang.
pub fn follow(node: &'static Node, files: Files) -> std::io::Result<()> {
    let Files { password, other_password, identity, tls } = files;
    let settings = &node.settings;
    let credentials = [
        password
            .zip(settings.passwords.as_ref().map(|it| Credential::Passwords(it, other_password))),
        identity.zip(settings.identity.as_ref().map(Credential::Identity)),
        tls.zip(settings.tls.as_ref().map(Credential::Tls)),
    ];
    let watch = |(path, credential)| Watch { path, credential, last: None };
    let mut watches: Vec<_> = credentials.into_iter().flatten().map(watch).collect();
    if watches.is_empty() {
        return Ok(());
    }
    let check_all = move || {
        loop {
            watches.iter_mut().for_each(Watch::check);
            std::thread::sleep(CHECK_EVERY);
        }
    };
    std::thread::Builder::new().name("credentials".into()).spawn(check_all).map(drop)
}

enum Credential {
    /// With the other password's file. They are read as one, or a swap of the two would turn one of
    /// them away for a moment.
    Passwords(&'static Passwords, Option<PathBuf>),
    Identity(&'static Identity),
    Tls(&'static tls::Server),
}

impl Credential {
    fn read(&self, path: &Path) -> anyhow::Result<Texts> {
        match self {
            Self::Passwords(_, other) => {
                Ok([read_text(path)?, passwords::read_other(other.as_deref())?])
            }
            Self::Identity(_) => Ok([read_text(path)?, String::new()]),
            Self::Tls(_) => tls::read_pair(path),
        }
    }

    fn load(&self, [first, second]: &Texts) -> anyhow::Result<()> {
        match self {
            Self::Passwords(passwords, _) => passwords.set(first, second),
            Self::Identity(identity) => Ok(identity.reload(first)?),
            Self::Tls(server) => server.reload(first, second),
        }
    }
}

type Texts = [String; 2];

struct Watch {
    path: PathBuf,
    credential: Credential,
    /// The texts, or why they could not be read.
    last: Option<Result<Texts, String>>,
}

impl Watch {
    fn check(&mut self) {
        let read = || self.credential.read(&self.path).map_err(|error| format!("{error:#}"));
        let found = read();
        // The kubelet may have replaced the files between the reads of two of them.
        if self.last.as_ref() == Some(&found) || read() != found {
            return;
        }
        let (path, is_first) = (self.path.display(), self.last.is_none());
        let load =
            |texts: &Texts| self.credential.load(texts).map_err(|error| format!("{error:#}"));
        match self.last.insert(found).as_ref().map_err(String::clone).and_then(load) {
            Ok(()) if is_first => {}
            Ok(()) => info!(%path, "using new credentials"),
            Err(error) => warn!(%path, error, "keeping the credentials that were there before"),
        }
    }
}

pub fn read_text(file: &Path) -> anyhow::Result<String> {
    std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))
}

/// From the file if there is one, or else the variable. Neither shows in a list of processes.
pub fn read_secret(file: Option<&Path>, variable: &str) -> anyhow::Result<Option<String>> {
    match (file, std::env::var(variable)) {
        (Some(file), _) => read_text(file).map(Some),
        (None, Err(std::env::VarError::NotPresent)) => Ok(None),
        // The error would show the text.
        (None, found) => found.ok().with_context(|| format!("{variable} is not UTF-8")).map(Some),
    }
}
