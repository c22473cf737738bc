//! A running server's processes, as the kernel accounts for them.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use nix::sys::signal::{Signal, kill};
use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;

const START_TIMEOUT: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(10);
const PATIENCE: Duration = Duration::from_secs(300);

/// Dropping it kills the process and its descendants.
pub struct Process {
    child: Child,
    stdout_lines: Receiver<String>,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Result<Self> {
        let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
        let stdout = BufReader::new(child.stdout.take().context("no pipe from the server")?);
        let (sender, stdout_lines) = mpsc::channel();
        // Read to the end, so that a server never blocks on a full pipe.
        thread::spawn(move || {
            stdout.lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        Ok(Self { child, stdout_lines })
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id().cast_signed())
    }

    pub fn next_line(&self) -> Result<String> {
        self.stdout_lines.recv_timeout(START_TIMEOUT).map_err(|error| match error {
            RecvTimeoutError::Timeout => anyhow!("it printed nothing in {START_TIMEOUT:?}"),
            RecvTimeoutError::Disconnected => anyhow!("it ended without printing its address"),
        })
    }

    /// Repeats `probe` until it succeeds, the process exits, or it has had long enough to start.
    pub fn wait_until(&mut self, mut probe: impl FnMut() -> Result<()>) -> Result<()> {
        let start = Instant::now();
        while let Err(error) = probe() {
            if let Some(status) = self.child.try_wait()? {
                let output: String = self.stdout_lines.try_iter().map(|line| line + "\n").collect();
                bail!("it ended with {status}\n{output}");
            }
            if start.elapsed() > START_TIMEOUT {
                return Err(error.context(format!("it was not ready in {START_TIMEOUT:?}")));
            }
            thread::sleep(POLL_INTERVAL);
        }
        Ok(())
    }

    /// This process and its descendants.
    pub fn family(&self) -> Vec<Pid> {
        let parents = parents();
        let mut family = vec![self.pid()];
        let mut next = 0;
        while let Some(&member) = family.get(next) {
            family
                .extend(parents.iter().filter(|(_, parent)| *parent == member).map(|(pid, _)| pid));
            next += 1;
        }
        family
    }

    pub fn resident_bytes(&self) -> Result<u64> {
        size_field(&format!("/proc/{}/status", self.pid()), "VmRSS")
    }

    pub fn peak_resident_bytes(&self) -> Result<u64> {
        size_field(&format!("/proc/{}/status", self.pid()), "VmHWM")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Once it has been waited for, its id may be another process's.
        if let Ok(None) = self.child.try_wait() {
            let family = self.family();
            family.iter().for_each(|&pid| _ = kill(pid, Signal::SIGKILL));
            // The next server may want their ports.
            let _ = until(|| Ok(family.iter().all(|&pid| open_files(pid).next().is_none())));
            let _ = self.child.wait();
        }
    }
}

pub fn until(mut holds: impl FnMut() -> Result<bool>) -> Result<()> {
    let began = Instant::now();
    while !holds()? {
        ensure!(began.elapsed() < PATIENCE, "gave up waiting after {PATIENCE:?}");
        thread::sleep(POLL_INTERVAL);
    }
    Ok(())
}

pub fn await_idle(pids: &[Pid]) -> Result<()> {
    until(|| Ok(cpu_share(pids, Duration::from_millis(300))? < 0.05))
}

/// The share of one core that these processes take while this sleeps.
pub fn cpu_share(pids: &[Pid], window: Duration) -> Result<f64> {
    let before = cpu_time(pids)?;
    thread::sleep(window);
    Ok((cpu_time(pids)? - before).div_duration_f64(window))
}

/// User and system time of every thread of `pids`. These clocks count nanoseconds, where
/// `/proc/PID/stat` counts hundredths of a second.
pub fn cpu_time(pids: &[Pid]) -> Result<Duration> {
    pids.iter()
        .map(|&pid| {
            let time = clock_getcpuclockid(pid).and_then(|clock| clock.now());
            time.map(Duration::from).with_context(|| format!("reading process {pid}'s CPU time"))
        })
        .sum()
}

/// What its descriptors refer to.
pub fn open_files(pid: Pid) -> impl Iterator<Item = PathBuf> {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    descriptors.flat_map(|it| it.path().read_link())
}

/// Those that needed no disk.
pub fn page_faults(pid: Pid) -> Result<u64> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let after_name = stat.rsplit(") ").next().unwrap_or_default();
    Ok(after_name.split(' ').nth(7).context("a process's stat is too short")?.parse()?)
}

/// The value on the first `name: value` line, the layout of both `/proc` and `INFO`.
pub fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    fields.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim())
}

/// In bytes, a field that a file under `/proc` gives in kB.
pub fn size_field(path: &str, name: &str) -> Result<u64> {
    let text = fs::read_to_string(path).with_context(|| format!("reading {path}"))?;
    let kib = field(&text, name).and_then(|size| size.strip_suffix(" kB")?.parse::<u64>().ok());
    Ok(kib.with_context(|| format!("{path} has no {name}"))? * 1024)
}

/// Every process, with its parent. One that ends meanwhile is left out.
fn parents() -> Vec<(Pid, Pid)> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries
        .filter_map(|entry| {
            let pid = entry.file_name().to_str()?.parse().ok()?;
            let status = fs::read_to_string(entry.path().join("status")).ok()?;
            Some((Pid::from_raw(pid), Pid::from_raw(field(&status, "PPid")?.parse().ok()?)))
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_family_includes_what_the_server_started() {
        let script = "sleep 60 & echo $!; wait";
        let process = Process::spawn(Command::new("sh").args(["-c", script])).unwrap();
        let sleeper = Pid::from_raw(process.next_line().unwrap().parse().unwrap());
        assert_eq!(process.family(), [process.pid(), sleeper]);
    }

    #[test]
    fn a_server_that_exits_is_not_waited_for() {
        let mut process = Process::spawn(Command::new("sh").args(["-c", "exit 3"])).unwrap();
        let error = process.wait_until(|| bail!("not yet")).unwrap_err();
        assert!(error.to_string().contains("exit status: 3"), "{error}");
    }
}
