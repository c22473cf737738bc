//! The topology, in the words of Redis Cluster.

use std::net::IpAddr;

use ringcache_control::{BootId, Member, Shard, Slot, Topology};
use ringcache_protocol::resp::Reply;

use super::{Call, Error, Wait};
use super::{keyword, quoted};
use crate::execute::Stop;
use crate::session::Port;

/// In a range of `CLUSTER SLOTS`, with an IPv4 address.
const MEMBER_BYTES: usize = 85;

pub fn node_id(boot: BootId) -> String {
    format!("{:0<40}", format!("{:014x}", boot.0))
}

/// `READONLY` and `READWRITE`. On the plain port the topology decides, and they change nothing.
pub fn allow_copies(call: &mut Call, is_allowed: bool) -> Result<(), Error> {
    call.session.context.reads_copies = is_allowed && call.session.port == Port::Cluster;
    call.reply.ok();
    Ok(())
}

/// No slot is ever half moved, so this changes nothing.
pub fn asking(call: &mut Call) -> Result<(), Error> {
    require_cluster_port(call)?;
    call.reply.ok();
    Ok(())
}

pub fn cluster(call: &mut Call) -> Result<(), Error> {
    require_cluster_port(call)?;
    let topology = call.routes.topology().ok_or(Error::Stop(Stop::Wait(Wait::ForOwner)))?;
    // With `Modulo` there is a range for every slot.
    let copies = topology.shards.iter().map(|shard| 1 + shard.replicas.len()).max().unwrap_or(1);
    if &*keyword(call.args.at(1)) == b"slots" {
        call.need_for_reply(topology.ring.virtual_nodes().len() * (20 + copies * MEMBER_BYTES))?;
    }
    let local_ip = call.session.client.as_ref().ok_or("ERR there is no connection")?.local.ip();
    let map = Map { topology, myself: call.worker.node.boot, local_ip };
    let reply = &mut call.reply;
    match (&*keyword(call.args.at(1)), call.args.len()) {
        (b"slots", 2) => map.slots(reply),
        (b"shards", 2) => map.shards(reply),
        (b"nodes", 2) => reply.text(&map.nodes()),
        (b"info", 2) => reply.text(&map.info()),
        (b"myid", 2) => reply.bulk(node_id(map.myself).as_bytes()),
        (b"keyslot", 3) => reply.integer(Slot::of_key(call.args.at(2)).number().into()),
        (known @ (b"slots" | b"shards" | b"nodes" | b"info" | b"myid" | b"keyslot"), _) => {
            return Err(Error::arity(&format!("cluster|{}", quoted(known))));
        }
        _ => return Err(Error::subcommand("CLUSTER", call.args.at(1))),
    }
    Ok(())
}

fn require_cluster_port(call: &Call) -> Result<(), Error> {
    match call.session.port {
        Port::Cluster => Ok(()),
        _ => Err("ERR This instance has cluster support disabled".into()),
    }
}

struct Map<'a> {
    topology: &'a Topology,
    myself: BootId,
    local_ip: IpAddr,
}

impl Map<'_> {
    fn slots(&self, reply: &mut Reply) {
        let ranges = self.topology.ring_in_force().ranges();
        reply.array(ranges.len());
        for (range, owner) in ranges {
            let members = usable_members(&self.topology.shards[owner.index()]);
            reply.array(2 + members.len());
            reply.integer(range.start().number().into());
            reply.integer(range.end().number().into());
            for member in members {
                reply.array(4);
                reply.bulk(self.host(member).as_bytes());
                reply.integer(member.client.port.into());
                reply.bulk(node_id(member.boot).as_bytes());
                reply.map(0);
            }
        }
    }

    fn shards(&self, reply: &mut Reply) {
        reply.array(self.topology.shards.len());
        for (shard, ranges) in self.shards_with_ranges() {
            reply.map(2);
            reply.field("slots").array(2 * ranges.len());
            ranges.as_flattened().iter().for_each(|&slot| reply.integer(slot.into()));
            let members = usable_members(shard);
            reply.field("nodes").array(members.len());
            for member in members {
                let is_primary = member.boot == shard.primary.boot;
                reply.map(7);
                reply.field("id").bulk(node_id(member.boot).as_bytes());
                reply.field("port").integer(member.client.port.into());
                reply.field("ip").bulk(self.host(member).as_bytes());
                reply.field("endpoint").bulk(self.host(member).as_bytes());
                reply.field("role").bulk(if is_primary { b"master" } else { b"replica" });
                // Clients need the field. The topology does not know the offsets.
                reply.field("replication-offset").integer(0);
                reply.field("health").bulk(b"online");
            }
        }
    }

    fn nodes(&self) -> String {
        let mut text = String::new();
        for (shard, ranges) in self.shards_with_ranges() {
            for member in shard.members() {
                let (role, follows, ranges) = if member.boot == shard.primary.boot {
                    ("master", "-".to_owned(), &ranges[..])
                } else {
                    ("slave", node_id(shard.primary.boot), &[][..])
                };
                let (id, host, port) =
                    (node_id(member.boot), self.host(member), member.client.port);
                let myself = if member.boot == self.myself { "myself," } else { "" };
                let epoch = self.topology.epoch;
                // There is no cluster bus, and the internal ports are not for clients.
                text += &format!(
                    "{id} {host}:{port}@{port} {myself}{role} {follows} 0 0 {epoch} connected"
                );
                for [first, last] in ranges {
                    text += &if first == last {
                        format!(" {first}")
                    } else {
                        format!(" {first}-{last}")
                    };
                }
                text += "\n";
            }
        }
        if self.topology.members().all(|member| member.boot != self.myself) {
            text +=
                &format!("{} :0@0 myself,master,noaddr - 0 0 0 connected\n", node_id(self.myself));
        }
        text
    }

    fn info(&self) -> String {
        let (slots, epoch) = (Slot::COUNT, self.topology.epoch);
        let (nodes, shards) = (self.topology.members().count(), self.topology.shards.len());
        format!(
            "cluster_state:ok\r\ncluster_slots_assigned:{slots}\r\ncluster_slots_ok:{slots}\r\n\
             cluster_slots_pfail:0\r\ncluster_slots_fail:0\r\ncluster_known_nodes:{nodes}\r\n\
             cluster_size:{shards}\r\ncluster_current_epoch:{epoch}\r\ncluster_my_epoch:{epoch}\r\n"
        )
    }

    /// Each shard, with the first and last slot of each of its ranges.
    fn shards_with_ranges(&self) -> impl Iterator<Item = (&Shard, Vec<[u16; 2]>)> {
        let mut ranges = vec![Vec::new(); self.topology.shards.len()];
        for (range, owner) in self.topology.ring_in_force().ranges() {
            ranges[owner.index()].push([range.start().number(), range.end().number()]);
        }
        self.topology.shards.iter().zip(ranges)
    }

    /// A node that listens on every address is found where this client found it.
    fn host(&self, member: &Member) -> String {
        match member.client.host.parse::<IpAddr>() {
            Ok(ip) if ip.is_unspecified() => self.local_ip.to_string(),
            _ => member.client.host.clone(),
        }
    }
}

fn usable_members(shard: &Shard) -> Vec<&Member> {
    let replicas = shard.replicas.iter().filter(|replica| replica.in_sync());
    std::iter::once(&shard.primary).chain(replicas.map(|replica| &replica.member)).collect()
}
