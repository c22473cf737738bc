//! The `bit` library: operations on 32 bits, with signed results.

use mlua::{Lua, Result, Table, Variadic};

type Binary = fn(i32, i32) -> i32;

const FOLDS: [(&str, Binary); 8] = [
    ("band", |a, b| a & b),
    ("bor", |a, b| a | b),
    ("bxor", |a, b| a ^ b),
    ("lshift", |a, b| a.wrapping_shl(b as u32)),
    ("rshift", |a, b| (a as u32).wrapping_shr(b as u32) as i32),
    ("arshift", |a, b| a.wrapping_shr(b as u32)),
    ("rol", |a, b| a.rotate_left(b as u32)),
    ("ror", |a, b| a.rotate_right(b as u32)),
];

fn bits(number: f64) -> i32 {
    number.round_ties_even() as i64 as i32
}

pub fn library(lua: &Lua) -> Result<Table> {
    let table = lua.create_table()?;
    for (name, fold) in FOLDS {
        let function = move |_: &Lua, (first, rest): (f64, Variadic<f64>)| {
            Ok(rest.into_iter().map(bits).fold(bits(first), fold))
        };
        table.set(name, lua.create_function(function)?)?;
    }
    table.set("tobit", lua.create_function(|_, number| Ok(bits(number)))?)?;
    table.set("bnot", lua.create_function(|_, number| Ok(!bits(number)))?)?;
    table.set("bswap", lua.create_function(|_, number| Ok(bits(number).swap_bytes()))?)?;
    let to_hex = |_: &Lua, (number, digits): (f64, Option<f64>)| {
        let (hex, digits) = (format!("{:08x}", bits(number)), digits.map_or(8, bits));
        let kept = &hex[8 - digits.unsigned_abs().min(8) as usize..];
        Ok(if digits < 0 { kept.to_uppercase() } else { kept.into() })
    };
    table.set("tohex", lua.create_function(to_hex)?)?;
    Ok(table)
}
