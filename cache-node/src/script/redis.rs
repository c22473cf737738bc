//! The `redis` table, through which a script runs commands.

use std::rc::Rc;

use mlua::{Lua, LuaString, MultiValue, Result, Table, Value, Variadic};
use ringcache_protocol::resp::{Reply, Version, format_double};
use ringcache_store::{Access, Charge};

use super::interpreter::Run;
use super::memory::VALUE_BYTES;
use super::replies::{self, Refusal};
use super::sources::digest;
use crate::batch::Requests;
use crate::commands::{Audience, Error, Executor, Kind, REDIS_VERSION, Wait};
use crate::commands::{check_nested, is_word, quoted};
use crate::execute::Stop;

const CONSTANTS: [(&str, i32); 10] = [
    ("LOG_DEBUG", 0),
    ("LOG_VERBOSE", 1),
    ("LOG_NOTICE", 2),
    ("LOG_WARNING", 3),
    ("REPL_NONE", 0),
    ("REPL_AOF", 1),
    ("REPL_SLAVE", 2),
    ("REPL_REPLICA", 2),
    ("REPL_ALL", 3),
    ("REDIS_VERSION_NUM", 0x07_02_04),
];

/// Of each buffer, between scripts.
const KEPT_BYTES: usize = 4 << 10;

// Making `redis.call` anew for each run, with the bridge in it, costs more than most scripts.
scoped_tls_hkt::scoped_thread_local!(
    static mut BRIDGE: for<'a> &'a mut (dyn FnMut(&Lua, MultiValue, bool) -> Result<Value> + 'a)
);

/// They are kept from one script to the next.
#[derive(Default)]
pub struct Buffers {
    request: Vec<u8>,
    reply: Vec<u8>,
}

pub struct Bridge<'e, 'a> {
    executor: &'e mut Executor<'a>,
    run: &'e Run,
    is_read_only: bool,
    request: &'e mut Vec<u8>,
    reply: &'e mut Vec<u8>,
    /// For those two, once they are large.
    charge: Option<Charge>,
}

impl<'e, 'a> Bridge<'e, 'a> {
    pub fn new(
        executor: &'e mut Executor<'a>,
        run: &'e Run,
        buffers: &'e mut Buffers,
        is_read_only: bool,
    ) -> Self {
        let Buffers { request, reply } = buffers;
        Self { executor, run, is_read_only, request, reply, charge: None }
    }

    /// Runs the commands that `script` calls.
    pub fn serve<T>(mut self, script: impl FnOnce() -> T) -> T {
        let outcome =
            BRIDGE.set(&mut |lua, words, is_protected| self.call(lua, words, is_protected), script);
        for buffer in [self.request, self.reply] {
            buffer.clear();
            buffer.shrink_to(KEPT_BYTES);
        }
        outcome
    }

    /// `redis.call`, or with `is_protected`, `redis.pcall`.
    fn call(&mut self, lua: &Lua, words: MultiValue, is_protected: bool) -> Result<Value> {
        self.reply.clear();
        let result = self.encode(&words).and_then(|()| self.execute());
        let bytes = self.reply.len() + most_elements(self.reply) * VALUE_BYTES;
        let result = result.and_then(|()| self.hold(0));
        let result = result.and_then(|()| self.run.allow(lua, self.executor.store, bytes));
        self.run.check()?;
        if let Err(error) = result {
            self.reply.clear();
            Reply { out: self.reply, version: Version::Resp2 }.error(&error.into_message());
        }
        match self.reply.strip_prefix(b"-").filter(|_| !is_protected) {
            Some(message) => Err(mlua::Error::external(Refusal(
                String::from_utf8_lossy(message.trim_ascii_end()).into(),
            ))),
            None => self.run.memory.make(lua, bytes, || {
                replies::read(lua, &mut &self.reply[..], self.run.version.get())
            }),
        }
    }

    fn encode(&mut self, words: &MultiValue) -> std::result::Result<(), Error> {
        if words.is_empty() {
            return Err("ERR Please specify at least one argument for this redis lib call".into());
        }
        self.request.clear();
        let limits = self.executor.worker.node.limits.request;
        self.writer().array(words.len());
        for word in words {
            match word {
                Value::String(text) => {
                    let text = text.as_bytes();
                    if text.len() > limits.argument_bytes {
                        return Err(format!(
                            "ERR an argument may have {} bytes",
                            limits.argument_bytes
                        )
                        .into());
                    }
                    self.hold(text.len())?;
                    self.writer().bulk(&text);
                }
                Value::Integer(number) => {
                    self.writer().bulk(itoa::Buffer::new().format(*number).as_bytes())
                }
                Value::Number(number) => self.writer().bulk(format_double(*number).as_bytes()),
                _ => {
                    return Err(
                        "ERR Lua redis lib command arguments must be strings or integers".into()
                    );
                }
            }
            if self.request.len() > limits.request_bytes {
                return Err(format!("ERR a request may have {} bytes", limits.request_bytes).into());
            }
        }
        Ok(())
    }

    fn writer(&mut self) -> Reply<'_> {
        Reply { out: self.request, version: Version::Resp2 }
    }

    fn hold(&mut self, coming: usize) -> std::result::Result<(), Error> {
        let (node, held) =
            (self.executor.worker.node, self.charge.as_ref().map_or(0, Charge::bytes));
        let bytes = self.request.len() + self.reply.len() + coming;
        if bytes > held + Access::UNRESERVED_BYTES {
            self.charge = Some(node.buffers.charge(bytes));
            self.executor.store.make_room(0)?;
        }
        Ok(())
    }

    fn execute(&mut self) -> std::result::Result<(), Error> {
        let mut requests = Requests::new(self.request);
        let args = requests.next_args().expect("it was just written");
        let command = check_nested(&args).map_err(|error| {
            match error.into_message().contains("unknown command") {
                true => format!(
                    "ERR Unknown Redis command called from script: '{}'",
                    quoted(args.at(0))
                ),
                false => "ERR Wrong number of args calling Redis command from script".into(),
            }
        })?;
        // There is no such subcommand here, but a script gets the refusal that Redis gives.
        let is_reset = command.name == "cluster" && is_word(args.at(1), "reset");
        if command.audience != Audience::Everyone || is_reset {
            return Err("ERR This Redis command is not allowed from script".into());
        } else if self.is_read_only && command.kind == Kind::Write {
            return Err("ERR Write commands are not allowed from read-only scripts.".into());
        }
        self.executor.session.context.version = self.run.version.get();
        match self.executor.run(command, &args, None, self.reply) {
            Err(Error::Stop(Stop::Forward | Stop::Wait(Wait::ForKey | Wait::ForOwner))) => {
                self.executor.atomic.as_mut().expect("a script runs atomically").needs_more = true;
                self.run.is_aborted.set(true);
                Ok(())
            }
            Err(Error::Reply(message)) if message.starts_with("MOVED") => {
                Err("ERR Script attempted to access a non local key in a cluster node".into())
            }
            result => result,
        }
    }
}

