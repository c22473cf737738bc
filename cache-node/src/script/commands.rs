//! `EVAL` and `SCRIPT`.

use std::sync::Arc;

use ringcache_protocol::resp::write_request;

use super::interpreter::{Interpreter, Script};
use super::sources::{digest, parse_digest, share};
use crate::batch::Args;
use crate::commands::{Call, Error, check_flush_mode, integer, keyword, quoted};
use crate::execute::Stop;
use crate::node::Node;
use crate::session::Session;
use crate::transaction::atomically;

const NO_SCRIPT: &str = "NOSCRIPT No matching script. Please use EVAL.";
const SYNC: Error = Error::Stop(Stop::SyncScripts);

fn is_by_digest(args: &Args) -> bool {
    keyword(args.at(0)).starts_with(b"evalsha")
}

fn is_read_only(args: &Args) -> bool {
    keyword(args.at(0)).ends_with(b"_ro")
}

/// The source, if the request has only its digest. It may first ask for [`super::sync`].
pub fn resolve(
    node: &Node,
    session: &mut Session,
    args: &Args,
) -> Result<Option<Arc<[u8]>>, Error> {
    let has_synced = std::mem::take(&mut session.has_synced_scripts);
    if !is_by_digest(args) {
        let is_shared = has_synced || node.scripts.get(&digest(args.at(1))).is_some();
        return if is_shared { Ok(None) } else { Err(SYNC) };
    }
    let source = node.scripts.get(&parse_digest(args.at(1)).ok_or(NO_SCRIPT)?);
    source.map(Some).ok_or(if has_synced { NO_SCRIPT.into() } else { SYNC })
}

/// So that whichever node runs it need not know the digest.
pub fn write_with_source(out: &mut Vec<u8>, args: &Args, source: &[u8]) {
    let name: &[u8] = if is_read_only(args) { b"eval_ro" } else { b"eval" };
    write_request(out, [name, source].into_iter().chain(args.from(2)));
}

pub fn eval(call: &mut Call) -> Result<(), Error> {
    let (args, node) = (call.args, call.worker.node);
    let key_count = match usize::try_from(integer(args.at(2))?) {
        Ok(count) if count <= args.len() - 3 => count,
        Ok(_) => return Err("ERR Number of keys can't be greater than number of args".into()),
        Err(_) => return Err("ERR Number of keys can't be negative".into()),
    };
    // One that was queued has its source, unless an earlier command of the transaction loads it.
    let known = match (&call.atomic, is_by_digest(args)) {
        (None, _) => resolve(node, call.session, args)?,
        (Some(_), true) => {
            Some(parse_digest(args.at(1)).and_then(|it| node.scripts.get(&it)).ok_or(NO_SCRIPT)?)
        }
        (Some(_), false) => None,
    };
    let source = known.as_deref().unwrap_or(args.at(1));
    let script = Script { source, args, key_count, is_read_only: is_read_only(args) };
    atomically(call, true, |executor, out| {
        Interpreter::with(executor.worker, |interpreter| interpreter.run(script, executor, out))
    })
}

pub fn script(call: &mut Call) -> Result<(), Error> {
    let (args, worker) = (call.args, call.worker);
    let is_nested = call.atomic.is_some();
    let has_synced = std::mem::take(&mut call.session.has_synced_scripts);
    let await_sync = || if has_synced || is_nested { Ok(()) } else { Err(SYNC) };
    match (&*keyword(args.at(1)), args.len()) {
        (b"load", 3) => {
            Interpreter::with(worker, |interpreter| {
                interpreter.compile(args.at(2), call.store).map(drop)
            })?;
            await_sync()?;
            if is_nested {
                let source = args.at(2).to_vec();
                worker.node.scripts.set(digest(&source), Some(&source));
                tokio::task::spawn_local(async move { share(worker, &source).await });
            }
            call.reply.bulk(&digest(args.at(2)));
        }
        (b"exists", 3..) => {
            await_sync()?;
            call.reply.array(args.len() - 2);
            let known =
                args.from(2).map(|it| parse_digest(it).and_then(|it| worker.node.scripts.get(&it)));
            known.for_each(|source| call.reply.integer(source.is_some().into()));
        }
        (b"flush", _) => {
            check_flush_mode(call, 2).ok_or("ERR SCRIPT FLUSH only support SYNC|ASYNC option")?;
            await_sync()?;
            worker.node.scripts.clear();
            call.reply.ok();
        }
        // A script holds its worker, and is stopped without being asked.
        (b"kill", 2) => return Err("NOTBUSY No scripts in execution right now.".into()),
        (known @ (b"load" | b"exists" | b"kill"), _) => {
            return Err(Error::arity(&format!("script|{}", quoted(known))));
        }
        _ => return Err(Error::subcommand("SCRIPT", args.at(1))),
    }
    Ok(())
}
