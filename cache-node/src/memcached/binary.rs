//! The binary commands.

use ringcache_protocol::memcached::MAX_KEY_BYTES;
use ringcache_protocol::memcached::binary::{Header, Response, Status};

use super::operations::{self, Count, Failure, Mode, Token, Write};
use super::stats;
use crate::batch::Args;
use crate::commands::{Call, Error, is_password};
use crate::execute::Stop;

/// An expiry that tells a counter not to start.
const MUST_EXIST: u32 = u32::MAX;
const INVALID: &str = "INVALID Invalid arguments";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Action {
    Get { with_key: bool },
    GetAndTouch { with_key: bool },
    Touch,
    Store(Mode),
    Delete,
    Count { is_down: bool },
    Flush,
    Stats,
    Quit,
    Nothing,
    Version,
    ListMechanisms,
    Authenticate,
}

/// With whether it is quiet: a quiet read says nothing of a miss, and a quiet write of success.
#[inline]
fn action(opcode: u8) -> Option<(Action, bool)> {
    let action = match opcode {
        0x00 | 0x09 => Action::Get { with_key: false },
        0x0c | 0x0d => Action::Get { with_key: true },
        0x1d | 0x1e => Action::GetAndTouch { with_key: false },
        0x23 | 0x24 => Action::GetAndTouch { with_key: true },
        0x1c => Action::Touch,
        0x01 | 0x11 => Action::Store(Mode::Set),
        0x02 | 0x12 => Action::Store(Mode::Add),
        0x03 | 0x13 => Action::Store(Mode::Replace),
        0x0e | 0x19 => Action::Store(Mode::Append),
        0x0f | 0x1a => Action::Store(Mode::Prepend),
        0x04 | 0x14 => Action::Delete,
        0x05 | 0x15 => Action::Count { is_down: false },
        0x06 | 0x16 => Action::Count { is_down: true },
        0x08 | 0x18 => Action::Flush,
        0x10 => Action::Stats,
        0x07 | 0x17 => Action::Quit,
        0x0a => Action::Nothing,
        0x0b => Action::Version,
        0x20 => Action::ListMechanisms,
        0x21 | 0x22 => Action::Authenticate,
        _ => return None,
    };
    Some((action, matches!(opcode, 0x09 | 0x0d | 0x11..=0x1a | 0x1e | 0x24)))
}

pub fn command_name(opcode: u8) -> Option<&'static str> {
    Some(match action(opcode)?.0 {
        Action::Get { .. } => "binary_get",
        Action::GetAndTouch { .. } | Action::Touch => "binary_touch",
        Action::Store(_) => "binary_store",
        Action::Delete => "binary_delete",
        Action::Count { .. } => "binary_count",
        Action::Flush => "binary_flush",
        Action::Stats => "binary_stats",
        _ => "binary_greeting",
    })
}

pub fn write_error(out: &mut Vec<u8>, request: Option<&Args>, message: &str) {
    let (status, text) = match message.split_once(' ') {
        _ if message.starts_with("ERR unknown command") => {
            (Status::UnknownCommand, "Unknown command")
        }
        Some(("NOAUTH", _)) => (Status::Unauthenticated, "Auth failure."),
        Some(("INVALID", text)) => (Status::Invalid, text),
        Some(("OOM", _)) => (Status::OutOfMemory, message),
        _ => (Status::TemporaryFailure, message),
    };
    let header = request.and_then(|args| Header::read(args.at(0))).unwrap_or_default();
    header.respond(out, Response { status, value: text.as_bytes(), ..Response::default() });
}

struct Request<'a> {
    header: Header,
    action: Action,
    is_quiet: bool,
    extras: &'a [u8],
}

impl<'a> Request<'a> {
    #[inline]
    fn of(call: &Call<'a>) -> Result<Self, Error> {
        let header = Header::read(call.args.at(0)).ok_or(INVALID)?;
        let (action, is_quiet) = action(header.opcode).ok_or(INVALID)?;
        let (extras, has_value) = match action {
            Action::GetAndTouch { .. } | Action::Touch => (4, false),
            Action::Store(Mode::Append | Mode::Prepend) | Action::Authenticate => (0, true),
            Action::Store(_) => (8, true),
            Action::Count { .. } => (20, false),
            Action::Flush if header.extras_len > 0 => (4, false),
            _ => (0, false),
        };
        let value_len = header.body_len.checked_sub(extras + header.key_len);
        let is_valid = header.extras_len == extras
            && value_len.is_some_and(|len| has_value || len == 0)
            && (usize::from(!call.keys.is_empty())..=MAX_KEY_BYTES).contains(&header.key_len);
        let request = Self { header, action, is_quiet, extras: call.args.at(2) };
        if is_valid { Ok(request) } else { Err(INVALID.into()) }
    }

    /// 0 where there are no extras.
    fn extra(&self, at: usize, len: usize) -> u64 {
        self.extras.iter().skip(at).take(len).fold(0, |number, &byte| number << 8 | u64::from(byte))
    }

    fn compare(&self) -> Option<u64> {
        Some(self.header.token).filter(|&token| token != 0)
    }

    /// A quiet write never shows its token.
    fn token(&self) -> Token {
        if self.is_quiet { Token::Unneeded } else { Token::New }
    }

