//! Tables that no script can change.

use mlua::{Error, Function, Lua, MultiValue, Result, Table, Value};

const READ_ONLY: &str = "Attempt to modify a readonly table";

#[derive(Clone)]
pub struct Guard {
    /// What a script is shown as the metatable of a guarded table. It is guarded itself.
    pub seal: Table,
}

impl Guard {
    pub fn new(lua: &Lua) -> Result<Self> {
        let guard = Self { seal: lua.create_table()? };
        guard.seal.set_metatable(Some(guard.rules(lua)?)).map(|()| guard)
    }

    fn rules(&self, lua: &Lua) -> Result<Table> {
        let rules = lua.create_table_from([("__metatable", &self.seal)])?;
        let refuse = lua.create_function(|_, ()| Err::<(), _>(Error::runtime(READ_ONLY)))?;
        rules.set("__newindex", refuse).map(|()| rules)
    }

    /// An empty table that reads as the other.
    pub fn view_of(&self, lua: &Lua, table: Table) -> Result<Table> {
        let (view, rules) = (lua.create_table()?, self.rules(lua)?);
        rules.set("__index", table)?;
        view.set_metatable(Some(rules)).map(|()| view)
    }

    /// Fails if the first of them is guarded.
    pub fn check(&self, arguments: &MultiValue) -> Result<()> {
        let rules = arguments.front().and_then(Value::as_table).and_then(Table::metatable);
        let shown = rules.map(|rules| rules.raw_get::<Value>("__metatable")).transpose()?;
        match shown {
            Some(Value::Table(shown)) if shown == self.seal => Err(Error::runtime(READ_ONLY)),
            _ => Ok(()),
        }
    }

    /// For a function that changes its first argument without asking its metatable.
    pub fn checked(&self, lua: &Lua, change: Function) -> Result<Function> {
        let guard = self.clone();
        lua.create_function(move |_, arguments| {
            guard.check(&arguments).and_then(|()| change.call::<Value>(arguments))
        })
    }
}
