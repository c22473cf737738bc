//! What a script can see: no files, no OS, no bytecode, and nothing that outlasts it.

use std::rc::Rc;

use mlua::chunk::ChunkMode;
use mlua::{Function, IntoLuaMulti, Lua, LuaString, MultiValue, Result, Table, Value};

use super::guard::Guard;
use super::interpreter::Run;
use super::{bit, json, msgpack, redis, replies, strings, structs, tables};
use crate::batch::Args;

const FUNCTIONS: &str = "_VERSION assert error gcinfo getmetatable ipairs next pairs rawequal rawget \
    select tonumber tostring type";
/// Lua's own overflows in working out the length of a wide range, and crashes.
const UNPACK: &str = "local unpack, tonumber, error = unpack, tonumber, error
    return function(...)
        local _, first, last = ...
        local low, high = tonumber(first) or 1, tonumber(last) or 1
        if low > -2^30 and low < 2^30 and high > -2^30 and high < 2^30 then
            return unpack(...)
        end
        error('too many results to unpack', 2)
    end";

pub struct Sandbox {
    /// Scripts reach it only through a table that refuses writes.
    globals: Table,
    environment: Table,
    /// `KEYS` and `ARGV`.
    argument_names: [LuaString; 2],
    /// Lua's own, these two.
    pub pcall: Function,
    pub seed_random: Function,
}

impl Sandbox {
    pub fn new(lua: &Lua, run: &Rc<Run>) -> Result<Self> {
        let (standard, globals, redis) =
            (lua.globals(), lua.create_table()?, redis::library(lua, run)?);
        for name in FUNCTIONS.split_whitespace() {
            globals.set(name, standard.get::<Value>(name)?)?;
        }
        globals.set("unpack", lua.load(UNPACK).set_name("=unpack").eval::<Function>()?)?;
        globals.set("collectgarbage", untunable(lua, run, standard.get("collectgarbage")?)?)?;
        let [string, table, math, coroutine] =
            ["string", "table", "math", "coroutine"].map(|name| standard.get::<Table>(name));
        let (string, table, coroutine, pcall) =
            (string?, table?, coroutine?, standard.get::<Function>("pcall")?);
        let math = math?;
        let seed_random = math.get("randomseed")?;
        strings::replace_functions(lua, &string, run)?;
        let guard = Guard::new(lua)?;
        tables::replace_functions(lua, &table, &guard)?;
        lua.type_metatable::<LuaString>()
            .map_or(Ok(()), |it| it.set("__metatable", &guard.seal))?;
        for name in ["rawset", "setmetatable"] {
            globals.set(name, guard.checked(lua, standard.get(name)?)?)?;
        }
        // These would catch the error that stops a script.
        globals.set("pcall", catching(lua, run, pcall.clone())?)?;
        coroutine.set("resume", catching(lua, run, coroutine.get("resume")?)?)?;
        globals.set("xpcall", with_handler(lua, globals.get("pcall")?)?)?;
        let libraries = [
            ("string", string),
            ("table", table),
            ("math", math),
            ("coroutine", coroutine),
            ("redis", redis.clone()),
            ("server", redis),
            ("cjson", json::library(lua, run, run.json.clone())?),
            ("cmsgpack", msgpack::library(lua, run)?),
            ("bit", bit::library(lua)?),
            ("struct", structs::library(lua, run)?),
        ];
        for (name, library) in libraries {
            globals.set(name, guard.view_of(lua, library)?)?;
        }
        let environment = guard.view_of(lua, globals.clone())?;
        globals.set("_G", &environment)?;
        let inherited = environment.clone();
        let load = move |lua: &Lua, source: LuaString| match compile(
            lua,
            &inherited,
            &source.as_bytes(),
        ) {
            Ok(function) => function.into_lua_multi(lua),
            Err(error) => (Value::Nil, replies::describe(&error).0).into_lua_multi(lua),
        };
        globals.set("loadstring", lua.create_function(load)?)?;
        let unknown = lua.create_function(|_, (_, name): (Table, Value)| -> Result<()> {
            let name = name.to_string()?;
            Err(mlua::Error::runtime(format!(
                "Script attempted to access nonexistent global variable '{name}'"
            )))
        })?;
        globals.set_metatable(Some(lua.create_table_from([("__index", unknown)])?))?;
        let argument_names = [lua.create_string("KEYS")?, lua.create_string("ARGV")?];
        Ok(Self { globals, environment, argument_names, pcall, seed_random })
    }

    pub fn compile(&self, lua: &Lua, source: &[u8]) -> Result<Function> {
        compile(lua, &self.environment, source)
    }

    pub fn prepare(&self, lua: &Lua, args: &Args, key_count: usize) -> Result<()> {
        let lists = [args.from(3).take(key_count), args.from(3 + key_count).take(usize::MAX)];
        self.argument_names.iter().zip(lists).try_for_each(|(name, words)| {
            self.globals.raw_set(name, lua.create_sequence_from(words.map(LuaString::wrap))?)
        })
    }

    pub fn forget_arguments(&self) -> Result<()> {
        self.argument_names.iter().try_for_each(|name| self.globals.raw_set(name, Value::Nil))
    }
}

fn compile(lua: &Lua, environment: &Table, source: &[u8]) -> Result<Function> {
    let chunk = lua.load(source).set_name("@user_script").set_mode(ChunkMode::Text);
    chunk.set_environment(environment.clone()).into_function()
}

/// The collector's settings would outlast the script.
fn untunable(lua: &Lua, run: &Rc<Run>, collect: Function) -> Result<Function> {
    let run = run.clone();
    lua.create_function(move |_, (option, size): (Option<LuaString>, Value)| {
        run.check()?;
        // Lua reads an option only as far as a zero byte.
        let is_setting = option
            .as_ref()
            .map(LuaString::as_bytes)
            .is_some_and(|option| option.starts_with(b"stop") || option.starts_with(b"set"));
        if is_setting { Ok(Value::Integer(0)) } else { collect.call((option, size)) }
    })
}

/// As in Redis, a command's error is caught as its text.
fn catching(lua: &Lua, run: &Rc<Run>, catch: Function) -> Result<Function> {
    let run = run.clone();
    lua.create_function(move |lua, arguments: MultiValue| {
        let mut results = catch.call::<MultiValue>(arguments)?;
        if results.front() == Some(&Value::Boolean(false)) {
            run.check()?;
            if let Some(error) = results.get_mut(1) {
                let (message, has_code) = replies::describe_value(error);
                if has_code || error.is_error() {
                    *error = Value::String(lua.create_string(message)?);
                }
            }
        }
        Ok(results)
    })
}

/// Lua's own `xpcall` would run the handler where the time limit cannot reach it.
fn with_handler(lua: &Lua, pcall: Function) -> Result<Function> {
    lua.create_function(move |_, (function, handler): (Value, Function)| {
        let mut results = pcall.call::<MultiValue>(function)?;
        if results.front() == Some(&Value::Boolean(false)) {
            let handled = handler.call(results.pop_back())?;
            results.push_back(handled);
        }
        Ok(results)
    })
}
