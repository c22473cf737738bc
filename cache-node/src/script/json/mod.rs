//! The `cjson` library.

mod decode;
mod encode;
mod settings;

use std::cell::Cell;
use std::rc::Rc;

pub use encode::sequence_shape;
use mlua::{Lua, LuaString, Result, Table, Value};
pub use settings::Settings;

use super::interpreter::Run;

/// About how much larger JSON is as Lua's tables.
const DECODED_GROWTH: usize = 8;

pub fn library(lua: &Lua, run: &Rc<Run>, settings: Rc<Cell<Settings>>) -> Result<Table> {
    let table = lua.create_table()?;
    settings::add_functions(lua, &table, &settings)?;
    let [encoding, decoding] = [(); 2].map(|()| (run.clone(), settings.clone()));
    let format = lua.globals().get::<Table>("string")?.get("format")?;
    let encode = move |lua: &Lua, value: Value| {
        let (run, settings) = &encoding;
        run.memory.string(lua, &encode::encode(&format, run, settings.get(), &value)?)
    };
    let decode = move |lua: &Lua, text: LuaString| {
        let ((run, settings), text) = (&decoding, text.as_bytes());
        run.make_room(lua, DECODED_GROWTH * text.len())?;
        decode::decode(lua, settings.get(), &text)
    };
    let run = run.clone();
    table.set("encode", lua.create_function(encode)?)?;
    table.set("decode", lua.create_function(decode)?)?;
    table.set("new", lua.create_function(move |lua, ()| library(lua, &run, Rc::default()))?)?;
    table.set("null", Value::NULL)?;
    Ok(table)
}
