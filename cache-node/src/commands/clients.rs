//! `CLIENT`, about the connections to the node that the client reached.

use std::sync::Arc;

use ringcache_protocol::resp::Version;

use super::words::count;
use super::{Call, Error, client_caching, keyword, quoted};
use crate::client::Client;
use crate::execute::Stop;
use crate::limits::CLIENT_NAME_BYTES;
use crate::session::Session;

pub fn client(call: &mut Call) -> Result<(), Error> {
    let args = call.args;
    let me = call.session.client.clone().ok_or("ERR there is no connection")?;
    match (&*keyword(args.at(1)), args.len()) {
        (b"id", 2) => call.reply.integer(me.id as i64),
        (b"getname", 2) => call.reply.optional(me.about.lock().name.as_deref()),
        (b"setname", 3) => {
            set_name(call.session, parse_name(args.at(2))?);
            call.reply.ok();
        }
        (b"setinfo", 4) => {
            let option = quoted(args.at(2));
            let nth = ["lib-name", "lib-ver"].iter().position(|it| option.eq_ignore_ascii_case(it));
            let nth = nth.ok_or_else(|| format!("ERR Unrecognized option '{option}'"))?;
            let bad =
                |_| format!("ERR {option} cannot contain spaces, newlines or special characters.");
            me.about.lock().library[nth] = parse_name(args.at(3)).map_err(bad)?;
            call.reply.ok();
        }
        (b"info", 2) => call.reply.text(&line(&me)),
        (b"list", _) => {
            let text: String =
                select(call, &me, false)?.iter().map(|client| line(client)).collect();
            call.need_for_reply(text.len())?;
            call.reply.text(&text);
        }
        (b"kill", 3..) => return kill(call, &me),
        (b"tracking", 3..) => return client_caching::tracking(call),
        (b"caching", 3) => return client_caching::caching(call),
        (
            known @ (b"id" | b"getname" | b"setname" | b"setinfo" | b"info" | b"kill" | b"tracking"
            | b"caching"),
            _,
        ) => {
            return Err(Error::arity(&format!("client|{}", quoted(known))));
        }
        _ => return Err(Error::subcommand("CLIENT", args.at(1))),
    }
    Ok(())
}

fn kill(call: &mut Call, me: &Client) -> Result<(), Error> {
    let victims = if call.args.len() == 3 {
        let mut all = call.worker.node.clients.all().into_iter();
        let found = all.find(|client| client.address.to_string().as_bytes() == call.args.at(2));
        call.reply.ok();
        vec![found.ok_or("ERR No such client")?]
    } else {
        let victims = select(call, me, true)?;
        call.reply.integer(victims.len() as i64);
        victims
    };
    victims.iter().filter(|client| client.id != me.id).for_each(|client| client.kill());
    if victims.iter().any(|client| client.id == me.id) {
        Err(Error::Stop(Stop::Close))
    } else {
        Ok(())
    }
}

/// Those that pass all of the request's filters.
fn select(call: &Call, me: &Client, mut skips_me: bool) -> Result<Vec<Arc<Client>>, Error> {
    let (mut clients, mut words) = (call.worker.node.clients.all(), call.args.from(2).peekable());
    while let Some(filter) = words.next() {
        let given = words.next().ok_or(Error::SYNTAX)?;
        match (&*keyword(filter), &*keyword(given)) {
            (b"id", _) => {
                let more =
                    std::iter::from_fn(|| words.next_if(|it| it.iter().all(u8::is_ascii_digit)));
                let parse = |id| count(id, 1, "ERR client-id should be greater than 0");
                let ids = [given]
                    .into_iter()
                    .chain(more)
                    .map(parse)
                    .collect::<Result<std::collections::HashSet<_>, _>>()?;
                clients.retain(|client| ids.contains(&(client.id as usize)));
            }
            (b"addr", _) => clients.retain(|client| client.address.to_string().as_bytes() == given),
            (b"laddr", _) => clients.retain(|client| client.local.to_string().as_bytes() == given),
            (b"type", kind @ (b"normal" | b"pubsub")) => {
                clients.retain(|client| is_subscriber(client) == (kind == b"pubsub"));
            }
            (b"type", b"master" | b"replica" | b"slave") => clients.clear(),
            (b"type", _) => {
                return Err(format!("ERR Unknown client type '{}'", quoted(given)).into());
            }
            (b"user", _) if given == b"default" => {}
            (b"user", _) => return Err(format!("ERR No such user '{}'", quoted(given)).into()),
            (b"skipme", answer @ (b"yes" | b"no")) => skips_me = answer == b"yes",
            _ => return Err(Error::SYNTAX),
        }
    }
    clients.retain(|client| !skips_me || client.id != me.id);
    Ok(clients)
}

fn is_subscriber(client: &Client) -> bool {
    client.about.lock().subscriptions != [0; 3]
}

/// No connection notes the time of its last request, or its buffers, so those are left out.
fn line(client: &Client) -> String {
    let Client { id, address, local, since, .. } = client;
    let flags = if is_subscriber(client) { 'P' } else { 'N' };
    let about = client.about.lock();
    let [name, library, version] = [&about.name, &about.library[0], &about.library[1]]
        .map(|text| String::from_utf8_lossy(text.as_deref().unwrap_or_default()));
    let [channels, patterns, shard_channels] = about.subscriptions;
    format!(
        "id={id} addr={address} laddr={local} name={name} age={} flags={flags} db={} sub={channels} \
         psub={patterns} ssub={shard_channels} user=default resp={} lib-name={library} lib-ver={version}\n",
        since.elapsed().as_secs(),
        about.space.number(),
        if about.version == Version::Resp3 { 3 } else { 2 },
    )
}

pub fn id(session: &Session) -> i64 {
    session.client.as_ref().map_or(0, |client| client.id as i64)
}

/// Lets other connections see what the session has chosen.
pub fn describe(session: &Session) {
    if let Some(client) = &session.client {
        let about = &mut *client.about.lock();
        (about.space, about.version) = (session.context.space, session.context.version);
        about.subscriptions = session.subscriptions.as_ref().map_or([0; 3], |it| it.counts());
    }
}

pub fn set_name(session: &Session, name: Option<Box<[u8]>>) {
    if let Some(client) = &session.client {
        client.about.lock().name = name;
    }
}

/// An empty name takes the name away.
pub fn parse_name(name: &[u8]) -> Result<Option<Box<[u8]>>, Error> {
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
