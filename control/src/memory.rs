//! What a node's memory leaves for data. The node, the planner and the operator all go by this.

const MIB: u64 = 1 << 20;

/// For items, index, buffers and backlog. The rest is for code, stacks and TLS, and for the kernel's
/// socket buffers and page tables: a container's limit counts those too.
pub fn counted_bytes(memory_bytes: u64, workers: u64) -> u64 {
    let kernel = (memory_bytes / 32).min(256 * MIB) + memory_bytes / 256;
    memory_bytes.saturating_sub(9 * MIB + workers * MIB / 2 + kernel)
}

/// The items and index that fit without eviction, beside the backlog and some dead bytes.
pub fn capacity_bytes(memory_bytes: u64) -> u64 {
    counted_bytes(memory_bytes, 1) / 100 * 85
}
