//! `COMMAND`, by which cluster clients find a request's keys.

use ringcache_protocol::resp::Reply;

use super::call::{keyword, quoted};
use super::{COMMANDS, Call, Command, Error, Kind, Merge, Scope, lookup};

pub fn command(call: &mut Call) -> Result<(), Error> {
    let subcommand = call.args.get(1).unwrap_or(b"info");
    let reply = &mut call.reply;
    match (&*keyword(subcommand), call.args.len()) {
        (b"info", ..=2) => {
            reply.array(listed().count());
            listed().for_each(|command| describe(reply, command));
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
const DESCRIPTION_BYTES: usize = 512;

/// Without the words that only serve to turn a browser away.
fn listed() -> impl Iterator<Item = &'static Command> {
    COMMANDS.iter().filter(|command| !matches!(command.name, "post" | "host:"))
}

/// The first key, the last (counted from the end if negative) and the step.
fn key_positions(command: &Command) -> Option<[i64; 3]> {
    match command.scope {
        Scope::Key => Some([1, 1, 1]),
        Scope::Keys { step, .. } => Some([1, -1, step as i64]),
        Scope::Node | Scope::Shards(_) | Scope::Cursor => None,
    }
}

fn get_keys(call: &mut Call) -> Result<(), Error> {
    let command = lookup(call.args.at(2)).ok_or("ERR Invalid command specified")?;
    let [_, last, step] = key_positions(command).ok_or("ERR The command has no key arguments")?;
    if !command.takes(call.args.len() - 2) {
        return Err("ERR Invalid number of arguments specified for command".into());
    }
    call.need_for_reply(call.args.raw().len())?;
    let keys = call.args.from(3).step_by(step as usize).take(last.try_into().unwrap_or(usize::MAX));
    call.reply.array(keys.len());
    keys.for_each(|key| call.reply.bulk(key));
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
    words(reply, flag);
    key_positions(command)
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
        Scope::Node | Scope::Key => return Vec::new(),
        Scope::Cursor => return vec!["request_policy:special", "response_policy:special"],
        Scope::Keys { merge, .. } => ("request_policy:multi_shard", merge),
        Scope::Shards(merge) => ("request_policy:all_shards", merge),
    };
    match merge {
        Merge::First => vec![request, "response_policy:all_succeeded"],
        Merge::Sum => vec![request, "response_policy:agg_sum"],
        Merge::Concatenate => vec![request],
    }
}

fn key_specifications(reply: &mut Reply, command: &Command) {
    let Some([first, last, step]) = key_positions(command) else { return reply.set(0) };
    reply.set(1);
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
    reply.field("type").bulk(b"range");
    reply.field("spec").map(3);
    reply.field("lastkey").integer(if last < 0 { last } else { last - first });
    reply.field("keystep").integer(step);
    reply.field("limit").integer(0);
}

fn words(reply: &mut Reply, words: &[&str]) {
    reply.set(words.len());
    words.iter().for_each(|word| reply.status(word));
}
