//! Prints how evenly each strategy spreads keys over four shards, and how many move to get there
//! from three. It reads the keys from standard input, one on each line.

use ringcache_control::{Partitioning, Slot};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let keys = std::io::stdin().lines().collect::<Result<Vec<_>, _>>()?;
    let range = |boundaries: &[&str]| {
        Partitioning::range(&Vec::from_iter(boundaries.iter().map(|&it| it.into())))
    };
    println!(
        "| strategy | largest shard over the mean | keys moved | ranges |\n| --- | --- | --- | --- |"
    );
    for (name, before, after) in [
        ("ConsistentHash", Partitioning::ConsistentHash, Partitioning::ConsistentHash),
        ("Modulo", Partitioning::Modulo, Partitioning::Modulo),
        ("Range", range(&["M", "S"])?, range(&["G", "M", "S"])?),
    ] {
        let three = before.first_ring(3);
        let four = after.next_ring(&three, 4);
        let slot_of = if after.is_range() { Slot::of_leading } else { Slot::of_key };
        let (mut sizes, mut moved) = ([0; 4], 0);
        for slot in keys.iter().map(|key| slot_of(key.as_bytes())) {
            sizes[four.owner(slot).index()] += 1;
            moved += u32::from(three.owner(slot) != four.owner(slot));
        }
        let share = |count: u32| f64::from(count) / keys.len() as f64;
        let largest = 4.0 * share(sizes.into_iter().max().unwrap_or(0));
        println!(
            "| {name} | {largest:.3} | {:.1}% | {} |",
            100.0 * share(moved),
            four.ranges().len()
        );
    }
    Ok(())
}
