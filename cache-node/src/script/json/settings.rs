//! The functions that change how `cjson` works. Each gives the values that hold afterwards.

use std::cell::Cell;
use std::ops::RangeInclusive;
use std::rc::Rc;

use mlua::{Error, FromLuaMulti, IntoLua, IntoLuaMulti, Lua, Result, Table, Value};

const MOST_DIGITS: usize = 14;
const MOST: usize = i32::MAX as usize;

#[derive(Clone, Copy)]
pub struct Settings {
    pub encode_depth: usize,
    pub decode_depth: usize,
    pub digits: usize,
    pub non_finite: NonFinite,
    /// Infinity, NaN, and numbers that are hexadecimal or begin with a plus or a needless zero.
    pub reads_invalid_numbers: bool,
    /// Otherwise such an array is refused.
    pub writes_sparse_as_object: bool,
    sparse_ratio: usize,
    never_sparse_len: usize,
    /// It is only remembered: no buffer is kept.
    keeps_buffer: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NonFinite {
    Refused,
    Written,
    Null,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            encode_depth: 1000,
            decode_depth: 1000,
            digits: MOST_DIGITS,
            non_finite: NonFinite::Refused,
            reads_invalid_numbers: true,
            writes_sparse_as_object: false,
            sparse_ratio: 2,
            never_sparse_len: 10,
            keeps_buffer: true,
        }
    }
}

impl Settings {
    pub fn is_sparse(&self, len: usize, count: usize) -> bool {
        self.sparse_ratio > 0 && len > self.never_sparse_len && len > self.sparse_ratio * count
    }
}

pub fn add_functions(lua: &Lua, table: &Table, settings: &Rc<Cell<Settings>>) -> Result<()> {
    let setters = Setters { lua, table, settings };
    setters.add("encode_max_depth", |_, it, new| number(&mut it.encode_depth, new, 1..=MOST))?;
    setters.add("decode_max_depth", |_, it, new| number(&mut it.decode_depth, new, 1..=MOST))?;
    setters.add("encode_number_precision", |_, it, new| {
        number(&mut it.digits, new, 1..=MOST_DIGITS)
    })?;
    setters.add("encode_keep_buffer", |_, it, new| switch(&mut it.keeps_buffer, new))?;
    setters
        .add("decode_invalid_numbers", |_, it, new| switch(&mut it.reads_invalid_numbers, new))?;
    setters.add("encode_sparse_array", |_, it, (converts, ratio, len)| {
        Ok((
            switch(&mut it.writes_sparse_as_object, converts)?,
            number(&mut it.sparse_ratio, ratio, 0..=MOST)?,
            number(&mut it.never_sparse_len, len, 0..=MOST)?,
        ))
    })?;
    setters.add("encode_invalid_numbers", |lua, it, new: Value| {
        it.non_finite = match new {
            Value::Nil => it.non_finite,
            Value::String(word) if word == "null" => NonFinite::Null,
            _ if is_on(&new)? => NonFinite::Written,
            _ => NonFinite::Refused,
        };
        match it.non_finite {
            NonFinite::Null => "null".into_lua(lua),
            other => Ok(Value::Boolean(other == NonFinite::Written)),
        }
    })
}

struct Setters<'a> {
    lua: &'a Lua,
    table: &'a Table,
    settings: &'a Rc<Cell<Settings>>,
}

impl Setters<'_> {
    fn add<A: FromLuaMulti + 'static, R: IntoLuaMulti + 'static>(
        &self,
        name: &str,
        change: fn(&Lua, &mut Settings, A) -> Result<R>,
    ) -> Result<()> {
        let shared = self.settings.clone();
        let function = move |lua: &Lua, arguments| {
            let mut settings = shared.get();
            change(lua, &mut settings, arguments).inspect(|_| shared.set(settings))
        };
        self.table.set(name, self.lua.create_function(function)?)
    }
}

fn number(setting: &mut usize, new: Option<f64>, allowed: RangeInclusive<usize>) -> Result<usize> {
    if let Some(new) = new {
        let (low, high) = allowed.into_inner();
        if !(low as f64..=high as f64).contains(&new) {
            return Err(Error::runtime(format!("expected integer between {low} and {high}")));
        }
        *setting = new as usize;
    }
    Ok(*setting)
}

fn switch(setting: &mut bool, new: Value) -> Result<bool> {
    if !new.is_nil() {
        *setting = is_on(&new)?;
    }
    Ok(*setting)
}

fn is_on(value: &Value) -> Result<bool> {
    match value {
        Value::Boolean(is_on) => Ok(*is_on),
        Value::String(word) if *word == "on" || *word == "off" => Ok(*word == "on"),
        _ => Err(Error::runtime("invalid option: give true, false, 'on' or 'off'")),
    }
}
