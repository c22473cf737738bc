//! Requests of one kind are all the same length, so each is made by patching the one before.

use super::item::KEY_PREFIX;
use super::pattern::{ANY, DECIMAL, DIGITS, NEXT, Pattern, VALUE, resp};

/// Long enough that nothing expires during a run.
const TTL_SECONDS: &str = "3600";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Command {
    Get,
    Set,
    Other(&'static Exchange),
}

/// The texts of two [`Pattern`]s.
#[derive(Debug, PartialEq)]
pub struct Exchange {
    pub request: String,
    pub reply: String,
}

/// In requests and replies, `%k` is the key, `%n` its number, `%v` the value, `%b` that as a bulk
/// string, `%+` a change to the next item, `?` any byte and `|` a line's end.
pub fn expand(text: &str, value_bytes: usize) -> String {
    text.replace("%b", &format!("${value_bytes}|%v|"))
        .replace("%k", &format!("{KEY_PREFIX}{DIGITS}"))
        .replace("%n", &format!("1{DECIMAL}"))
        .replace("%v", &VALUE.to_string())
        .replace("%+", &NEXT.to_string())
        .replace('?', &ANY.to_string())
        .replace('|', "\r\n")
}

impl Command {
    pub fn exchange(request: String, reply: String) -> Self {
        Self::Other(Box::leak(Box::new(Exchange { request, reply })))
    }

    /// Both are [expanded](expand).
    pub fn text(request: &str, reply: &str, value_bytes: usize) -> Self {
        Self::exchange(expand(request, value_bytes), expand(reply, value_bytes))
    }

    /// The same for RESP requests, which are split at `;`.
    pub fn resp(requests: &str, reply: &str, value_bytes: usize) -> Self {
        let encode = |line| resp(&expand(line, value_bytes), value_bytes);
        Self::exchange(requests.split("; ").map(encode).collect(), expand(reply, value_bytes))
    }

    pub fn request(self, value_bytes: usize) -> Pattern {
        let text = match self {
            Self::Get => resp(&format!("GET {KEY_PREFIX}{DIGITS}"), value_bytes),
            Self::Set => {
                resp(&format!("SET {KEY_PREFIX}{DIGITS} {VALUE} EX {TTL_SECONDS}"), value_bytes)
            }
            Self::Other(exchange) => exchange.request.clone(),
        };
        Pattern::new(&text, value_bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::load::item::Item;

    fn request(command: Command, item: Item) -> Vec<u8> {
        let template = command.request(11);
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
