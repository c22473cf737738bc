//! A blocking client, for the few questions asked between measurements.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use nix::unistd::Pid;

use super::process::field;

const REPLY_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Client(BufReader<TcpStream>);

impl Client {
    pub fn connect(address: SocketAddr) -> Result<Self> {
        let stream =
            TcpStream::connect(address).with_context(|| format!("connecting to {address}"))?;
        Self::over(stream)
    }

    pub fn over(stream: TcpStream) -> Result<Self> {
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(REPLY_TIMEOUT))?;
        Ok(Self(BufReader::new(stream)))
    }

    /// The text of a status, integer or string reply.
    pub fn call(&mut self, words: &[&str]) -> Result<String> {
        self.send([words])?;
        self.read_reply().with_context(|| words.join(" "))
    }

    pub fn authenticate(&mut self, password: &str) -> Result<()> {
        self.send([["AUTH", password]])?;
        self.read_reply().map(drop)
    }

    /// Sends all the requests at once.
    pub fn pipeline<'a>(
        &mut self,
        requests: impl IntoIterator<Item = impl AsRef<[&'a str]>>,
    ) -> Result<Vec<String>> {
        (0..self.send(requests)?).map(|_| self.read_reply()).collect()
    }

    /// A field of `INFO replication`, or nothing.
    pub fn replication(&mut self, name: &str) -> Result<String> {
        Ok(field(&self.call(&["INFO", "replication"])?, name).unwrap_or_default().into())
    }

    /// Of the process that answers.
    pub fn pid(&mut self) -> Result<Pid> {
        let [pid] = self.info("server", ["process_id"])?;
        Ok(Pid::from_raw(pid.try_into()?))
    }

    pub fn key_count(&mut self) -> Result<u64> {
        self.call(&["DBSIZE"])?.parse().context("DBSIZE gave no number")
    }

    /// Numeric fields of one section of `INFO`, all from the same moment.
    pub fn info<const N: usize>(&mut self, section: &str, names: [&str; N]) -> Result<[u64; N]> {
        let text = self.call(&["INFO", section])?;
        let mut numbers = [0; N];
        for (number, name) in numbers.iter_mut().zip(names) {
            *number = field(&text, name)
                .and_then(|value| value.parse().ok())
                .with_context(|| format!("INFO {section} has no number {name}"))?;
        }
        Ok(numbers)
    }

    /// Says how many they were.
    fn send<'a>(
        &mut self,
        requests: impl IntoIterator<Item = impl AsRef<[&'a str]>>,
    ) -> Result<usize> {
        let (mut bytes, mut count) = (Vec::new(), 0);
        for words in requests {
            write!(bytes, "*{}\r\n", words.as_ref().len())?;
            words
                .as_ref()
                .iter()
                .try_for_each(|word| write!(bytes, "${}\r\n{word}\r\n", word.len()))?;
            count += 1;
        }
        self.0.get_mut().write_all(&bytes)?;
        Ok(count)
    }

    fn read_reply(&mut self) -> Result<String> {
        let mut line = String::new();
        self.0.read_line(&mut line)?;
        match line.trim_end().split_at_checked(1) {
            Some(("+" | ":", text)) => Ok(text.into()),
            Some(("$", length)) if let Ok(length) = length.parse::<u32>() => {
                let mut text = String::new();
                self.0.by_ref().take(u64::from(length) + 2).read_to_string(&mut text)?;
                Ok(text.strip_suffix("\r\n").context("the reply was cut short")?.into())
            }
            _ => bail!("the server answered {line:?}"),
        }
    }
}
