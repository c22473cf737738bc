//! The `cjson` library.

use std::fmt;
use std::io::Write;
use std::rc::Rc;

use mlua::{Error, IntoLua, Lua, LuaString, Result, Table, Value};
use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};

use super::interpreter::Run;
use crate::limits::NESTING;

pub fn library(lua: &Lua, run: &Rc<Run>) -> Result<Table> {
    let (table, run) = (lua.create_table()?, run.clone());
    let encode = move |lua: &Lua, value: Value| {
        let mut encoder = Encoder { lua, out: Vec::new(), run: &run };
        encoder.write(&value, 0)?;
        lua.create_string(encoder.out)
    };
    let decode = |lua: &Lua, text: LuaString| {
        let text = text.as_bytes();
        let mut json = serde_json::Deserializer::from_slice(&text);
        let value = Decoder(lua).deserialize(&mut json);
        value.and_then(|value| json.end().map(|()| value)).map_err(Error::runtime)
    };
    table.set("encode", lua.create_function(encode)?)?;
    table.set("decode", lua.create_function(decode)?)?;
    table.set("null", Value::NULL)?;
    Ok(table)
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
    lua: &'a Lua,
    out: Vec<u8>,
    run: &'a Run,
}

impl Encoder<'_> {
    fn write(&mut self, value: &Value, depth: usize) -> Result<()> {
        let refuse = |what: &str| Err(Error::runtime(format!("Cannot serialise {what}")));
        self.run.check_size(&self.out)?;
        match value {
            _ if value.is_nil() || value.is_null() => self.out.extend(b"null"),
            Value::Boolean(is_true) => write!(self.out, "{is_true}")?,
            Value::Number(number) if !number.is_finite() => {
                return refuse("number: must not be NaN or Inf");
            }
            Value::Integer(_) | Value::Number(_) => self.out.extend(&*self.text(value)?.as_bytes()),
            Value::String(text) => self.quote(&text.as_bytes())?,
            Value::Table(_) if depth > NESTING => return refuse("table: excessive nesting"),
            Value::Table(table) => match sequence_shape(table)? {
                (Some(len), count) if len > 10 && len > 2 * count => {
                    return refuse("table: excessively sparse array");
                }
                (Some(len @ 1..), _) => {
                    for index in 1..=len {
                        self.out.push(if index == 1 { b'[' } else { b',' });
                        self.write(&table.raw_get(index)?, depth + 1)?;
                    }
                    self.out.push(b']');
                }
                _ => {
                    self.out.push(b'{');
                    for (nth, pair) in table.pairs::<Value, Value>().enumerate() {
                        let (key, value) = pair?;
                        self.out.extend((nth > 0).then_some(b','));
                        self.quote(&self.text(&key)?.as_bytes())?;
                        self.out.push(b':');
                        self.write(&value, depth + 1)?;
                    }
                    self.out.push(b'}');
                }
            },
            _ => return refuse(&format!("{}: type not supported", value.type_name())),
        }
        Ok(())
    }

    /// Lua writes a number with 14 digits, as cjson does.
    fn text(&self, value: &Value) -> Result<LuaString> {
        let refusal = || Error::runtime("Cannot serialise table: key must be a number or string");
        self.lua.coerce_string(value.clone())?.ok_or_else(refusal)
    }

    /// A Lua string need not be UTF-8, and cjson passes such bytes through.
    fn quote(&mut self, text: &[u8]) -> Result<()> {
        self.out.push(b'"');
        for &byte in text {
            match b"\"\\/\x08\x0c\n\r\t".iter().position(|&special| special == byte) {
                Some(nth) => self.out.extend([b'\\', b"\"\\/bfnrt"[nth]]),
                None if byte.is_ascii_control() => write!(self.out, "\\u{byte:04x}")?,
                None => self.out.push(byte),
            }
        }
        self.out.push(b'"');
        Ok(())
    }
}

/// Builds Lua's values as it reads, so that they count against the script's memory.
#[derive(Clone, Copy)]
struct Decoder<'a>(&'a Lua);

type Decoded<E> = std::result::Result<Value, E>;

impl<'de> DeserializeSeed<'de> for Decoder<'_> {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Decoded<D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Decoder<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Decoded<E> {
        Ok(Value::NULL)
    }

    fn visit_bool<E>(self, is_true: bool) -> Decoded<E> {
        Ok(Value::Boolean(is_true))
    }

    fn visit_i64<E>(self, number: i64) -> Decoded<E> {
        Ok(Value::Number(number as f64))
    }

    fn visit_u64<E>(self, number: u64) -> Decoded<E> {
        Ok(Value::Number(number as f64))
    }

    fn visit_f64<E>(self, number: f64) -> Decoded<E> {
        Ok(Value::Number(number))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Decoded<E> {
        text.into_lua(self.0).map_err(E::custom)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Decoded<A::Error> {
        let table = self.0.create_table().map_err(de::Error::custom)?;
        while let Some(element) = elements.next_element_seed(self)? {
            table.raw_push(element).map_err(de::Error::custom)?;
        }
        Ok(Value::Table(table))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Decoded<A::Error> {
        let table = self.0.create_table().map_err(de::Error::custom)?;
        while let Some((key, value)) = entries.next_entry_seed(self, self)? {
            table.raw_set(key, value).map_err(de::Error::custom)?;
        }
        Ok(Value::Table(table))
    }
}
