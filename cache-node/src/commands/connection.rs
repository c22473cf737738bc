//! What clients say when they connect.

use ringcache_protocol::resp::{Version, parse_integer};
use subtle::ConstantTimeEq;

use super::call::{integer, keyword, quoted};
use super::info::{REDIS_VERSION, mode_and_role};
use super::{Call, Error};
use crate::execute::Stop;
use crate::limits::CLIENT_NAME_BYTES;
use crate::session::Port;

pub fn hello(call: &mut Call) -> Result<(), Error> {
    let version = match call.args.get(1).map(parse_integer) {
        None => call.session.version,
        Some(Some(2)) => Version::Resp2,
        Some(Some(3)) => Version::Resp3,
        Some(Some(_)) => return Err("NOPROTO unsupported protocol version".into()),
        Some(None) => return Err("ERR Protocol version is not an integer or out of range".into()),
    };
    let (mut credentials, mut name) = (None, None);
    let mut options = call.args.from(1).skip(1);
    while let Some(option) = options.next() {
        let wrong =
            || Error::from(format!("ERR Syntax error in HELLO option '{}'", quoted(option)));
        let mut value = || options.next().ok_or_else(wrong);
        match &*keyword(option) {
            b"auth" => credentials = Some((value()?, value()?)),
            b"setname" => name = Some(client_name(value()?)?),
            _ => return Err(wrong()),
        }
    }
    if let Some((user, password)) = credentials {
        authenticate(call, user, password)?;
    }
    if !call.session.authenticated {
        return Err(
            "NOAUTH HELLO needs credentials: send AUTH first, or HELLO <proto> AUTH <user> <pass>"
                .into(),
        );
    }
    if let Some(name) = name {
        call.session.name = name;
    }
    call.session.version = version;
    let (mode, role) = mode_and_role(call);
    let reply = &mut call.reply;
    reply.version = version;
    reply.map(7);
    reply.field("server").bulk(b"redis");
    reply.field("version").bulk(REDIS_VERSION.as_bytes());
    reply.field("proto").integer(if version == Version::Resp3 { 3 } else { 2 });
    reply.field("id").integer(call.session.id as i64);
    reply.field("mode").bulk(mode.as_bytes());
    reply.field("role").bulk(if role == "master" { b"master" } else { b"replica" });
    reply.field("modules").array(0);
    Ok(())
}

pub fn auth(call: &mut Call) -> Result<(), Error> {
    match call.args.len() {
        // Clients look for these words to tell this from a wrong password.
        2 if call.node.settings.password.is_none() => {
            return Err(
                "ERR AUTH <password> called without any password configured for the default user. \
                Are you sure your configuration is correct?"
                    .into(),
            );
        }
        2 => authenticate(call, b"default", call.args.at(1))?,
        3 => authenticate(call, call.args.at(1), call.args.at(2))?,
        _ => return Err(Error::SYNTAX),
    }
    call.reply.ok();
    Ok(())
}

fn authenticate(call: &mut Call, user: &[u8], password: &[u8]) -> Result<(), Error> {
    let expected = call.node.settings.password.as_ref();
    if user != b"default"
        || expected.is_some_and(|expected| expected.as_bytes().ct_ne(password).into())
    {
        return Err("WRONGPASS invalid username-password pair or user is disabled.".into());
    }
    call.session.authenticated = true;
    Ok(())
}

pub fn quit(call: &mut Call) -> Result<(), Error> {
    call.reply.ok();
    Err(Error::Stop(Stop::Close))
}

/// A web page can make a browser send HTTP to this port, with commands in the body.
pub fn refuse_http(_: &mut Call) -> Result<(), Error> {
    Err(Error::Stop(Stop::Close))
}

pub fn reset(call: &mut Call) -> Result<(), Error> {
    call.session.version = Version::Resp2;
    call.session.name = None;
    call.session.authenticated = call.node.settings.password.is_none();
    call.reply.status("RESET");
    Ok(())
}

pub fn ping(call: &mut Call) -> Result<(), Error> {
    match call.args.len() {
        1 => call.reply.status("PONG"),
        2 => echo(call)?,
        _ => return Err(Error::arity("ping")),
    }
    Ok(())
}

pub fn echo(call: &mut Call) -> Result<(), Error> {
    call.need_for_reply(call.args.at(1).len())?;
    call.reply.bulk(call.args.at(1));
    Ok(())
}

pub fn select(call: &mut Call) -> Result<(), Error> {
    match (integer(call.args.at(1))?, call.session.port) {
        (0, _) => call.reply.ok(),
        (_, Port::Cluster) => return Err("ERR SELECT is not allowed in cluster mode".into()),
        _ => return Err("ERR DB index is out of range".into()),
    }
    Ok(())
}

pub fn client(call: &mut Call) -> Result<(), Error> {
    match (&*keyword(call.args.at(1)), call.args.len()) {
        (b"id", 2) => call.reply.integer(call.session.id as i64),
        (b"getname", 2) => call.reply.optional(call.session.name.as_deref()),
        (b"setname", 3) => {
            call.session.name = client_name(call.args.at(2))?;
            call.reply.ok();
        }
        (b"setinfo", 4) => match &*keyword(call.args.at(2)) {
            b"lib-name" | b"lib-ver" => call.reply.ok(),
            _ => {
                return Err(format!("ERR Unrecognized option '{}'", quoted(call.args.at(2))).into());
            }
        },
        (known @ (b"id" | b"getname" | b"setname" | b"setinfo"), _) => {
            return Err(Error::arity(&format!("client|{}", quoted(known))));
        }
        _ => return Err(Error::subcommand("CLIENT", call.args.at(1))),
    }
    Ok(())
}

/// An empty name takes the name away.
fn client_name(name: &[u8]) -> Result<Option<Box<[u8]>>, Error> {
    if name.len() > CLIENT_NAME_BYTES {
        return Err(format!("ERR a client's name may have {CLIENT_NAME_BYTES} bytes").into());
    }
    if !name.iter().all(u8::is_ascii_graphic) {
        return Err(
            "ERR Client names cannot contain spaces, newlines or special characters.".into()
        );
    }
    Ok((!name.is_empty()).then(|| name.into()))
}
