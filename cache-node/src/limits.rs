//! A node's main limits, each with its reason. `docs/node.md` lists those that users meet.

use std::time::Duration;

use ringcache_control::memory;
use ringcache_protocol::resp;
use ringcache_store::{Lookahead, Millis};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// Below this, the process itself would leave no room for data.
pub const MIN_MEMORY_BYTES: u64 = 32 << 20;
/// The store's addresses have 40 bits.
pub const MAX_MEMORY_BYTES: u64 = 1 << 40;

/// The memory that a node needs for each worker, with its share of the store's open segments.
pub const WORKER_BYTES: usize = 16 * MIB;
/// For stacks, TLS and the like, beside a quarter of it for each worker. The budget leaves room for it.
pub const UNCOUNTED_BYTES: usize = 2 * MIB;
/// On the port for metrics, and in their handshake on the admin port. Their buffers are not in the budget.
pub const HTTP_CONNECTIONS: usize = 128;

/// For the request line and the headers, on the port for keys.
pub const HTTP_HEAD_BYTES: usize = 16 * KIB;

/// How long a request waits for an owner or for room. Longer, and clients time out first.
pub const HOLD: Duration = Duration::from_secs(5);
/// How often a request that waits is tried again, if no new topology comes first.
pub const RETRY: Duration = Duration::from_millis(10);
/// While memory for buffers is short, a client that holds some must move a byte this often.
pub const STALL: Duration = Duration::from_secs(3);
/// For a TLS handshake and a greeting.
pub const HANDSHAKE: Duration = Duration::from_secs(5);

/// Replies are sent, and other clients get their turn, once there are this many bytes of them.
pub const REPLY_BATCH_BYTES: usize = 128 * KIB;
/// Their keys are fetched from memory together.
pub const BATCH_REQUESTS: usize = Lookahead::KEYS;

/// Enough for `HELLO 3 AUTH … SETNAME …`, and too little to hurt anyone.
pub const UNAUTHENTICATED: resp::Limits = resp::Limits {
    arguments: 10,
    argument_bytes: 4 * KIB,
    request_bytes: 8 * KIB,
    inline_bytes: 8 * KIB,
};
/// A client that has sent so many is closed, so that their replies cannot pile up.
pub const UNAUTHENTICATED_REQUESTS: u8 = 64;
/// Strangers could otherwise keep every connection that a node allows.
pub const TIME_TO_AUTHENTICATE: Duration = Duration::from_secs(10);

/// An idle connection's task, and its socket in the kernel, which a container's limit counts.
pub const CONNECTION_BYTES: usize = 6 * KIB;
/// What TLS may keep of a connection's output.
pub const TLS_UNSENT_BYTES: usize = 8 * KIB;
/// With a record of input as it came and decrypted, and the keys.
pub const TLS_CONNECTION_BYTES: usize = 48 * KIB;
/// The longest message that rustls takes in a handshake.
pub const TLS_HANDSHAKE_BYTES: usize = 64 * KIB;
/// What the kernel keeps for a client that does not read. A container's limit counts it.
pub const SOCKET_UNSENT_BYTES: u32 = 128 << 10;

/// For requests that a node has written, or has already checked.
pub const CHECKED: resp::Limits = resp::Limits {
    arguments: usize::MAX,
    argument_bytes: u32::MAX as usize,
    request_bytes: u32::MAX as usize,
    inline_bytes: 0,
};

/// A borrowed key is free again after this, so a coordinator that dies holds nobody up for longer.
pub const LOCK_LIFE: Duration = Duration::from_millis(1900);
const _: () = assert!(LOCK_LIFE.as_millis() > LOCK_GATHERING.as_millis() + SCRIPT_TIME.as_millis());
/// A coordinator that has some of its locks, and not all after this, gives them up and starts over.
pub const LOCK_GATHERING: Duration = Duration::from_millis(400);
/// A script is stopped after this. It must end while its locks last, and blocks its worker.
pub const SCRIPT_TIME: Duration = Duration::from_secs(1);
/// That a function may return to a script: Lua's stack has room for no more.
pub const LUA_STACK_VALUES: usize = 7900;
/// While a flush waits for borrowed keys to return, no more are lent for this long.
pub const LOCK_HOLDOFF_MS: Millis = 20;
/// After this a `WATCH` counts as broken. Its owner cannot know that the client has gone.
pub const WATCH_LIFE_MS: Millis = 10 * 60 * 1000;
/// After this a key's readers are told that it has changed. Its owner cannot know that they have gone.
pub const TRACKING_LIFE_MS: Millis = 60 * 60 * 1000;
/// A copy runs late, so that it still has a key when the stream brings a longer life for it.
pub const COPY_GRACE_MS: Millis = 10_000;
/// Of tables within tables, in a script's reply or its JSON. Each level takes stack.
pub const NESTING: usize = 128;
/// A channel or a pattern is kept by every node for as long as it has a subscriber.
pub const CHANNEL_BYTES: usize = 64 * KIB;

