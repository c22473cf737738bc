//! The functions of Lua's `table` library that could otherwise outlast the time limit.

use mlua::{Error, Function, Lua, MultiValue, Result, Table, Value};

use super::guard::Guard;

/// The limit is checked only while Lua code runs, so every comparison must be some.
const SORT: &str = "local sort = table.sort
    local function ascending(a, b) return a < b end
    return function(list, less)
        return sort(list, less == nil and ascending or function(a, b) return less(a, b) end)
    end";
/// The least that Lua takes for an element.
const ELEMENT_BYTES: usize = 16;

pub fn replace_functions(lua: &Lua, table: &Table, guard: &Guard) -> Result<()> {
    table.set("sort", lua.load(SORT).set_name("=sort").eval::<Function>()?)?;
    let (insert, guard) = (table.get::<Function>("insert")?, guard.clone());
    let insert = move |lua: &Lua, arguments: MultiValue| {
        guard.check(&arguments)?;
        if arguments.len() > 2 {
            check_length(lua, &arguments)?;
            // Lua would shift every position from there on, for minutes.
            if lua.unpack::<i32>(arguments[1].clone())? < 0 {
                return Err(Error::runtime("position out of bounds"));
            }
        }
        insert.call::<()>(arguments)
    };
    table.set("insert", lua.create_function(insert)?)?;
    ["remove", "foreachi"].into_iter().try_for_each(|name| {
        let walk = table.get::<Function>(name)?;
        let walk = move |lua: &Lua, arguments| {
            check_length(lua, &arguments).and_then(|()| walk.call::<MultiValue>(arguments))
        };
        table.set(name, lua.create_function(walk)?)
    })
}

/// A table with thirty entries and holes between them can have a length of a billion.
fn check_length(lua: &Lua, arguments: &MultiValue) -> Result<()> {
    let len = arguments.front().and_then(Value::as_table).map_or(0, Table::raw_len);
    let is_real = len <= lua.used_memory() / ELEMENT_BYTES;
    if is_real { Ok(()) } else { Err(Error::runtime("the table is too sparse to be a list")) }
}
