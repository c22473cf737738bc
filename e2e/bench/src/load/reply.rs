//! Every request has exactly one right reply. Anything else ends the run.

use super::item::Item;
use super::pattern::Pattern;
use super::request::Command;

const OK: &[u8] = b"+OK\r\n";
/// Room for an error's text. A longer line is reported without waiting for its end.
pub const LONGEST_LINE_BYTES: usize = 512;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum BadReply {
    #[error("the key was missing")]
    Miss,
    #[error("the value was not the one written")]
    WrongValue,
    #[error("the server answered with an error: {0}")]
    Error(String),
    #[error("unexpected reply: {0}")]
    Unexpected(String),
}

pub enum Checker {
    Ok,
    Value { header: Vec<u8>, value_bytes: usize },
    Other(Pattern),
}

impl Checker {
    pub fn new(command: Command, value_bytes: usize) -> Self {
        match command {
            Command::Set => Self::Ok,
            Command::Other(exchange) => Self::Other(Pattern::new(&exchange.reply, value_bytes)),
            Command::Get => {
                Self::Value { header: format!("${value_bytes}\r\n").into(), value_bytes }
            }
        }
    }

    /// The length of every right reply.
    pub fn reply_bytes(&self) -> usize {
        match self {
            Self::Ok => OK.len(),
            Self::Other(pattern) => pattern.bytes().len(),
            Self::Value { header, value_bytes } => header.len() + value_bytes + 2,
        }
    }

    /// Whether `input` starts with the whole reply for `item`; `false` if more must be read first.
    pub fn check(&self, input: &[u8], item: Item) -> Result<bool, BadReply> {
        match self {
            Self::Ok if input.starts_with(OK) => Ok(true),
            Self::Value { header, value_bytes } if input.starts_with(header) => {
                let Some(body) = input.get(header.len()..self.reply_bytes()) else {
                    return Ok(false);
                };
                let (value, end) = body.split_at(*value_bytes);
                let right = item.has_value(value) && end == b"\r\n";
                if right { Ok(true) } else { Err(BadReply::WrongValue) }
            }
            Self::Other(pattern) => match input.get(..self.reply_bytes()) {
                Some(reply) if !pattern.matches(reply, item) => Err(BadReply::Unexpected(
                    reply[..reply.len().min(LONGEST_LINE_BYTES)].escape_ascii().to_string(),
                )),
                reply => Ok(reply.is_some()),
            },
            _ => self.diagnose(input).map_or(Ok(false), Err),
        }
    }

    /// What is wrong with a reply that does not start as it should, once its first line is here.
    #[cold]
    fn diagnose(&self, input: &[u8]) -> Option<BadReply> {
        let line = match input.iter().position(|&byte| byte == b'\n') {
            Some(end) => input[..end].trim_ascii_end(),
            None => input.get(..LONGEST_LINE_BYTES)?,
        };
        Some(match (self, line) {
            (_, [b'-', message @ ..]) => BadReply::Error(String::from_utf8_lossy(message).into()),
            (Self::Value { .. }, b"$-1") => BadReply::Miss,
            (Self::Value { .. }, [b'$', ..]) => BadReply::WrongValue,
            _ => BadReply::Unexpected(line.escape_ascii().to_string()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ITEM: Item = Item(42);
    /// Not a multiple of eight, so that both whole words and a tail are compared.
    const VALUE_BYTES: usize = 21;

    fn bulk(item: Item, value_bytes: usize) -> Vec<u8> {
        let mut value = vec![0; value_bytes];
        item.write_value(&mut value);
        [format!("${value_bytes}\r\n").as_bytes(), &value, b"\r\n"].concat()
    }

    fn check(command: Command, input: &[u8]) -> Result<bool, BadReply> {
        Checker::new(command, VALUE_BYTES).check(input, ITEM)
    }

    #[test]
    fn a_right_reply_passes_only_once_it_is_whole() {
        for (command, reply) in [(Command::Get, bulk(ITEM, VALUE_BYTES)), (Command::Set, OK.into())]
        {
            for length in 0..=reply.len() {
                assert_eq!(check(command, &reply[..length]), Ok(length == reply.len()));
            }
        }
    }

    #[test]
    fn any_changed_byte_is_caught() {
        let right = bulk(ITEM, VALUE_BYTES);
        for at in 0..right.len() {
            let mut reply = right.clone();
            reply[at] ^= 1;
            assert!(check(Command::Get, &reply).is_err(), "byte {at}");
        }
    }

    #[test]
    fn another_keys_value_or_a_shorter_one_is_wrong() {
        for reply in [bulk(Item(43), VALUE_BYTES), bulk(ITEM, VALUE_BYTES - 1)] {
            assert_eq!(check(Command::Get, &reply), Err(BadReply::WrongValue));
        }
    }

    #[test]
    fn a_miss_is_caught() {
        assert_eq!(check(Command::Get, b"$-1\r\n"), Err(BadReply::Miss));
    }

    #[test]
    fn an_error_is_caught_with_its_text() {
        for command in [Command::Get, Command::Set] {
            assert_eq!(check(command, b"-OOM full\r\n"), Err(BadReply::Error("OOM full".into())));
        }
    }

    #[test]
    fn a_reply_of_another_kind_is_caught() {
        assert_eq!(check(Command::Get, OK), Err(BadReply::Unexpected("+OK".into())));
        assert_eq!(check(Command::Set, b"$-1\r\n"), Err(BadReply::Unexpected("$-1".into())));
        assert!(check(Command::Set, &[b'x'; LONGEST_LINE_BYTES]).is_err());
    }
}
