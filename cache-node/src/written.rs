//! The shards that a connection has written to, which its `WAIT` covers.

use ringcache_control::{Epoch, ShardId};

#[derive(Default)]
pub struct Written {
    pub shards: Vec<ShardWrites>,
    /// The fewest replicas that confirmed writes whose primary has since been replaced.
    pub superseded: Option<u16>,
}

pub struct ShardWrites {
    pub shard: ShardId,
    /// Names the primary that took them. No other can say what became of them.
    pub since: Epoch,
    /// The replicas that are known to have them all.
    pub confirmed: u16,
}

impl Written {
    /// Another write there would change nothing here.
    #[inline]
    pub fn is_unconfirmed(&self, shard: ShardId, since: Epoch) -> bool {
        self.shards.iter().any(|it| it.shard == shard && it.since == since && it.confirmed == 0)
    }

    pub fn note(&mut self, shard: ShardId, since: Epoch) {
        self.supersede(|it| it.shard == shard && it.since != since);
        match self.shards.iter_mut().find(|it| it.shard == shard) {
            Some(writes) => writes.confirmed = 0,
            None => self.shards.push(ShardWrites { shard, since, confirmed: 0 }),
        }
    }

    pub fn supersede(&mut self, is_replaced: impl Fn(&ShardWrites) -> bool) {
        let replaced = self.shards.extract_if(.., |writes| is_replaced(writes));
        self.superseded = replaced.map(|writes| writes.confirmed).chain(self.superseded).min();
    }

    /// The replicas that have the writes, in the shard where they are fewest.
    pub fn confirmed(&self) -> Option<u16> {
        self.shards.iter().map(|writes| writes.confirmed).chain(self.superseded).min()
    }
}
