//! From Lua's values to JSON.

use std::io::Write;

use mlua::{Error, Function, LuaString, Result, Table, Value};

use super::settings::{NonFinite, Settings};
use crate::limits::NESTING;
use crate::script::interpreter::Run;

/// These bytes are written as a backslash and one of those letters.
pub const ESCAPED: &[u8] = b"\"\\/\x08\x0c\n\r\t";
pub const ESCAPES: &[u8] = b"\"\\/bfnrt";

pub fn encode(format: &Function, run: &Run, settings: Settings, value: &Value) -> Result<Vec<u8>> {
    let mut encoder = Encoder { format, run, settings, out: Vec::new() };
    encoder.write(value, 0).map(|()| encoder.out)
}

/// The highest key, if all are integers from 1 up, and how many there are.
pub fn sequence_shape(table: &Table) -> Result<(Option<usize>, usize)> {
    let (mut highest, mut count) = (Some(0), 0);
    table.for_each(|key: Value, _: Value| {
        let index = key.as_integer().and_then(|key| usize::try_from(key).ok()).filter(|&it| it > 0);
        (highest, count) = (highest.zip(index).map(|(a, b)| a.max(b)), count + 1);
        Ok(())
    })?;
    Ok((highest, count))
}

struct Encoder<'a> {
    /// Lua's `string.format`, which writes numbers as C does.
    format: &'a Function,
    run: &'a Run,
    settings: Settings,
    out: Vec<u8>,
}

fn refuse(what: &str) -> Result<()> {
    Err(Error::runtime(format!("Cannot serialise {what}")))
}

impl Encoder<'_> {
    fn write(&mut self, value: &Value, depth: usize) -> Result<()> {
        self.run.memory.check_size(&self.out)?;
        match value {
            _ if value.is_nil() || value.is_null() => Ok(self.out.write_all(b"null")?),
            Value::Boolean(is_true) => Ok(write!(self.out, "{is_true}")?),
            Value::Integer(number) => self.number(*number as f64),
            Value::Number(number) => self.number(*number),
            Value::String(text) => self.quote(&text.as_bytes()),
            Value::Table(_) if depth >= self.settings.encode_depth.min(NESTING) => {
                refuse("table: excessive nesting")
            }
            Value::Table(table) => match sequence_shape(table)? {
                (None | Some(0), _) => self.object(table, depth + 1),
                (Some(len), count) if !self.settings.is_sparse(len, count) => {
                    self.array(table, len, depth + 1)
                }
                _ if self.settings.writes_sparse_as_object => self.object(table, depth + 1),
                _ => refuse("table: excessively sparse array"),
            },
            _ => refuse(&format!("{}: type not supported", value.type_name())),
        }
    }

    fn array(&mut self, table: &Table, len: usize, depth: usize) -> Result<()> {
        for index in 1..=len {
            self.out.push(if index == 1 { b'[' } else { b',' });
            self.write(&table.raw_get(index)?, depth)?;
        }
        self.out.push(b']');
        Ok(())
    }

    fn object(&mut self, table: &Table, depth: usize) -> Result<()> {
        self.out.push(b'{');
        for (nth, pair) in table.pairs::<Value, Value>().enumerate() {
            let (key, value) = pair?;
            self.out.extend((nth > 0).then_some(b','));
            let quote = match key {
                Value::String(_) => None,
                Value::Integer(_) | Value::Number(_) => Some(b'"'),
                _ => return refuse("table: key must be a number or string"),
            };
            self.out.extend(quote);
            self.write(&key, depth)?;
            self.out.extend(quote.into_iter().chain([b':']));
            self.write(&value, depth)?;
        }
        self.out.push(b'}');
        Ok(())
    }

    fn number(&mut self, number: f64) -> Result<()> {
        let digits = self.settings.digits;
        let text = match self.settings.non_finite {
            NonFinite::Refused if !number.is_finite() => {
                return refuse("number: must not be NaN or Inf");
            }
            NonFinite::Null if !number.is_finite() => return self.write(&Value::Nil, 0),
            _ if number.fract() == 0.0 && number.abs() < 10_f64.powi(digits as i32) => {
                return Ok(write!(self.out, "{number}")?);
            }
            // C would give it a sign.
            _ if number.is_nan() => return Ok(self.out.write_all(b"nan")?),
            _ => self.format.call::<LuaString>((format!("%.{digits}g"), number))?,
        };
        self.out.extend(&*text.as_bytes());
        Ok(())
    }

    /// A Lua string need not be UTF-8, and cjson passes such bytes through.
    fn quote(&mut self, text: &[u8]) -> Result<()> {
        self.out.push(b'"');
        for &byte in text {
            match ESCAPED.iter().position(|&special| special == byte) {
                Some(nth) => self.out.extend([b'\\', ESCAPES[nth]]),
                None if byte.is_ascii_control() => write!(self.out, "\\u{byte:04x}")?,
                None => self.out.push(byte),
            }
        }
        self.out.push(b'"');
        Ok(())
    }
}