    fn answer(&self, call: &mut Call, outcome: Result<Response, Failure>) -> Result<(), Error> {
        let (status, text) = match (outcome, self.action) {
            (Ok(_), _) if self.is_quiet => return Ok(()),
            (Ok(response), _) => {
                self.header.respond(call.reply.out, response);
                return Ok(());
            }
            (Err(Failure::Exists), _) | (Err(Failure::NotStored), Action::Store(Mode::Add)) => {
                (Status::Exists, "Data exists for key.")
            }
            (Err(Failure::NotFound), _)
            | (Err(Failure::NotStored), Action::Store(Mode::Replace)) => {
                (Status::NotFound, "Not found")
            }
            (Err(Failure::NotStored), _) => (Status::NotStored, "Not stored."),
            (Err(Failure::NotANumber), _) => {
                (Status::NotANumber, "Non-numeric server-side value for incr or decr")
            }
        };
        self.header.respond(
            call.reply.out,
            Response { status, value: text.as_bytes(), ..Response::default() },
        );
        Ok(())
    }
}

pub fn get(call: &mut Call) -> Result<(), Error> {
    let request = Request::of(call)?;
    let with_key = matches!(
        request.action,
        Action::Get { with_key: true } | Action::GetAndTouch { with_key: true }
    );
    let key = if with_key { call.key().bytes() } else { &[] };
    let Some((old, mut new)) = operations::open(call, true, true)? else {
        if !request.is_quiet {
            let value: &[u8] = if with_key { b"" } else { b"Not found" };
            request.header.respond(
                call.reply.out,
                Response { status: Status::NotFound, key, value, ..Response::default() },
            );
        }
        return Ok(());
    };
    if !request.extras.is_empty() {
        new.expiry = operations::expiry(request.extra(0, 4) as i64, call.store.now());
    }
    operations::with_value(call, |out, value| {
        let value = if request.action == Action::Touch { &[] } else { value };
        let extras = &new.label.flags.to_be_bytes();
        request.header.respond(
            out,
            Response { status: Status::Success, token: new.label.token, extras, key, value },
        );
    });
    operations::update(call, old, new)
}

pub fn store(call: &mut Call) -> Result<(), Error> {
    let (request, value) = (Request::of(call)?, call.args.at(3));
    let Action::Store(mut mode) = request.action else { return Err(INVALID.into()) };
    let Header { body_len, key_len, extras_len, .. } = request.header;
    if body_len - key_len - extras_len > value.len() {
        // The old value would otherwise pass for the current one.
        if mode == Mode::Set {
            call.delete(call.key());
        }
        let response =
            Response { status: Status::TooLarge, value: b"Too large.", ..Response::default() };
        request.header.respond(call.reply.out, response);
        return Ok(());
    }
    if mode == Mode::Add && request.compare().is_some() {
        mode = Mode::Set;
    }
    let write = Write {
        mode,
        value,
        flags: request.extra(0, 4) as u32,
        expiry: operations::expiry(request.extra(4, 4) as i64, call.store.now()),
        compare: request.compare(),
        token: request.token(),
        ..Write::default()
    };
    let outcome = operations::store(call, write)?;
    request.answer(
        call,
        outcome.map(|head| Response { token: head.label.token, ..Response::default() }),
    )
}

pub fn delete(call: &mut Call) -> Result<(), Error> {
    let request = Request::of(call)?;
    let outcome = operations::delete(call, request.compare());
    request.answer(call, outcome.map(|()| Response::default()))
}

pub fn count(call: &mut Call) -> Result<(), Error> {
    let request = Request::of(call)?;
    let seconds = Some(request.extra(16, 4) as u32).filter(|&seconds| seconds != MUST_EXIST);
    let count = Count {
        is_down: request.action == Action::Count { is_down: true },
        amount: request.extra(0, 8),
        compare: request.compare(),
        token: request.token(),
        initial: seconds
            .map(|it| (request.extra(8, 8), operations::expiry(it.into(), call.store.now()))),
    };
    let outcome = operations::count(call, count)?
        .map(|(number, head)| (number.to_be_bytes(), head.label.token));
    let response = outcome.as_ref().map(|(value, token)| Response {
        value,
        token: *token,
        ..Response::default()
    });
    request.answer(call, response.map_err(|&failure| failure))
}

pub fn flush(call: &mut Call) -> Result<(), Error> {
    let request = Request::of(call)?;
    operations::flush(call, request.extra(0, 4) as i64);
    request.answer(call, Ok(Response::default()))
}

pub fn stats(call: &mut Call) -> Result<(), Error> {
    let request = Request::of(call)?;
    let Some(stats) = stats::of_group(call, call.args.at(1)) else {
        return request.answer(call, Err(Failure::NotFound));
    };
    for (name, value) in stats {
        request.answer(
            call,
            Ok(Response { key: name.as_bytes(), value: value.as_bytes(), ..Response::default() }),
        )?;
    }
    request.answer(call, Ok(Response::default()))
}

/// Those that are allowed before authentication.
pub fn greet(call: &mut Call) -> Result<(), Error> {
    let request = Request::of(call)?;
    let value = match request.action {
        Action::Version => stats::VERSION,
        Action::ListMechanisms => "PLAIN",
        Action::Authenticate => {
            // Two names, which may be any, and the password, with a zero between each.
            let password = call
                .args
                .at(3)
                .splitn(3, |&byte| byte == 0)
                .nth(2)
                .filter(|_| call.args.at(1) == b"PLAIN");
            if !password.is_some_and(|it| is_password(call.worker.node, it)) {
                return Err("NOAUTH wrong password".into());
            }
            call.session.log_in();
            "Authenticated"
        }
        _ => "",
    };
    request.answer(call, Ok(Response { value: value.as_bytes(), ..Response::default() }))?;
    if request.action == Action::Quit { Err(Error::Stop(Stop::Close)) } else { Ok(()) }
}
