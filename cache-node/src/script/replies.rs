//! Between replies and Lua's values, by Redis's rules.

use mlua::{Lua, LuaString, Table, Value};
use ringcache_protocol::resp::{self, Reply, Version};

use super::interpreter::Run;
use crate::commands::{Error, Executor};
use crate::limits::NESTING;

/// A command's error, which has its own code.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);

/// Takes one whole reply off the front of `input`.
pub fn read(lua: &Lua, input: &mut &[u8], version: Version) -> mlua::Result<Value> {
    let named = |name: &str, value: Value| lua.create_table_from([(name, value)]).map(Value::Table);
    let string = |bytes: &[u8]| lua.create_string(bytes).map(Value::String);
    let is_verbatim = input.starts_with(b"=");
    let value =
        resp::Value::read(input).ok_or_else(|| mlua::Error::runtime("a reply is not RESP"))?;
    let mut next = || read(lua, input, version);
    match value {
        resp::Value::Status(text) => named("ok", string(text)?),
        resp::Value::Error(text) => named("err", string(text)?),
        resp::Value::Integer(number) => Ok(Value::Integer(number)),
        resp::Value::Bulk(&[a, b, c, b':', ref text @ ..]) if is_verbatim => {
            let parts = [("format", string(&[a, b, c])?), ("string", string(text)?)];
            named("verbatim_string", Value::Table(lua.create_table_from(parts)?))
        }
        resp::Value::Bulk(bytes) => string(bytes),
        resp::Value::Null if version == Version::Resp2 => Ok(Value::Boolean(false)),
        resp::Value::Null => Ok(Value::Nil),
        resp::Value::Double(text) => {
            named("double", Value::Number(resp::parse_double(text).unwrap_or(f64::NAN)))
        }
        resp::Value::Array(len) => {
            let table = lua.create_table_with_capacity(len, 0)?;
            (1..=len).try_for_each(|index| table.raw_seti(index, next()?))?;
            Ok(Value::Table(table))
        }
        resp::Value::Set(len) | resp::Value::Map(len) => {
            let (table, is_set) = (lua.create_table()?, matches!(value, resp::Value::Set(_)));
            for _ in 0..len {
                table.raw_set(next()?, if is_set { Value::Boolean(true) } else { next()? })?;
            }
            named(if is_set { "set" } else { "map" }, Value::Table(table))
        }
    }
}

pub struct Writer<'w, 'a> {
    pub reply: Reply<'w>,
    pub start: usize,
    pub executor: &'w mut Executor<'a>,
    pub run: &'w Run,
}

impl Writer<'_, '_> {
    pub fn write(&mut self, value: &Value, depth: usize) -> Result<(), Error> {
        match value {
            Value::String(text) => {
                self.hold(text.as_bytes().len())?;
                self.reply.bulk(&text.as_bytes());
            }
            Value::Integer(number) => self.reply.integer(*number),
            Value::Number(number) => self.reply.integer(*number as i64),
            Value::Boolean(is_true) if self.run.version.get() == Version::Resp3 => {
                self.reply.boolean(*is_true)
            }
            Value::Boolean(true) => self.reply.integer(1),
            Value::Table(_) if depth > NESTING => return Err("ERR reached lua stack limit".into()),
            Value::Table(table) => self.write_table(table, depth + 1)?,
            _ => self.reply.null(),
        }
        self.hold(0)
    }

    fn write_table(&mut self, table: &Table, depth: usize) -> Result<(), Error> {
        // A few tables that hold each other can make a reply of any size.
        self.run.check().map_err(|error| format!("ERR {}", describe(&error).0))?;
        let field = |table: &Table, name: &str| table.raw_get(name).unwrap_or(Value::Nil);
        let text = |name| field(table, name).as_string().map(LuaString::to_string_lossy);
        let (start, mut len) = (self.reply.out.len(), 0);
        if let Some(message) = text("err") {
            self.reply.error(&message);
        } else if let Some(status) = text("ok") {
            self.reply.status(&status);
        } else if let Some(number) = number(&field(table, "double")) {
            self.reply.double(number);
        } else if let Some(digits) = text("big_number") {
            self.reply.big_number(&digits);
        } else if let Value::Table(parts) = field(table, "verbatim_string")
            && let (Value::String(format), Value::String(text)) =
                (field(&parts, "format"), field(&parts, "string"))
        {
            let format = format.as_bytes();
            let padded = std::array::from_fn(|at| format.get(at).copied().unwrap_or(b' '));
            self.reply.verbatim(padded, &text.as_bytes());
        } else if let Value::Table(map) = field(table, "map") {
            for (key, value) in map.pairs::<Value, Value>().flatten() {
                self.write(&key, depth).and_then(|()| self.write(&value, depth))?;
                len += 1;
            }
            self.reply.insert_at(start, |reply| reply.map(len));
        } else if let Value::Table(set) = field(table, "set") {
            for (member, _) in set.pairs::<Value, Value>().flatten() {
                self.write(&member, depth)?;
                len += 1;
            }
            self.reply.insert_at(start, |reply| reply.set(len));
        } else {
            for element in table.sequence_values::<Value>().flatten() {
                self.write(&element, depth)?;
                len += 1;
            }
            self.reply.insert_at(start, |reply| reply.array(len));
        }
        Ok(())
    }

    fn hold(&mut self, coming: usize) -> Result<(), Error> {
        let atomic = self.executor.atomic.as_mut().expect("a script runs atomically");
        atomic.hold_reply(self.executor.store, self.reply.out.len() - self.start + coming)
    }
}

pub fn number(value: &Value) -> Option<f64> {
    match *value {
        Value::Integer(number) => Some(number as f64),
        Value::Number(number) => Some(number),
        _ => None,
    }
}

/// The message of what a script has thrown, and whether that begins with a code.
pub fn describe_value(error: &Value) -> (String, bool) {
    match error {
        Value::Error(error) => describe(error),
        Value::String(message) => (message.to_string_lossy(), false),
        Value::Table(table) => match table.raw_get("err") {
            Ok(Value::String(message)) => (message.to_string_lossy(), true),
            _ => ("unknown error".into(), false),
        },
        _ => (number(error).map_or("unknown error".into(), resp::format_double), false),
    }
}

pub fn describe(error: &mlua::Error) -> (String, bool) {
    match error {
        mlua::Error::CallbackError { cause, .. } => describe(cause),
        mlua::Error::RuntimeError(message) | mlua::Error::SyntaxError { message, .. } => {
            (message.split("\nstack traceback:").next().unwrap_or_default().into(), false)
        }
        _ => (error.to_string(), error.downcast_ref::<Refusal>().is_some()),
    }
}
