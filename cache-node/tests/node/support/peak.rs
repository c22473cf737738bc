//! A node's peak resident size, from `/proc`.

use super::{KIB, MIB, Node};

#[track_caller]
pub fn assert_peak_within(node: &Node, limit: usize) {
    let peak = status_bytes(node, "VmHWM:");
    assert!(peak <= limit, "the resident size reached {} KiB", peak / KIB);
}

/// For a test that runs much of the code, which unoptimised is three times the size of a release's.
#[track_caller]
pub fn assert_peak_of_a_release_within(node: &Node, limit: usize) {
    const RELEASE_CODE_BYTES: usize = 8 * MIB;
    assert_peak_within(
        node,
        limit + status_bytes(node, "RssFile:").saturating_sub(RELEASE_CODE_BYTES),
    );
}

fn status_bytes(node: &Node, field: &str) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", node.pid)).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.trim_end_matches("kB").trim().parse::<usize>().unwrap() * KIB
}
