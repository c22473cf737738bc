//! A reply, exactly as it came. The node's own codec is not used, so that its faults cannot cancel.

use std::fmt;
use std::io::{self, BufRead};

/// It equals text that has `|` for each line break: `$2|hi` is `$2\r\nhi\r\n`.
#[derive(Clone, PartialEq, Eq)]
pub struct Reply(Vec<u8>);

impl Reply {
    pub fn read(input: &mut impl BufRead) -> io::Result<Self> {
        let (mut bytes, mut missing) = (Vec::new(), 1);
        while missing > 0 {
            let start = bytes.len();
            input.read_until(b'\n', &mut bytes)?;
            let [marker, line @ .., b'\r', b'\n'] = &bytes[start..] else {
                return Err(io::ErrorKind::UnexpectedEof.into());
            };
            let len = || str::from_utf8(line).unwrap().parse::<usize>().unwrap();
            missing -= 1;
            match marker {
                b'+' | b'-' | b':' | b'_' | b',' | b'#' | b'(' => {}
                b'$' | b'*' if line == b"-1" => {}
                b'$' | b'=' => {
                    let mut body = vec![0; len() + 2];
                    input.read_exact(&mut body)?;
                    assert!(body.ends_with(b"\r\n"), "a string is longer than it says");
                    bytes.extend_from_slice(&body);
                }
                b'*' | b'~' | b'>' => missing += len(),
                b'%' => missing += 2 * len(),
                _ => return Err(io::Error::other(format!("not a reply: {:?}", Self(bytes)))),
            }
        }
        Ok(Self(bytes))
    }

    pub fn line(text: impl fmt::Display) -> Self {
        Self(format!("{text}\r\n").into())
    }

    /// As in RESP2.
    pub fn bulk(bytes: Option<&[u8]>) -> Self {
        match bytes {
            Some(bytes) => {
                Self([format!("${}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat())
            }
            None => Self::line("$-1"),
        }
    }

    pub fn array(items: &[Self]) -> Self {
        let mut array = Self::line(format!("*{}", items.len()));
        items.iter().for_each(|item| array.0.extend_from_slice(&item.0));
        array
    }

    pub fn starts_with(&self, text: &str) -> bool {
        self.0.starts_with(text.replace('|', "\r\n").as_bytes())
    }

    #[track_caller]
    pub fn integer(&self) -> i64 {
        assert_eq!(self.0[0], b':', "not an integer: {self:?}");
        str::from_utf8(&self.0[1..]).unwrap().trim_end().parse().unwrap()
    }

    /// Of a bulk string.
    #[track_caller]
    pub fn text(&self) -> String {
        let text = self.after_line(b"$").strip_suffix(b"\r\n").expect("it is null");
        String::from_utf8(text.into()).unwrap()
    }

    /// Of an array or a set, or a map's keys and values in turn.
    #[track_caller]
    pub fn items(&self) -> Vec<Self> {
        let mut rest = self.after_line(b"*~%>");
        std::iter::from_fn(|| Self::read(&mut rest).ok()).collect()
    }

    pub fn texts(&self) -> Vec<String> {
        self.items().iter().map(Self::text).collect()
    }

    /// Of a map, in either version of the protocol.
    #[track_caller]
    pub fn field(&self, name: &str) -> Self {
        let items = self.items();
        let pair = items.chunks(2).find(|pair| pair[0].text() == name);
        pair.unwrap_or_else(|| panic!("no {name} in {self:?}"))[1].clone()
    }

    #[track_caller]
    fn after_line(&self, markers: &[u8]) -> &[u8] {
        assert!(markers.contains(&self.0[0]), "a reply of the wrong type: {self:?}");
        &self.0[self.0.iter().position(|&byte| byte == b'\n').unwrap() + 1..]
    }
}

impl PartialEq<&str> for Reply {
    fn eq(&self, text: &&str) -> bool {
        *self == Self::line(text.replace('|', "\r\n"))
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let start = self.0[..self.0.len().min(300)].escape_ascii().to_string();
        write!(f, "{} ({} bytes)", start.replace("\\r\\n", "|"), self.0.len())
    }
}
