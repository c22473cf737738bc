//! Choosing which slots move when the number of shards changes.
//!
//! Balance fixes how many slots each shard gives or takes. What is left to choose is where, and
//! the choices here all aim at few ranges, because cluster clients download the list.

use std::cmp::Reverse;

use super::{Span, VIRTUAL_NODES_PER_SHARD, fair_shares, shares_of};
use crate::{ShardId, Slot};

/// What a span keeps, and the free slots between it and the next.
struct Remnant {
    kept: Span,
    free_after: usize,
}

pub(super) fn rebalance(spans: &[Span], among: &[ShardId]) -> Vec<Span> {
    let held = shares_of(spans, among.iter().max().map_or(0, |last| last.index() + 1));
    let due = fair_shares(&held, among);
    let surplus = held.iter().zip(&due).map(|(held, due)| held.saturating_sub(*due)).collect();
    let deficit = held.iter().zip(&due).map(|(held, due)| due.saturating_sub(*held)).collect();

    let longest_new = (Slot::COUNT / among.len()).div_ceil(VIRTUAL_NODES_PER_SHARD);
    fill(release(spans, surplus), deficit, longest_new)
}

/// Frees each shard's surplus. The first remnant is empty, and holds what is free from slot 0.
fn release(spans: &[Span], mut surplus: Vec<usize>) -> Vec<Remnant> {
    // A gap has two sides, so this spreads what is freed over several gaps.
    let longest_cut = surplus.iter().sum::<usize>().div_ceil(2 * VIRTUAL_NODES_PER_SHARD);

    // Giving a whole span away adds no range.
    let mut longest_first: Vec<usize> = (0..spans.len()).collect();
    longest_first.sort_by_key(|&index| Reverse(spans[index].len));
    let mut given_whole = vec![false; spans.len()];
    let mut owned = vec![0; surplus.len()];
    spans.iter().for_each(|span| owned[span.owner.index()] += span.len);
    for index in longest_first {
        let Span { len, owner } = spans[index];
        let (surplus, owned) = (&mut surplus[owner.index()], &mut owned[owner.index()]);
        let leaving = surplus == owned;
        if len <= *surplus && (len <= longest_cut || leaving) {
            *surplus -= len;
            *owned -= len;
            given_whole[index] = true;
        }
    }
    let start = Span { len: 0, owner: spans[0].owner };
    let mut remnants = vec![Remnant { kept: start, free_after: 0 }];
    for (&span, given) in spans.iter().zip(given_whole) {
        match remnants.last_mut() {
            Some(last) if given => last.free_after += span.len,
            _ => remnants.push(Remnant { kept: span, free_after: 0 }),
        }
    }

    // Short spans are cut first: they shrink until a later resize can give them away whole.
    let mut boundaries: Vec<usize> = (0..remnants.len()).collect();
    boundaries.sort_by_key(|&index| {
        sides(&remnants, index).map(|side| remnants[side].kept.len).sum::<usize>()
    });
    while surplus.iter().any(|&slots| slots > 0) {
        let mut uncut = boundaries.clone();
        // Widening a gap adds no range, and a new gap is best where both sides have slots to give.
        for donors_for_new_gap in [usize::MAX, 2, 1] {
            uncut.retain(|&index| {
                let cut_of = |span: Span, surplus: &[usize]| {
                    span.len.min(surplus[span.owner.index()]).min(longest_cut)
                };
                let donors = sides(&remnants, index)
                    .filter(|&side| cut_of(remnants[side].kept, &surplus) > 0);
                if remnants[index].free_after == 0 && donors.count() < donors_for_new_gap {
                    return true;
                }
                for side in sides(&remnants, index) {
                    let cut = cut_of(remnants[side].kept, &surplus);
                    surplus[remnants[side].kept.owner.index()] -= cut;
                    remnants[side].kept.len -= cut;
                    remnants[index].free_after += cut;
                }
                false
            });
        }
    }
    remnants
}

/// The remnants on either side of the gap after `index`.
fn sides(remnants: &[Remnant], index: usize) -> impl Iterator<Item = usize> + use<> {
    index..remnants.len().min(index + 2)
}

/// Gives the free slots to the shards that are short, in spans of at most `longest_new`.
fn fill(mut remnants: Vec<Remnant>, mut deficit: Vec<usize>, longest_new: usize) -> Vec<Span> {
    // A neighbour that grows into a gap adds no range.
    for index in 0..remnants.len() {
        for side in sides(&remnants, index) {
            let deficit = &mut deficit[remnants[side].kept.owner.index()];
            let taken = remnants[index].free_after.min(*deficit);
            *deficit -= taken;
            remnants[side].kept.len += taken;
            remnants[index].free_after -= taken;
        }
    }

    let mut widest_first: Vec<usize> = (0..remnants.len()).collect();
    widest_first.sort_by_key(|&index| Reverse(remnants[index].free_after));
    let mut fillings = vec![Vec::new(); remnants.len()];
    for index in widest_first {
        let mut free = remnants[index].free_after;
        while free > 0 {
            let neediest = (0..deficit.len())
                .min_by_key(|&shard| Reverse(deficit[shard]))
                .expect("a ring has a shard");
            let len = free.min(deficit[neediest]).min(longest_new);
            deficit[neediest] -= len;
            free -= len;
            fillings[index].push(Span { len, owner: ShardId(neediest as u16) });
        }
    }
    remnants
        .into_iter()
        .zip(fillings)
        .flat_map(|(remnant, filling)| std::iter::once(remnant.kept).chain(filling))
        .collect()
}
