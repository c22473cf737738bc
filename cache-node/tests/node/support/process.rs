//! A run of the program.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Instant;

use super::PATIENCE;

/// Killed when it is dropped.
pub struct Process {
    child: Child,
    /// Standard output and error. Its children share the pipe, so it closes when the last has ended.
    output: Receiver<String>,
}

impl Process {
    pub fn spawn(args: &[&str], environment: &[(&str, &str)]) -> Self {
        let (reader, writer) = std::io::pipe().unwrap();
        let child = Command::new(env!("CARGO_BIN_EXE_cache-node"))
            .args(args)
            .env_remove("RINGCACHE_PASSWORD")
            .env_remove("RINGCACHE_IDENTITY")
            // Local mode leaves its lock files behind when it is killed.
            .env("TMPDIR", env!("CARGO_TARGET_TMPDIR"))
            .envs(environment.iter().copied())
            .stdin(Stdio::piped())
            .stdout(writer.try_clone().unwrap())
            .stderr(writer)
            .spawn()
            .unwrap();
        let (pid, (sender, output)) = (child.id(), mpsc::channel());
        let lines = BufReader::new(reader).lines().map_while(Result::ok);
        // Printed, so that a test that fails shows the log.
        let mut lines = lines.inspect(move |line| println!("{pid}: {line}"));
        std::thread::spawn(move || lines.try_for_each(|line| sender.send(line)));
        Self { child, output }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn lines(&self) -> impl Iterator<Item = String> {
        let deadline = Instant::now() + PATIENCE;
        std::iter::from_fn(move || match self.output.recv_timeout(deadline - Instant::now()) {
            Err(RecvTimeoutError::Timeout) => panic!("gave up waiting for output, or for its end"),
            line => line.ok(),
        })
    }

    /// Waits until it and its children have ended. Either way, gives the rest of the output.
    pub fn outcome(&mut self) -> Result<String, String> {
        let output = self.lines().collect::<Vec<_>>().join("\n");
        if self.child.wait().unwrap().success() { Ok(output) } else { Err(output) }
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // One that is silent may have ended, be stopped, or wait for a disk.
        if std::thread::panicking() {
            let waits_in = std::fs::read_to_string(format!("/proc/{}/wchan", self.pid()));
            println!("{}: exit {:?}, waiting in {waits_in:?}", self.pid(), self.child.try_wait());
        }
        self.kill();
    }
}

pub fn signal(name: &str, pid: u32) {
    println!("{pid}: is sent {name}");
    let kill = Command::new("sh").args(["-c", &format!("kill -{name} {pid}")]).status();
    assert!(kill.unwrap().success());
}
