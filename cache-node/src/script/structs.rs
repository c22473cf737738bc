//! The `struct` library: C's numbers and strings as bytes, with no alignment.

use std::rc::Rc;

use mlua::{Error, Lua, LuaString, MultiValue, Result, Table, Value};

use super::interpreter::Run;
use crate::limits::LUA_STACK_VALUES;

#[derive(Clone, Copy)]
enum Field {
    Integer {
        len: usize,
        is_signed: bool,
    },
    Float {
        len: usize,
    },
    Padding,
    /// With 0, it is the whole string when packing, and as long as the last number when unpacking.
    Bytes(usize),
    /// Ends with a zero.
    Text,
}

pub fn library(lua: &Lua, run: &Rc<Run>) -> Result<Table> {
    let (table, run) = (lua.create_table()?, run.clone());
    table.set(
        "pack",
        lua.create_function(move |lua, (format, values)| pack(lua, format, values, &run))?,
    )?;
    table.set("unpack", lua.create_function(unpack)?)?;
    let size = |_: &Lua, format: LuaString| {
        let size = |(field, _)| match field {
            Field::Integer { len, .. } | Field::Float { len } | Field::Bytes(len @ 1..) => Ok(len),
            Field::Padding => Ok(1),
            _ => Err(Error::runtime("the format has no fixed size")),
        };
        parse(&format.as_bytes())?.into_iter().map(size).sum::<Result<usize>>()
    };
    table.set("size", lua.create_function(size)?)?;
    Ok(table)
}

/// Each with whether it is big-endian.
fn parse(mut format: &[u8]) -> Result<Vec<(Field, bool)>> {
    let (mut fields, mut is_big) = (Vec::new(), false);
    while let Some(&letter) = format.split_off_first() {
        let digits = format.split_off(..format.iter().take_while(|it| it.is_ascii_digit()).count());
        let number =
            digits.filter(|it| !it.is_empty()).map(|it| String::from_utf8_lossy(it).parse::<u32>());
        let number = number
            .transpose()
            .map_err(|_| Error::runtime("integral size overflow"))?
            .map(|it| it as usize);
        let integer = |len| Field::Integer { len, is_signed: letter.is_ascii_lowercase() };
        let field = match letter {
            b' ' => continue,
            b'<' | b'>' | b'=' => {
                is_big = letter == b'>';
                continue;
            }
            b'b' | b'B' => integer(1),
            b'h' | b'H' => integer(2),
            b'i' | b'I' if (1..=8).contains(&number.unwrap_or(4)) => integer(number.unwrap_or(4)),
            b'l' | b'L' | b'T' => integer(8),
            b'f' => Field::Float { len: 4 },
            b'd' => Field::Float { len: 8 },
            b'x' => Field::Padding,
            b'c' => Field::Bytes(number.unwrap_or(1)),
            b's' => Field::Text,
            _ => {
                return Err(Error::runtime(format!(
                    "invalid format option '{}'",
                    letter.escape_ascii()
                )));
            }
        };
        fields.push((field, is_big));
        if fields.len() > LUA_STACK_VALUES {
            return Err(Error::runtime("too many fields"));
        }
    }
    Ok(fields)
}

fn pack(lua: &Lua, format: LuaString, mut values: MultiValue, run: &Run) -> Result<LuaString> {
    let mut out = Vec::new();
    for (field, is_big) in parse(&format.as_bytes())? {
        let (start, mut next) = (out.len(), || values.pop_front().unwrap_or_default());
        run.memory.check_size(&out)?;
        match field {
            Field::Integer { len, .. } => {
                out.extend(&(lua.unpack::<f64>(next())? as i128).to_le_bytes()[..len])
            }
            Field::Float { len: 4 } => out.extend(lua.unpack::<f32>(next())?.to_le_bytes()),
            Field::Float { .. } => out.extend(lua.unpack::<f64>(next())?.to_le_bytes()),
            Field::Padding => out.push(0),
            Field::Bytes(_) | Field::Text => {
                let text = lua.unpack::<LuaString>(next())?.as_bytes();
                let len = if let Field::Bytes(len @ 1..) = field { len } else { text.len() };
                out.extend(text.get(..len).ok_or_else(|| Error::runtime("string too short"))?);
                out.extend(matches!(field, Field::Text).then_some(0));
                continue;
            }
        }
        if is_big {
            out[start..].reverse();
        }
    }
    run.memory.string(lua, &out)
}

/// After the values comes the position of what follows them.
fn unpack(
    lua: &Lua,
    (format, data, position): (LuaString, LuaString, Option<usize>),
) -> Result<MultiValue> {
    let (data, mut values) = (data.as_bytes(), MultiValue::new());
    let too_short = || Error::runtime("data string too short");
    let mut rest = position
        .unwrap_or(1)
        .checked_sub(1)
        .and_then(|start| data.get(start..))
        .ok_or_else(too_short)?;
    for (field, is_big) in parse(&format.as_bytes())? {
        let len = match field {
            Field::Integer { len, .. } | Field::Float { len } | Field::Bytes(len @ 1..) => len,
            Field::Bytes(_) => lua.unpack(values.pop_back().unwrap_or_default())?,
            Field::Padding => 1,
            Field::Text => 1 + rest.iter().position(|&byte| byte == 0).ok_or_else(too_short)?,
        };
        let bytes = rest.split_off(..len).ok_or_else(too_short)?;
        let bits = || {
            let byte = |nth: usize| u64::from(bytes[if is_big { nth } else { len - 1 - nth }]);
            (0..len).fold(0, |bits, nth| bits << 8 | byte(nth))
        };
        values.push_back(match field {
            Field::Integer { is_signed: false, .. } => Value::Number(bits() as f64),
            Field::Integer { .. } => {
                Value::Integer((bits() << (64 - 8 * len)) as i64 >> (64 - 8 * len))
            }
            Field::Float { len: 4 } => Value::Number(f32::from_bits(bits() as u32).into()),
            Field::Float { .. } => Value::Number(f64::from_bits(bits())),
            Field::Bytes(_) => Value::String(lua.create_string(bytes)?),
            Field::Text => Value::String(lua.create_string(&bytes[..len - 1])?),
            Field::Padding => continue,
        });
    }
    values.push_back(Value::Integer((data.len() - rest.len() + 1) as i64));
    Ok(values)
}
