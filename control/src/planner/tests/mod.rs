mod case;
mod rules;

use std::net::SocketAddr;

use crate::admin::{Holding, NodeStatus};
use crate::{BootId, Candidate, ClientAddress, ClusterId, Epoch, ShardId};

fn cluster() -> ClusterId {
    ClusterId("test".into())
}

fn candidate(name: &str, shard: u16, port: u16) -> Candidate {
    let address = SocketAddr::from(([127, 0, 0, 1], port));
    Candidate {
        name: name.into(),
        shard: ShardId(shard),
        admin: address,
        peer: address,
        client: ClientAddress { host: name.into(), port: 6380 },
        machine: None,
        departing: false,
    }
}

fn status(name: &str, boot: BootId, epoch: Option<Epoch>, holding: Holding) -> NodeStatus {
    NodeStatus {
        cluster: cluster(),
        name: name.into(),
        boot,
        epoch,
        holding,
        leases: Default::default(),
    }
}
