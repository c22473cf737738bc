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
    let client = ClientAddress { host: name.into(), port: 6380 };
    Candidate::new(name.into(), (ShardId(shard), 0), [address; 2], client)
}

fn status(name: &str, boot: BootId, epoch: Option<Epoch>, holding: Holding) -> NodeStatus {
    NodeStatus {
        cluster: cluster(),
        name: name.into(),
        boot,
        epoch,
        holding,
        leases: Default::default(),
        change: Default::default(),
        identity: 0,
    }
}
