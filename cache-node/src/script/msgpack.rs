//! The `cmsgpack` library.

use std::io;
use std::rc::Rc;

use mlua::{Error, Lua, LuaString, MultiValue, Result, Table, Value};
use rmp::{Marker, decode, encode};

use super::interpreter::Run;
use super::json::sequence_shape;
use super::memory::VALUE_BYTES;
use crate::limits::{LUA_STACK_VALUES, NESTING};

/// As in Redis, a table deeper than this is packed as nil.
const PACKED_DEPTH: usize = 16;

pub fn library(lua: &Lua, run: &Rc<Run>) -> Result<Table> {
    let [for_pack, for_all, for_one, for_limit] = [(); 4].map(|()| run.clone());
    let pack = move |lua: &Lua, values: MultiValue| {
        values.front().ok_or_else(|| Error::runtime("MessagePack pack needs input."))?;
        let mut out = Vec::new();
        values.iter().try_for_each(|value| write(&mut out, value, 0, &for_pack))?;
        for_pack.memory.string(lua, &out)
    };
    let unpack_all = move |lua: &Lua, bytes| Ok(unpack(lua, &for_all, bytes, usize::MAX, None)?.1);
    let unpack_one = move |lua: &Lua, (bytes, offset)| unpack(lua, &for_one, bytes, 1, offset);
    let unpack_limit =
        move |lua: &Lua, (bytes, most, offset)| unpack(lua, &for_limit, bytes, most, offset);
    lua.create_table_from([
        ("pack", lua.create_function(pack)?),
        ("unpack", lua.create_function(unpack_all)?),
        ("unpack_one", lua.create_function(unpack_one)?),
        ("unpack_limit", lua.create_function(unpack_limit)?),
    ])
}

fn write(out: &mut Vec<u8>, value: &Value, depth: usize, run: &Run) -> Result<()> {
    run.memory.check_size(out)?;
    let written = match value {
        Value::Boolean(is_true) => return Ok(encode::write_bool(out, *is_true)?),
        Value::Integer(number) => encode::write_sint(out, *number).map(drop),
        Value::Number(number) if f64::from(*number as f32) == *number => {
            encode::write_f32(out, *number as f32)
        }
        Value::Number(number) => encode::write_f64(out, *number),
        Value::String(text) => {
            let text = text.as_bytes();
            encode::write_str_len(out, text.len() as u32).map(|_| out.extend_from_slice(&text))
        }
        Value::Table(table) if depth < PACKED_DEPTH => {
            let (highest, count) = sequence_shape(table)?;
            if highest == Some(count) {
                encode::write_array_len(out, count as u32).map_err(io::Error::from)?;
                return (1..=count)
                    .try_for_each(|at| write(out, &table.raw_get(at)?, depth + 1, run));
            }
            encode::write_map_len(out, count as u32).map_err(io::Error::from)?;
            return table.for_each(|key: Value, value: Value| {
                [key, value].iter().try_for_each(|it| write(out, it, depth + 1, run))
            });
        }
        _ => return Ok(encode::write_nil(out)?),
    };
    Ok(written.map_err(io::Error::from)?)
}

/// Gives the offset of what follows the values, or -1 at the end, and then the values.
fn unpack(
    lua: &Lua,
    run: &Run,
    bytes: LuaString,
    most: usize,
    offset: Option<usize>,
) -> Result<(i64, MultiValue)> {
    let (bytes, mut values) = (bytes.as_bytes(), MultiValue::new());
    let mut rest = bytes
        .get(offset.unwrap_or(0)..)
        .ok_or_else(|| Error::runtime("the offset is past the input"))?;
    while !rest.is_empty() && values.len() < most {
        if values.len() == LUA_STACK_VALUES {
            return Err(Error::runtime(
                "too many return values at once; use unpack_one or unpack_limit instead.",
            ));
        }
        values.push_back(read(lua, run, &mut rest, 0)?);
    }
    Ok((if rest.is_empty() { -1 } else { (bytes.len() - rest.len()) as i64 }, values))
}

fn missing<E>(_: E) -> Error {
    Error::runtime("Missing bytes in input.")
}

/// Makes room for a table, which is made at its full size since growing would take half as much again.
fn checked_len(
    lua: &Lua,
    run: &Run,
    len: std::result::Result<u32, decode::ValueReadError>,
    rest: &[u8],
) -> Result<usize> {
    let len = len.map_err(missing)? as usize;
    if len > rest.len() {
        return Err(missing(()));
    }
    run.make_room(lua, len * VALUE_BYTES).map(|()| len)
}

fn read(lua: &Lua, run: &Run, input: &mut &[u8], depth: usize) -> Result<Value> {
    let marker = Marker::from_u8(*input.first().ok_or(()).map_err(missing)?);
    Ok(match marker {
        _ if depth > NESTING => return Err(Error::runtime("excessive nesting in input.")),
        Marker::Null => decode::read_nil(input).map(|()| Value::Nil).map_err(missing)?,
        Marker::True | Marker::False => Value::Boolean(decode::read_bool(input).map_err(missing)?),
        Marker::F32 => Value::Number(decode::read_f32(input).map_err(missing)?.into()),
        Marker::F64 => Value::Number(decode::read_f64(input).map_err(missing)?),
        Marker::FixStr(_) | Marker::Str8 | Marker::Str16 | Marker::Str32 => {
            let len = decode::read_str_len(input).map_err(missing)? as usize;
            Value::String(
                run.memory.string(lua, input.split_off(..len).ok_or(()).map_err(missing)?)?,
            )
        }
        Marker::FixArray(_) | Marker::Array16 | Marker::Array32 => {
            let len = checked_len(lua, run, decode::read_array_len(input), input)?;
            let table = lua.create_table_with_capacity(len, 0)?;
            (1..=len)
                .try_for_each(|index| table.raw_set(index, read(lua, run, input, depth + 1)?))?;
            Value::Table(table)
        }
        Marker::FixMap(_) | Marker::Map16 | Marker::Map32 => {
            let len = checked_len(lua, run, decode::read_map_len(input), input)?;
            let table = lua.create_table_with_capacity(0, len)?;
            let mut next = || read(lua, run, input, depth + 1);
            (0..len).try_for_each(|_| table.raw_set(next()?, next()?))?;
            Value::Table(table)
        }
        _ => Value::Number(decode::read_int(input).map_err(|error| match error {
            decode::NumValueReadError::TypeMismatch(_) => {
                Error::runtime("Bad data format in input.")
            }
            _ => missing(()),
        })?),
    })
}