/// A client's name stays for as long as its connection.
pub const CLIENT_NAME_BYTES: usize = KIB;
/// Matching a pattern can take its length times the key's.
pub const PATTERN_BYTES: usize = KIB;
/// The keys that one `SCAN` looks at, whatever its `COUNT`, so that it stalls nobody.
pub const SCAN_KEYS: usize = 10_000;

/// Those that follow from the node's memory.
#[derive(Clone, Copy)]
pub struct Limits {
    pub memory_bytes: usize,
    /// What the store's budget gets: items, index, buffers and backlog.
    pub counted_bytes: usize,
    pub request: resp::Limits,
    pub reply_bytes: usize,
    /// One that is in use is never the oldest key, so it would otherwise push out all the others.
    pub collection_bytes: usize,
    /// For all connections' buffers together, so that clients cannot push out every key.
    pub buffer_bytes: usize,
    /// Of those, what is set aside for good, so that a connection does not evict by connecting.
    pub prepaid_buffer_bytes: usize,
    /// They may take half of the memory.
    pub connections: usize,
    pub connection_bytes: usize,
    /// Of one worker. Each keeps some 16 KiB while it waits, so they take a quarter of the buffers.
    pub forwarding_connections: usize,
    /// So many fit in what is set aside for the kernel, and evict nothing.
    pub prepaid_connections: usize,
    /// Of the stream, kept for a replica that reconnects.
    pub backlog_bytes: usize,
    /// A replica further behind than this is dropped. It holds the largest request.
    pub replica_lag_bytes: usize,
    /// What a worker sets aside for Lua once it has run a script, beside the data that one is given.
    pub script_bytes: usize,
    /// For the sources of scripts, on each node.
    pub script_cache_bytes: usize,
    /// A subscriber with more than this unread is disconnected.
    pub mailbox_bytes: usize,
}

impl Limits {
    pub fn new(memory_bytes: usize, workers: usize, has_tls: bool) -> Self {
        // A value is in memory several times while it is received, stored and replicated.
        let value_bytes = (memory_bytes / 16).min(512 * MIB);
        let request_bytes = (2 * value_bytes).min(1024 * MIB);
        let connection_bytes = CONNECTION_BYTES + if has_tls { TLS_CONNECTION_BYTES } else { 0 };
        Self {
            memory_bytes,
            counted_bytes: memory::counted_bytes(memory_bytes as u64, workers as u64) as usize,
            request: resp::Limits {
                // Each takes some 60 bytes while its request is forwarded.
                arguments: (memory_bytes / KIB).min(MIB),
                argument_bytes: value_bytes,
                request_bytes,
                inline_bytes: 64 * KIB,
            },
            reply_bytes: request_bytes,
            collection_bytes: memory_bytes / 2,
            buffer_bytes: memory_bytes / 4,
            prepaid_buffer_bytes: (memory_bytes / 64).min(2 * MIB),
            connections: (memory_bytes / 2 / connection_bytes).min(65_536),
            connection_bytes,
            forwarding_connections: memory_bytes / (256 * KIB) / workers,
            prepaid_connections: memory_bytes / 48 / connection_bytes,
            backlog_bytes: (memory_bytes / 64).min(64 * MIB),
            replica_lag_bytes: request_bytes + request_bytes / 4,
            script_bytes: (memory_bytes / 32 / workers).min(64 * MIB),
            script_cache_bytes: (memory_bytes / 128).min(16 * MIB),
            mailbox_bytes: request_bytes,
        }
    }

    /// For a transaction's commands, and again for its changes. Either travels as one request.
    pub fn transaction_bytes(&self) -> usize {
        self.request.request_bytes - KIB
    }

    pub fn value_bytes(&self) -> usize {
        self.request.argument_bytes
    }
}
