//! A blocking RESP client.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};

use super::{PATIENCE, Reply};

/// Encodes words of any type that has bytes.
macro_rules! request {
    ($($word:expr),+ $(,)?) => {
        $crate::support::Client::encode(&[$(AsRef::<[u8]>::as_ref(&$word)),+])
    };
}
pub(crate) use request;

pub struct Client(BufReader<TcpStream>);

impl Client {
    pub fn connect(address: SocketAddr) -> Self {
        Self::try_connect(address).unwrap_or_else(|| panic!("cannot connect to {address}"))
    }

    pub fn encode(words: &[impl AsRef<[u8]>]) -> Vec<u8> {
        let mut request = format!("*{}\r\n", words.len()).into_bytes();
        for word in words {
            write!(request, "${}\r\n", word.as_ref().len()).unwrap();
            request.extend_from_slice(word.as_ref());
            request.extend_from_slice(b"\r\n");
        }
        request
    }

    /// Splits at spaces. `""` is an empty word, and `·` a space within one.
    pub fn encode_line(command: &str) -> Vec<u8> {
        Self::encode(
            &command
                .split(' ')
                .map(|word| word.trim_matches('"').replace('·', " "))
                .collect::<Vec<_>>(),
        )
    }

    #[track_caller]
    pub fn call(&mut self, command: &str) -> Reply {
        self.exchange(&Self::encode_line(command))
    }

    #[track_caller]
    pub fn exchange(&mut self, request: &[u8]) -> Reply {
        self.send(request);
        self.read()
    }

    /// `None` if nothing listens there.
    pub fn try_connect(address: SocketAddr) -> Option<Self> {
        assert!(address.ip().is_loopback(), "a test talks only to its own nodes, not {address}");
        let stream = TcpStream::connect(address).ok()?;
        stream.set_nodelay(true).ok()?;
        stream.set_read_timeout(Some(PATIENCE)).ok()?;
        stream.set_write_timeout(Some(PATIENCE)).ok()?;
        Some(Self(BufReader::new(stream)))
    }

    pub fn try_call(&mut self, command: &str) -> io::Result<Reply> {
        self.stream().write_all(&Self::encode_line(command))?;
        Reply::read(&mut self.0)
    }

    #[track_caller]
    pub fn send(&mut self, bytes: &[u8]) {
        self.stream().write_all(bytes).unwrap();
    }

    #[track_caller]
    pub fn read(&mut self) -> Reply {
        Reply::read(&mut self.0).unwrap()
    }

    /// Reads while it writes, so that neither side has to hold it all.
    pub fn pipeline(&mut self, requests: impl IntoIterator<Item = Vec<u8>>) -> Vec<Reply> {
        let (requests, mut stream) = (Vec::from_iter(requests), self.stream().try_clone().unwrap());
        std::thread::scope(|scope| {
            scope.spawn(|| stream.write_all(&requests.concat()).unwrap());
            requests.iter().map(|_| self.read()).collect()
        })
    }

    #[track_caller]
    pub fn set_all(&mut self, keys: impl IntoIterator<Item = impl AsRef<[u8]>>, value: &[u8]) {
        for reply in self.pipeline(keys.into_iter().map(|key| request!["SET", key, value])) {
            assert_eq!(reply, "+OK");
        }
    }

    /// For protocols other than RESP: sends the text, and expects just that in return.
    #[track_caller]
    pub fn expect(&mut self, request: &str, reply: &str) {
        self.send(request.replace('|', "\r\n").as_bytes());
        let mut got = Vec::new();
        (0..reply.matches('|').count())
            .for_each(|_| _ = self.0.read_until(b'\n', &mut got).unwrap());
        assert_eq!(String::from_utf8_lossy(&got).replace("\r\n", "|"), reply);
    }

    pub fn half_close(&mut self) {
        self.stream().shutdown(Shutdown::Write).unwrap();
    }

    /// All that comes until the node closes the connection. A reset is a failure.
    #[track_caller]
    pub fn rest(&mut self) -> String {
        let mut rest = String::new();
        self.0.read_to_string(&mut rest).unwrap();
        rest
    }

    /// The `name:value` lines of `INFO` or `CLUSTER INFO`.
    pub fn fields(&mut self, command: &str) -> BTreeMap<String, String> {
        let text = self.call(command).text();
        let pairs = text.split("\r\n").filter_map(|line| line.split_once(':'));
        pairs.map(|(name, value)| (name.into(), value.into())).collect()
    }

    /// Follows `SCAN` to its end. The keys come sorted, with any repeats.
    pub fn scan(&mut self, options: &str) -> Vec<String> {
        self.scan_while(options, || {})
    }

    pub fn scan_while(&mut self, options: &str, mut between_pages: impl FnMut()) -> Vec<String> {
        let (mut cursor, mut keys) = (0, Vec::new());
        loop {
            let page = self.call(format!("SCAN {cursor} {options}").trim_end()).items();
            cursor = page[0].text().parse::<u64>().unwrap();
            assert!(cursor < 1 << 53, "JavaScript would round the cursor {cursor}");
            keys.extend(page[1].texts());
            if cursor == 0 {
                keys.sort();
                return keys;
            }
            between_pages();
        }
    }

    pub fn stream(&self) -> &TcpStream {
        self.0.get_ref()
    }
}
