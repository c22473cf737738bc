//! `COMMAND`, by which cluster clients find a request's keys.

use ringcache_protocol::resp::Reply;

use super::command::Positions;
use super::{COMMANDS, Call, Command, Error, Kind, Merge, Scope};
use super::{keyword, quoted};
use crate::protocol::Protocol;

pub fn command(call: &mut Call) -> Result<(), Error> {
    let subcommand = call.args.get(1).unwrap_or(b"info");
    let reply = &mut call.reply;
    match (&*keyword(subcommand), call.args.len()) {
        (b"info", ..=2) => {
            call.need_for_reply(listed().count() * DESCRIPTION_BYTES)?;
            call.reply.array(listed().count());
            listed().for_each(|command| describe(&mut call.reply, command));
        }
        (b"info", words) => {
            call.need_for_reply(words * DESCRIPTION_BYTES)?;
            call.reply.array(words - 2);
            for name in call.args.from(2) {
                match lookup(name) {
                    Some(command) => describe(&mut call.reply, command),
                    None => call.reply.null(),
                }
            }
        }
        (b"count", 2) => reply.integer(listed().count() as i64),
        (b"list", 2) => {
            reply.array(listed().count());
            listed().for_each(|command| reply.bulk(command.name.as_bytes()));
        }
        (b"getkeys", 3..) => get_keys(call)?,
        (known @ (b"count" | b"list" | b"getkeys"), _) => {
            return Err(Error::arity(&format!("command|{}", quoted(known))));
        }
        _ => return Err(Error::subcommand("COMMAND", subcommand)),
    }
    Ok(())
}

/// More than any one command's description takes.
const DESCRIPTION_BYTES: usize = 768;

/// Without the words that only serve to turn a browser away.
pub fn listed() -> impl Iterator<Item = &'static Command> {
    COMMANDS.iter().filter(|it| it.is_for_resp_clients() && !matches!(it.name, "post" | "host:"))
}

fn lookup(name: &[u8]) -> Option<&'static Command> {
    super::lookup(Protocol::Resp, name).filter(|command| command.is_for_resp_clients())
}

/// The first key, the last (counted from the end if negative) and the step, where those are fixed.
fn fixed_positions(command: &Command) -> Option<[i64; 3]> {
    match command.positions()? {
        Positions::Range { first, last, step } => Some([first as i64, last as i64, step as i64]),
        Positions::Counted { has_destination, .. } => has_destination.then_some([1, 1, 1]),
    }
}

fn get_keys(call: &mut Call) -> Result<(), Error> {
    let args = call.args.tail(2);
    let command = lookup(args.at(0)).ok_or("ERR Invalid command specified")?;
    command.positions().ok_or("ERR The command has no key arguments")?;
    if !command.takes(args.len()) {
        return Err("ERR Invalid number of arguments specified for command".into());
    }
    call.need_for_reply(args.raw().len())?;
    let positions = command.key_positions(&args);
    if positions.clone().count() == 0 && !matches!(command.scope, Scope::Script) {
        return Err("ERR Invalid arguments specified for command".into());
    }
    call.reply.array(positions.clone().count());
    positions.for_each(|at| call.reply.bulk(args.at(at)));
    Ok(())
}

fn describe(reply: &mut Reply, command: &Command) {
    let (flag, category): (&[_], _) = match command.kind {
        Kind::Read => (&["readonly"], "@read"),
        Kind::Write => (&["write"], "@write"),
        Kind::Meta => (&["loading", "stale"], "@connection"),
        Kind::Greeting => (&["loading", "stale", "no_auth"], "@connection"),
    };
    reply.array(10);
    reply.bulk(command.name.as_bytes());
    reply.integer(command.arity.into());
    let is_movable = matches!(command.positions(), Some(Positions::Counted { .. }));
    words(reply, &[flag, if is_movable { &["movablekeys"] } else { &[] }].concat());
    fixed_positions(command)
        .unwrap_or_default()
        .into_iter()
        .for_each(|position| reply.integer(position));
    words(reply, &[category]);
    let tips = tips(command);
    reply.set(tips.len());
    tips.iter().for_each(|tip| reply.bulk(tip.as_bytes()));
    key_specifications(reply, command);
    reply.set(0);
}

/// How a cluster client should spread the command, and merge the replies.
fn tips(command: &Command) -> Vec<&'static str> {
    let (request, merge) = match command.scope {
        Scope::Cursor => return vec!["request_policy:special", "response_policy:special"],
        Scope::Keys { merge, .. } => ("request_policy:multi_shard", merge),
        Scope::Shards(merge) => ("request_policy:all_shards", merge),
        _ => return Vec::new(),
    };
    match merge {
        Merge::First => vec![request, "response_policy:all_succeeded"],
        Merge::Sum => vec![request, "response_policy:agg_sum"],
        Merge::Greatest => vec![request, "response_policy:agg_max"],
        Merge::Concatenate => vec![request],
        Merge::Any => vec![request, "response_policy:special"],
    }
}

fn key_specifications(reply: &mut Reply, command: &Command) {
    let mut specifications = Vec::new();
    if let Some([first, last, step]) = fixed_positions(command) {
        let last = if last < 0 { last } else { last - first };
        specifications.push((first, "range", [("lastkey", last), ("keystep", step), ("limit", 0)]));
    }
    if let Some(Positions::Counted { at, .. }) = command.positions() {
        specifications.push((
            at as i64,
            "keynum",
            [("keynumidx", 0), ("firstkey", 1), ("keystep", 1)],
        ));
    }
    reply.set(specifications.len());
    for (first, kind, fields) in specifications {
        reply.map(3);
        words(
            reply.field("flags"),
            if command.kind == Kind::Write { &["RW", "update"] } else { &["RO", "access"] },
        );
        reply.field("begin_search").map(2);
        reply.field("type").bulk(b"index");
        reply.field("spec").map(1);
        reply.field("index").integer(first);
        reply.field("find_keys").map(2);
        reply.field("type").bulk(kind.as_bytes());
        reply.field("spec").map(fields.len());
        fields.iter().for_each(|&(name, number)| reply.field(name).integer(number));
    }
}

fn words(reply: &mut Reply, words: &[&str]) {
    reply.set(words.len());
    words.iter().for_each(|word| reply.status(word));
}
