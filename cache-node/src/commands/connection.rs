//! What clients say when they connect.

use ringcache_protocol::resp::{Version, parse_integer};
use ringcache_store::Space;

use super::clients::{describe, id, parse_name, set_name};
use super::info::{REDIS_VERSION, mode_and_role};
use super::{Call, Error, integer, keyword, quoted};
use crate::execute::Stop;
use crate::node::Node;
use crate::session::Port;
use crate::transaction;

pub fn hello(call: &mut Call) -> Result<(), Error> {
    let version = match call.args.get(1).map(parse_integer) {
        None => call.session.context.version,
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
            b"setname" => name = Some(parse_name(value()?)?),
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
        set_name(call.session, name);
    }
    call.session.context.version = version;
    if version == Version::Resp2 {
        call.session.stop_tracking();
    }
    describe(call.session);
    let id = id(call.session);
    let (mode, role) = mode_and_role(call);
    let reply = &mut call.reply;
    reply.version = version;
    reply.map(7);
    reply.field("server").bulk(b"redis");
    reply.field("version").bulk(REDIS_VERSION.as_bytes());
    reply.field("proto").integer(if version == Version::Resp3 { 3 } else { 2 });
    reply.field("id").integer(id);
    reply.field("mode").bulk(mode.as_bytes());
    reply.field("role").bulk(if role == "master" { b"master" } else { b"replica" });
    reply.field("modules").array(0);
    Ok(())
}

pub fn auth(call: &mut Call) -> Result<(), Error> {
    match call.args.len() {
        // Clients look for these words to tell this from a wrong password. A sidecar takes any,
        // so that an application need only change its address.
        2 if call.worker.node.settings.passwords.is_none() && !call.worker.node.is_sidecar() => {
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
    if user != b"default" || !is_password(call.worker.node, password) {
        return Err("WRONGPASS invalid username-password pair or user is disabled.".into());
    }
    call.session.log_in();
    Ok(())
}

/// A node without a password takes any.
pub fn is_password(node: &Node, given: &[u8]) -> bool {
    node.settings.passwords.as_ref().is_none_or(|passwords| passwords.accept(given))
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
    call.session.context.version = Version::Resp2;
    call.session.context.space = Space::FIRST;
    call.session.context.reads_copies = false;
    call.session.subscriptions = None;
    call.session.stop_tracking();
    transaction::end(call.worker, call.session);
    set_name(call.session, None);
    describe(call.session);
    call.session.authenticated = call.worker.node.settings.passwords.is_none();
    call.reply.status("RESET");
    Ok(())
}

pub fn ping(call: &mut Call) -> Result<(), Error> {
    match call.args.len() {
        1 | 2 if call.session.is_only_listening() => {
            call.reply.array(2);
            call.reply.bulk(b"pong");
            call.reply.bulk(call.args.get(1).unwrap_or_default());
        }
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

pub fn database(number: &[u8]) -> Result<Space, Error> {
    let number = i32::try_from(integer(number)?);
    let number = number
        .map_err(|_| "ERR value is out of range, value must between -2147483648 and 2147483647")?;
    Space::database(number.into()).ok_or_else(|| "ERR DB index is out of range".into())
}

pub fn select(call: &mut Call) -> Result<(), Error> {
    if call.session.port == Port::Cluster && integer(call.args.at(1))? != 0 {
        return Err("ERR SELECT is not allowed in cluster mode".into());
    }
    call.session.context.space = database(call.args.at(1))?;
    describe(call.session);
    call.reply.ok();
    Ok(())
}