fn most_elements(reply: &[u8]) -> usize {
    if reply.starts_with(b"$") { 1 } else { reply.iter().filter(|&&byte| byte == b'\n').count() }
}

pub fn library(lua: &Lua, run: &Rc<Run>) -> Result<Table> {
    let (redis, run) = (lua.create_table_from(CONSTANTS)?, run.clone());
    redis.set("REDIS_VERSION", REDIS_VERSION)?;
    for (name, is_protected) in [("call", false), ("pcall", true)] {
        let call = move |lua: &Lua, words| BRIDGE.with(|call| call(lua, words, is_protected));
        redis.set(name, lua.create_function(call)?)?;
    }
    let error_reply = |lua: &Lua, text: String| {
        let text = text.strip_prefix('-').unwrap_or(&text).trim_matches(['\r', '\n']);
        lua.create_table_from([(
            "err",
            if text.contains(' ') { text.into() } else { format!("ERR {text}") },
        )])
    };
    redis.set("error_reply", lua.create_function(error_reply)?)?;
    redis.set(
        "status_reply",
        lua.create_function(|lua, text: LuaString| lua.create_table_from([("ok", text)]))?,
    )?;
    let sha1hex = |lua: &Lua, texts: Variadic<LuaString>| match &texts[..] {
        [text] => lua.create_string(digest(&text.as_bytes())),
        _ => Err(mlua::Error::runtime("wrong number of arguments")),
    };
    redis.set("sha1hex", lua.create_function(sha1hex)?)?;
    let setresp = move |_: &Lua, version: i64| {
        run.version.set(match version {
            2 => Version::Resp2,
            3 => Version::Resp3,
            _ => return Err(mlua::Error::runtime("RESP version must be 2 or 3.")),
        });
        Ok(())
    };
    redis.set("setresp", lua.create_function(setresp)?)?;
    // Effects are always replicated, there are no users, and no client writes to the log.
    for name in ["replicate_commands", "acl_check_cmd"] {
        redis.set(name, lua.create_function(|_, ()| Ok(true))?)?;
    }
    for name in ["set_repl", "log"] {
        redis.set(name, lua.create_function(|_, ()| Ok(()))?)?;
    }
    Ok(redis)
}
