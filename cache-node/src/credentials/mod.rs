//! Passwords and certificates, which follow their files without a restart.

mod passwords;
pub mod tls;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
pub use passwords::{Passwords, read_password};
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
    let mut watches = Vec::new();
    if let Some((file, passwords)) = password.zip(settings.passwords.as_ref()) {
        // As one, or a swap of the two would turn one of them away for a moment.
        let path = file.clone();
        let read =
            move || Ok(vec![read_text(&file)?, passwords::read_other(other_password.as_deref())?]);
        watches.push(Watch::new(path, read, |texts| passwords.set(&texts[0], &texts[1])));
    }
    if let Some((file, identity)) = identity.zip(settings.identity.as_ref()) {
        let path = file.clone();
        let read = move || Ok(vec![read_text(&file)?]);
        watches.push(Watch::new(path, read, |texts| Ok(identity.reload(&texts[0])?)));
    }
    if let Some((directory, server)) = tls.zip(settings.tls.as_ref()) {
        let path = directory.clone();
        let read = move || tls::read_pair(&directory).map(Vec::from);
        watches.push(Watch::new(path, read, |texts| server.reload(&texts[0], &texts[1])));
    }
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

type Read = dyn Fn() -> anyhow::Result<Vec<String>> + Send;
type Load = dyn Fn(&[String]) -> anyhow::Result<()> + Send;

struct Watch {
    path: PathBuf,
    read: Box<Read>,
    load: Box<Load>,
    /// The texts, or why they could not be read.
    last: Option<Result<Vec<String>, String>>,
}

impl Watch {
    fn new(
        path: PathBuf,
        read: impl Fn() -> anyhow::Result<Vec<String>> + Send + 'static,
        load: impl Fn(&[String]) -> anyhow::Result<()> + Send + 'static,
    ) -> Self {
        Self { path, read: Box::new(read), load: Box::new(load), last: None }
    }

    fn check(&mut self) {
        let read = || (self.read)().map_err(|error| format!("{error:#}"));
        let found = read();
        // The kubelet may have replaced the files between the reads of two of them.
        if self.last.as_ref() == Some(&found) || read() != found {
            return;
        }
        let (path, is_first) = (self.path.display(), self.last.is_none());
        let load = |texts: &Vec<String>| (self.load)(texts).map_err(|error| format!("{error:#}"));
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
