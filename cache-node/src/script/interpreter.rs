//! A worker's Lua state, with its limits of time and memory.

use std::cell::Cell;
use std::num::NonZeroUsize;
use std::rc::Rc;
use std::time::Instant;

use lru::LruCache;
use mlua::debug::Debug;
use mlua::{Function, HookTriggers, Lua, LuaOptions, StdLib, Value, VmState};
use ringcache_protocol::resp::{Reply, Version};
use ringcache_store::Access;

use super::memory::{Memory, VALUE_BYTES};
use super::redis::{Bridge, Buffers};
use super::replies::{self, Writer};
use super::sandbox::Sandbox;
use super::sources::digest;
use super::{json, shebang};
use crate::batch::Args;
use crate::commands::{Error, Executor, describe};
use crate::limits::SCRIPT_TIME;
use crate::worker::Worker;

const COMPILED_SCRIPTS: NonZeroUsize = NonZeroUsize::new(256).unwrap();
/// Between two looks at the clock.
const INSTRUCTIONS: u32 = 1000;

pub struct Interpreter {
    lua: Lua,
    sandbox: Sandbox,
    /// By source.
    compiled: LruCache<Box<[u8]>, Function>,
    compiled_bytes: usize,
    most_compiled_bytes: usize,
    run: Rc<Run>,
    buffers: Buffers,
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
    deadline: Cell<Instant>,
    /// No `pcall` may catch the error that ends it.
    pub is_aborted: Cell<bool>,
    /// In which it reads replies.
    pub version: Cell<Version>,
    pub json: Rc<Cell<json::Settings>>,
    pub memory: Memory,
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

    /// Before Lua allocates so much. Collecting takes time, so this checks that too.
    pub fn make_room(&self, lua: &Lua, bytes: usize) -> mlua::Result<()> {
        self.memory.collect_for(lua, bytes).and_then(|()| self.check())
    }

    /// Before the cache hands the script so much.
    pub fn allow(&self, lua: &Lua, store: &mut Access, bytes: usize) -> Result<(), Error> {
        self.memory.allow(lua, bytes).map_err(|error| format!("ERR {error}"))?;
        Ok(store.make_room(0)?)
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
        let lua = Lua::new_with(StdLib::TABLE | StdLib::STRING | StdLib::MATH, LuaOptions::new())?;
        let run = Rc::new(Run {
            deadline: Cell::new(Instant::now()),
            is_aborted: Cell::new(false),
            version: Cell::default(),
            json: Rc::default(),
            memory: Memory::new(&lua, worker.node)?,
        });
        let (sandbox, hooked) = (Sandbox::new(&lua, &run)?, run.clone());
        let triggers = HookTriggers::new().every_nth_instruction(INSTRUCTIONS);
        let hook = move |lua: &Lua, _: &Debug| hooked.make_room(lua, 0).map(|()| VmState::Continue);
        lua.set_global_hook(triggers, hook)?;
        let compiled = LruCache::new(COMPILED_SCRIPTS);
        let most_compiled_bytes = worker.node.limits.script_bytes / 32;
        Ok(Self {
            lua,
            sandbox,
            compiled,
            compiled_bytes: 0,
            most_compiled_bytes,
            run,
            buffers: Buffers::default(),
        })
    }

    /// Goes back to its usual size, and says whether it could.
    fn shrink(&self) -> bool {
        let (lua, memory) = (&self.lua, &self.run.memory);
        memory.is_at_rest(lua)
            || (self.sandbox.forget_arguments().and_then(|()| memory.shrink(lua)).is_ok()
                && memory.is_at_rest(lua))
    }

    pub fn compile(&mut self, source: &[u8], store: &mut Access) -> Result<Function, Error> {
        if let Some(function) = self.compiled.get(source) {
            return Ok(function.clone());
        }
        self.run.allow(&self.lua, store, source.len())?;
        let function =
            self.sandbox.compile(&self.lua, shebang::split(source)?.1).map_err(|error| {
                format!(
                    "ERR Error compiling script (new function): {}",
                    replies::describe(&error).0
                )
            })?;
        self.compiled_bytes += source.len();
        self.compiled_bytes -=
            self.compiled.push(source.into(), function.clone()).map_or(0, |(old, _)| old.len());
        while self.compiled_bytes > self.most_compiled_bytes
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
        let Self { lua, sandbox, run, buffers, .. } = self;
        let bytes = args.raw().len() + args.len() * VALUE_BYTES;
        run.allow(lua, executor.store, bytes)?;
        run.deadline.set(Instant::now() + SCRIPT_TIME);
        run.is_aborted.set(false);
        run.version.set(Version::Resp2);
        run.json.take();

        let context = executor.session.context;
        let is_read_only = is_read_only || shebang::split(source)?.0;
        let seed = executor.atomic.as_mut().and_then(|it| Some(it.borrowed.as_mut()?.next_seed()));
        let prepared = run.memory.make(lua, bytes, || sandbox.prepare(lua, args, key_count));
        let outcome = prepared.and_then(|()| {
            seed.map_or(Ok(()), |seed| sandbox.seed_random.call(seed))?;
            Bridge::new(executor, run, buffers, is_read_only)
                .serve(|| sandbox.pcall.call::<(bool, Value)>(function))
        });
        let left = std::mem::replace(&mut executor.session.context, context);
        if (left.space, left.version) != (context.space, context.version) {
            describe(executor.session);
        }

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
