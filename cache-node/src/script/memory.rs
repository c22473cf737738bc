//! How much memory Lua may take, and keeping garbage from using it up.
//!
//! Lua 5.1 refuses an allocation without collecting first. So garbage is collected from here, before
//! it has filled half of what is free. Should a script get there between two looks, Lua's own
//! collector steps in, and from then on lets hardly any gather.

use std::cell::{Cell, RefCell};

use mlua::state::{GcIncParams, GcMode};
use mlua::{Error, Lua, LuaString, Result};
use ringcache_store::Charge;

use crate::limits::Limits;
use crate::node::Node;

/// What Lua takes for a string in a table, beyond its bytes.
pub const VALUE_BYTES: usize = 64;
const UNCHECKED_BYTES: usize = 16 << 10;
/// In percent of the live data. With less garbage allowed, a script would do little but collect.
const LEAST_SLACK: usize = 6;
/// A step covers 1 MB. Lua takes one for each allocation, so large strings outrun smaller steps.
const STEP_MULTIPLIER: i32 = 100_000;

pub struct Memory {
    limits: &'static Limits,
    /// All that Lua may take.
    allowance: RefCell<Charge>,
    /// Garbage is collected once more than this is in use.
    due_bytes: Cell<usize>,
    /// What was in use at the last look.
    seen_bytes: Cell<usize>,
}

impl Memory {
    pub fn new(lua: &Lua, node: &'static Node) -> Result<Self> {
        let allowance = RefCell::new(node.store.budget().charge(0));
        let (due_bytes, seen_bytes) = Default::default();
        let memory = Self { limits: &node.limits, allowance, due_bytes, seen_bytes };
        memory.shrink(lua).map(|()| memory)
    }

    fn limit(&self) -> usize {
        self.allowance.borrow().bytes()
    }

    fn set_limit(&self, lua: &Lua, bytes: usize) -> Result<()> {
        self.allowance.borrow_mut().set(bytes);
        lua.set_memory_limit(bytes).map(drop)
    }

    /// What the cache hands a script does not use up the script's own memory, within reason.
    pub fn allow(&self, lua: &Lua, bytes: usize) -> Result<()> {
        let own = self.limits.script_bytes;
        if bytes > own / 64 {
            let wanted = own + (lua.used_memory() + 2 * bytes).min(2 * self.limits.reply_bytes);
            self.set_limit(lua, wanted.max(self.limit()))?;
        }
        self.collect_for(lua, bytes)
    }

    /// Sees that garbage does not stand in the way of so many more bytes.
    pub fn collect_for(&self, lua: &Lua, coming: usize) -> Result<()> {
        let used = lua.used_memory();
        let has_stepped_in = used < self.seen_bytes.replace(used);
        let is_due = used > self.due_bytes.get() || used.saturating_add(coming) > self.limit();
        if has_stepped_in || is_due { self.collect(lua) } else { Ok(()) }
    }

    fn collect(&self, lua: &Lua) -> Result<()> {
        let (used, limit) = (lua.used_memory(), self.limit());
        let garbage = used.max(limit / 16).min(limit.saturating_sub(used) / 2);
        let slack = (100 * garbage / used).max(LEAST_SLACK);
        // Lua reads this at the end of a collection, to know when to begin the next.
        set_slack(lua, slack);
        let collected = lua.gc_collect();
        set_slack(lua, LEAST_SLACK);
        let live = lua.used_memory();
        self.seen_bytes.set(live);
        self.due_bytes.set(live + live / 100 * slack * 3 / 4);
        collected
    }

    /// Makes values of about so many bytes. While there is a limit, mlua wraps each allocation in a
    /// protected call that costs far more, so it is lifted for a little that surely fits.
    pub fn make<T>(&self, lua: &Lua, bytes: usize, make: impl FnOnce() -> Result<T>) -> Result<T> {
        if bytes > UNCHECKED_BYTES || lua.used_memory() + bytes > self.limit() {
            return make();
        }
        lua.set_memory_limit(0)?;
        let made = make();
        lua.set_memory_limit(self.limit()).and(made)
    }

    /// For a string that is being built outside Lua's own count.
    pub fn check_size(&self, string: &[u8]) -> Result<()> {
        let fits = string.len() <= self.limit() / 2;
        if fits { Ok(()) } else { Err(Error::runtime("not enough memory")) }
    }

    /// Hands Lua such a string.
    pub fn string(&self, lua: &Lua, bytes: &[u8]) -> Result<LuaString> {
        self.collect_for(lua, bytes.len()).and_then(|()| lua.create_string(bytes))
    }

    /// As between scripts: it has its usual limit, and little in use.
    pub fn is_at_rest(&self, lua: &Lua) -> bool {
        self.limit() == self.limits.script_bytes && lua.used_memory() < self.limit() / 4
    }

    pub fn shrink(&self, lua: &Lua) -> Result<()> {
        self.set_limit(lua, self.limits.script_bytes).and_then(|()| self.collect(lua))
    }
}

fn set_slack(lua: &Lua, percent: usize) {
    let pace = GcIncParams::default().pause(100 + percent as i32);
    lua.gc_set_mode(GcMode::Incremental(pace.step_multiplier(STEP_MULTIPLIER)));
}
