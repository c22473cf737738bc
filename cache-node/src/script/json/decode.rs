//! From JSON to Lua's values. Unlike a strict parser, it takes strings that are not UTF-8.

use mlua::{Error, Lua, Result, Table, Value};

use super::Settings;
use super::encode::{ESCAPED, ESCAPES};
use crate::limits::NESTING;

pub fn decode(lua: &Lua, settings: Settings, text: &[u8]) -> Result<Value> {
    let mut decoder = Decoder { lua, settings, rest: text, len: text.len() };
    let value = decoder.value(0)?;
    if decoder.rest.trim_ascii().is_empty() { Ok(value) } else { Err(decoder.expected("the end")) }
}

/// Builds Lua's values as it reads, so that they count against the script's memory.
struct Decoder<'a> {
    lua: &'a Lua,
    settings: Settings,
    rest: &'a [u8],
    len: usize,
}

impl Decoder<'_> {
    fn expected(&self, what: &str) -> Error {
        Error::runtime(format!("Expected {what} at character {}", self.len - self.rest.len() + 1))
    }

    /// Takes it if it comes next, after any spaces.
    fn take(&mut self, token: &[u8]) -> bool {
        self.rest = self.rest.trim_ascii_start();
        self.rest.strip_prefix(token).inspect(|rest| self.rest = rest).is_some()
    }

    fn require(&mut self, token: &[u8], what: &str) -> Result<()> {
        if self.take(token) { Ok(()) } else { Err(self.expected(what)) }
    }

    fn value(&mut self, depth: usize) -> Result<Value> {
        if self.take(b"\"") {
            self.string()
        } else if self.take(b"[") {
            self.table(depth, b"]", |it, table, nth| table.raw_seti(nth, it.value(depth + 1)?))
        } else if self.take(b"{") {
            self.table(depth, b"}", |it, table, _| {
                let key = it.require(b"\"", "object key string").and_then(|()| it.string())?;
                it.require(b":", "colon")?;
                table.raw_set(key, it.value(depth + 1)?)
            })
        } else if self.take(b"null") {
            Ok(Value::NULL)
        } else if self.take(b"true") {
            Ok(Value::Boolean(true))
        } else if self.take(b"false") {
            Ok(Value::Boolean(false))
        } else {
            self.number().map(Value::Number).ok_or_else(|| self.expected("value"))
        }
    }

    fn table(
        &mut self,
        depth: usize,
        end: &[u8],
        read_entry: impl Fn(&mut Self, &Table, usize) -> Result<()>,
    ) -> Result<Value> {
        if depth >= self.settings.decode_depth.min(NESTING) {
            return Err(Error::runtime("Found too many nested data structures"));
        }
        let (table, mut count) = (self.lua.create_table()?, 0);
        while !self.take(end) {
            if count > 0 {
                self.require(b",", "comma or closing bracket")?;
            }
            count += 1;
            read_entry(self, &table, count)?;
        }
        Ok(Value::Table(table))
    }

    fn number(&mut self) -> Option<f64> {
        let is_part = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
        let (word, rest) = self.rest.split_at(self.rest.iter().take_while(is_part).count());
        let (is_negative, digits) = word.strip_prefix(b"-").map_or((false, word), |it| (true, it));
        let size = match digits {
            [b'.' | b'-', ..] => return None,
            [b'1'..=b'9', ..] | [b'0'] | [b'0', b'.' | b'e' | b'E', ..] => parse_decimal(digits)?,
            _ if !self.settings.reads_invalid_numbers => return None,
            [b'0', b'x' | b'X', hex @ ..] => parse_hex(hex)? as f64,
            _ => parse_decimal(digits)?,
        };
        self.rest = rest;
        Some(if is_negative { -size } else { size })
    }

    /// From after its opening quote.
    fn string(&mut self) -> Result<Value> {
        let mut unescaped = Vec::new();
        loop {
            let Some(at) = memchr::memchr2(b'"', b'\\', self.rest) else {
                return Err(self.expected("the end of a string"));
            };
            let (plain, is_end) = (&self.rest[..at], self.rest[at] == b'"');
            self.rest = &self.rest[at + 1..];
            if is_end && unescaped.is_empty() {
                return self.lua.create_string(plain).map(Value::String);
            }
            unescaped.extend_from_slice(plain);
            if is_end {
                return self.lua.create_string(unescaped).map(Value::String);
            }
            let letter = self.escape().ok_or_else(|| self.expected("a valid escape code"))?;
            unescaped.extend(letter.encode_utf8(&mut [0; 4]).bytes());
        }
    }

    /// From after its backslash.
    fn escape(&mut self) -> Option<char> {
        let code = *self.rest.split_off_first()?;
        if code != b'u' {
            return ESCAPES.iter().position(|&it| it == code).map(|nth| ESCAPED[nth].into());
        }
        let first = self.utf16_unit()?;
        char::from_u32(first.into()).or_else(|| {
            self.rest = self.rest.strip_prefix(b"\\u")?;
            char::decode_utf16([first, self.utf16_unit()?]).next()?.ok()
        })
    }

    fn utf16_unit(&mut self) -> Option<u16> {
        parse_hex(self.rest.split_off(..4)?).map(|unit| unit as u16)
    }
}

fn parse_decimal(digits: &[u8]) -> Option<f64> {
    str::from_utf8(digits).ok()?.parse().ok()
}

fn parse_hex(digits: &[u8]) -> Option<u64> {
    u64::from_str_radix(str::from_utf8(digits).ok().filter(|it| !it.starts_with('+'))?, 16).ok()
}
