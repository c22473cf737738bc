//! Stored topologies must open in every later release, and nodes of two releases share one.

use ringcache_control::Topology;
use serde_json::Value;

#[test]
fn format_1_is_read_whole_and_written_as_it_was() {
    let stored: Value = serde_json::from_str(include_str!("topology-format-1.json")).unwrap();
    let topology: Topology = serde_json::from_value(stored.clone()).unwrap();
    assert_eq!(topology.validate(), Ok(()));
    assert_eq!(serde_json::to_value(topology).unwrap(), stored);
}
