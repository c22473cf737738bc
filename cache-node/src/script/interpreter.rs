//! A worker's Lua state, with its limits of time and memory.

use std::cell::{Cell, RefCell};
use std::num::NonZeroUsize;
use std::rc::Rc;
use std::time::Instant;

use lru::LruCache;
use mlua::{Function, HookTriggers, Lua, LuaOptions, StdLib, Value, VmState};
use ringcache_protocol::resp::{Reply, Version};
use ringcache_store::{Access, Charge};

use super::redis::{self, Bridge};
use super::replies::{self, Writer};
use super::sandbox::Sandbox;
use super::sources::digest;
use crate::batch::Args;
use crate::commands::{Error, Executor};
use crate::limits::{Limits, SCRIPT_TIME};
use crate::worker::Worker;

const COMPILED_SCRIPTS: NonZeroUsize = NonZeroUsize::new(256).unwrap();
/// Between two looks at the clock.
const INSTRUCTIONS: u32 = 1000;
/// What Lua takes for a string in a table, beyond its bytes.
pub const VALUE_BYTES: usize = 64;

pub struct Interpreter {
    lua: Lua,
    sandbox: Sandbox,
    /// By source.
    compiled: LruCache<Box<[u8]>, Function>,
    compiled_bytes: usize,
    run: Rc<Run>,
}

#[derive(Clone, Copy)]
pub struct Script<'a> {
    pub source: &'a [u8],
    pub args: &'a Args<'a>,
    pub key_count: usize,
    pub is_read_only: bool,
}

/// What Lua's callbacks know of the script that is running.
pub struct Run {
    limits: &'static Limits,
    deadline: Cell<Instant>,
    /// No `pcall` may catch the error that ends it.
    pub is_aborted: Cell<bool>,
    /// In which it reads replies.
    pub version: Cell<Version>,
    /// All that Lua may take.
    allowance: RefCell<Charge>,
}

impl Run {
    pub fn check(&self) -> mlua::Result<()> {
        self.is_aborted.set(self.is_aborted.get() || Instant::now() > self.deadline.get());
        if self.is_aborted.get() {
            return Err(mlua::Error::runtime(format!(
                "the script was stopped after {SCRIPT_TIME:?}"
            )));
        }
        Ok(())
    }

    /// What the cache hands a script does not use up the script's own memory, within reason.
    pub fn allow(&self, lua: &Lua, store: &mut Access, bytes: usize) -> Result<(), Error> {
        let (mut allowance, own) = (self.allowance.borrow_mut(), self.limits.script_bytes);
        let wanted = own + (lua.used_memory() + 2 * bytes).min(2 * self.limits.reply_bytes);
        if bytes > own / 64 {
            let grown = wanted.max(allowance.bytes());
            allowance.set(grown);
            let _ = lua.set_memory_limit(grown);
        }
        Ok(store.make_room(0)?)
    }

    /// For a string that is being built outside Lua's own count.
    pub fn check_size(&self, string: &[u8]) -> mlua::Result<()> {
        let fits = string.len() <= self.allowance.borrow().bytes() / 2;
        if fits { Ok(()) } else { Err(mlua::Error::runtime("not enough memory")) }
    }
}

impl Interpreter {
    pub fn with<T>(
        worker: &Worker,
        work: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let interpreter = &mut *worker.interpreter.borrow_mut();
        if interpreter.is_none() {
            *interpreter =
                Some(Self::new(worker).map_err(|error| format!("ERR cannot start Lua: {error}"))?);
        }
        let result = work(interpreter.as_mut().expect("it was just made"));
        interpreter.take_if(|it| !it.shrink());
        result
    }

    fn new(worker: &Worker) -> mlua::Result<Self> {
        let (node, limits) = (worker.node, &worker.node.limits);
        let lua = Lua::new_with(StdLib::TABLE | StdLib::STRING | StdLib::MATH, LuaOptions::new())?;
        let run = Rc::new(Run {
            limits,
            deadline: Cell::new(Instant::now()),
            is_aborted: Cell::new(false),
            version: Cell::default(),
            allowance: RefCell::new(node.store.budget().charge(limits.script_bytes)),
        });
        let (sandbox, hooked) = (Sandbox::new(&lua, &run)?, run.clone());
        let triggers = HookTriggers::new().every_nth_instruction(INSTRUCTIONS);
        lua.set_global_hook(triggers, move |_, _| hooked.check().map(|()| VmState::Continue))?;
        lua.set_memory_limit(limits.script_bytes)?;
        Ok(Self { lua, sandbox, compiled: LruCache::new(COMPILED_SCRIPTS), compiled_bytes: 0, run })
    }

    /// Goes back to its usual size, and says whether it could.
    fn shrink(&mut self) -> bool {
        let usual = self.run.limits.script_bytes;
        let is_small = || self.lua.used_memory() < usual / 4;
        if self.run.allowance.borrow().bytes() == usual && is_small() {
            return true;
        }
        self.run.allowance.borrow_mut().set(usual);
        self.sandbox.forget_arguments().and_then(|()| self.lua.gc_collect()).is_ok()
            && self.lua.set_memory_limit(usual).is_ok()
            && is_small()
    }

    pub fn compile(&mut self, source: &[u8], store: &mut Access) -> Result<Function, Error> {
        if let Some(function) = self.compiled.get(source) {
            return Ok(function.clone());
        }
        self.run.allow(&self.lua, store, source.len())?;
        let function =
            self.sandbox.compile(&self.lua, redis::split_shebang(source)?.1).map_err(|error| {
                format!(
                    "ERR Error compiling script (new function): {}",
                    replies::describe(&error).0
                )
            })?;
        self.compiled_bytes += source.len();
        self.compiled_bytes -=
            self.compiled.push(source.into(), function.clone()).map_or(0, |(old, _)| old.len());
        while self.compiled_bytes > self.run.limits.script_bytes / 32
            && let Some((old, _)) = self.compiled.pop_lru()
        {
            self.compiled_bytes -= old.len();
        }
        Ok(function)
    }

    pub fn run(
        &mut self,
        script: Script,
        executor: &mut Executor,
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        let Script { source, args, key_count, is_read_only } = script;
        let function = self.compile(source, executor.store)?;
        let Self { lua, sandbox, run, .. } = &*self;
        run.allow(lua, executor.store, args.raw().len() + args.len() * VALUE_BYTES)?;
        run.deadline.set(Instant::now() + SCRIPT_TIME);
        run.is_aborted.set(false);
        run.version.set(Version::Resp2);

        let context = executor.session.context;
        let is_read_only = is_read_only || redis::split_shebang(source)?.0;
        let seed = executor.atomic.as_mut().and_then(|it| Some(it.borrowed.as_mut()?.next_seed()));
        let outcome = sandbox.prepare(lua, args, key_count).and_then(|()| {
            seed.map_or(Ok(()), |seed| sandbox.seed_random.call(seed))?;
            Bridge::new(executor, run, is_read_only)
                .serve(|| sandbox.pcall.call::<(bool, Value)>(function))
        });
        executor.session.context = context;

        let (message, has_code) = match outcome {
            Ok((true, value)) => {
                let (start, reply) = (out.len(), Reply { out, version: context.version });
                return Writer { reply, start, executor, run }.write(&value, 0);
            }
            Ok((false, error)) => replies::describe_value(&error),
            Err(error) => replies::describe(&error),
        };
        let (code, digest) = (if has_code { "" } else { "ERR " }, digest(source));
        Err(format!("{code}{message} script: {}", String::from_utf8_lossy(&digest)).into())
    }
}
