//! Requests of one kind are all the same length, so each is made by patching the one before.

use std::fmt;

use clap::ValueEnum;

use super::item::{Item, KEY_BYTES, KEY_DIGITS, KEY_PREFIX};

/// Long enough that nothing expires during a run.
const TTL_SECONDS: &str = "3600";

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Command {
    Get,
    Set,
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Get => "GET",
            Self::Set => "SET",
        })
    }
}

pub struct Template {
    bytes: Vec<u8>,
    digits_at: usize,
    /// Empty for `GET`.
    value: std::ops::Range<usize>,
}

impl Template {
    pub fn new(command: Command, value_bytes: usize) -> Self {
        let arguments = match command {
            Command::Get => 2,
            Command::Set => 5,
        };
        let mut text = format!("*{arguments}\r\n$3\r\n{command}\r\n${KEY_BYTES}\r\n{KEY_PREFIX}");
        let digits_at = text.len();
        text += &format!("{}\r\n", "0".repeat(KEY_DIGITS));
        let mut value = 0..0;
        if command == Command::Set {
            text += &format!("${value_bytes}\r\n");
            value = text.len()..text.len() + value_bytes;
            text += &"0".repeat(value_bytes);
            text += &format!("\r\n$2\r\nEX\r\n${}\r\n{TTL_SECONDS}\r\n", TTL_SECONDS.len());
        }
        Self { bytes: text.into_bytes(), digits_at, value }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Turns `request`, a copy of this template, into the request for `item`.
    pub fn patch(&self, request: &mut [u8], item: Item) {
        request[self.digits_at..][..KEY_DIGITS].copy_from_slice(&item.key_digits());
        item.write_value(&mut request[self.value.clone()]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(command: Command, item: Item) -> Vec<u8> {
        let template = Template::new(command, 11);
        let mut request = template.bytes().to_vec();
        template.patch(&mut request, item);
        request
    }

    #[test]
    fn a_get_names_the_key() {
        let expected = b"*2\r\n$3\r\nGET\r\n$20\r\nkey:0000000012ab34cd\r\n";
        assert_eq!(request(Command::Get, Item(0x12ab_34cd)), expected);
    }

    #[test]
    fn a_set_carries_the_value_and_a_ttl() {
        let request = request(Command::Set, Item(7));
        let value = request
            .strip_prefix(b"*5\r\n$3\r\nSET\r\n$20\r\nkey:0000000000000007\r\n$11\r\n")
            .and_then(|rest| rest.strip_suffix(b"\r\n$2\r\nEX\r\n$4\r\n3600\r\n"))
            .unwrap();
        assert_eq!(value.len(), 11);
        assert!(Item(7).has_value(value));
    }
}
