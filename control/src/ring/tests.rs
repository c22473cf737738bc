use super::*;

fn slot(number: u16) -> Slot {
    Slot::try_from(number).unwrap()
}

/// The owner of every slot, by way of `ranges`.
fn owners(ring: &Ring) -> Vec<ShardId> {
    let mut owners = Vec::new();
    for (range, owner) in ring.ranges() {
        assert_eq!(range.start().index(), owners.len(), "ranges leave a gap or overlap");
        owners.resize(range.end().index() + 1, owner);
    }
    assert_eq!(owners.len(), Slot::COUNT);
    owners
}

fn assert_balanced(ring: &Ring, shards: u16) {
    let mut held = vec![0; shards.into()];
    owners(ring).into_iter().for_each(|owner| held[owner.index()] += 1);
    let (least, most) = (held.iter().min().unwrap(), held.iter().max().unwrap());
    assert!(most - least <= 1, "{shards} shards hold {least} to {most} slots");
}

/// Resizes, and checks that slots moved only to added shards or from removed ones.
fn resize(ring: &Ring, from: u16, to: u16) -> Ring {
    let resized = ring.resized(to);
    assert_balanced(&resized, to);
    for (before, after) in owners(ring).into_iter().zip(owners(&resized)) {
        let needed = after.0 >= from || before.0 >= to;
        assert!(before == after || needed, "{from} to {to} shards moved {before} to {after}");
    }
    resized
}

fn fewest_virtual_nodes(ring: &Ring, shards: u16) -> usize {
    let of = |shard| ring.virtual_nodes().iter().filter(|node| node.1 == ShardId(shard)).count();
    (0..shards).map(of).min().unwrap()
}

#[test]
fn a_slot_belongs_to_the_first_node_at_or_after_it() {
    let ring: Ring = serde_json::from_str("[[3,0],[7,1],[11,2]]").unwrap();
    assert_eq!([3, 4, 8, 12].map(|position| ring.owner(slot(position)).0), [0, 1, 2, 0]);
    assert_eq!(ring.ranges().last(), Some(&(slot(12)..=slot(16383), ShardId(0))));
    assert_balanced(&ring.resized(3), 3);
}

#[test]
fn a_new_ring_is_balanced_with_several_nodes_for_each_shard() {
    for shards in (1..=128).chain([1000]) {
        let ring = Ring::balanced(shards);
        assert_balanced(&ring, shards);
        assert_eq!(fewest_virtual_nodes(&ring, shards), VIRTUAL_NODES_PER_SHARD);
    }
    assert_balanced(&Ring::balanced(16384), 16384);
}

#[test]
fn owner_agrees_with_ranges() {
    let ring = Ring::balanced(3).resized(7);
    assert_eq!(Slot::all().map(|slot| ring.owner(slot)).collect::<Vec<_>>(), owners(&ring));
}

#[test]
fn adding_a_shard_moves_only_its_share_and_only_to_it() {
    for shards in 1..=32 {
        let ring = resize(&Ring::balanced(shards), shards, shards + 1);
        assert!(fewest_virtual_nodes(&ring, shards + 1) > 1, "growing from {shards} shards");
    }
}

#[test]
fn removing_a_shard_moves_only_its_slots() {
    for shards in 2..=32 {
        resize(&Ring::balanced(shards), shards, shards - 1);
    }
}

#[test]
fn any_size_is_reached_in_one_step() {
    let (mut ring, mut from) = (Ring::balanced(3), 3);
    for to in [3, 5, 2, 64, 6, 3, 128, 127, 200, 201, 1, 16] {
        ring = resize(&ring, from, to);
        from = to;
    }
}

#[test]
fn one_shard_at_a_time_to_128_and_back_keeps_ranges_few() {
    let (mut ring, mut from) = (Ring::balanced(1), 1);
    for to in (2..=128).chain((1..128).rev()) {
        ring = resize(&ring, from, to);
        // Adding the nth shard takes slots from n - 1 others, and one new range serves two of them.
        let (ranges, n) = (ring.ranges().len(), usize::from(to));
        let most = if to > from { 4 * n + n * n / 4 } else { (100 * n).min(4096) };
        assert!(ranges <= most, "{ranges} ranges for {to} shards, from {from}");
        from = to;
    }
}

#[test]
fn a_ring_survives_encoding() {
    let ring = Ring::balanced(5);
    assert_eq!(serde_json::from_str::<Ring>(&serde_json::to_string(&ring).unwrap()).unwrap(), ring);
}

#[test]
fn decoding_refuses_what_is_not_a_ring() {
    for text in ["[]", "[[7,0],[3,1]]", "[[3,0],[3,1]]", "[[16384,0]]", "{}"] {
        assert!(serde_json::from_str::<Ring>(text).is_err(), "{text}");
    }
}
