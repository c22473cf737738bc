//! `LCS`: the longest common subsequence of two strings.

use ringcache_store::Kind;

use super::{Call, Error, integer, keyword};

/// The table has a cell for each pair of bytes, and filling it holds up the worker.
const MAX_CELLS: usize = 1 << 24;

pub fn lcs(call: &mut Call) -> Result<(), Error> {
    let mut lengths = [0; 2];
    for (len, &key) in lengths.iter_mut().zip(call.keys) {
        let item = call.peek(key, Kind::String);
        *len = item
            .map_err(|_| "ERR The specified keys must contain string values")?
            .map_or(0, |it| it.value.len());
    }
    let [mut wants_ranges, mut wants_len, mut wants_match_len] = [false; 3];
    let (mut least, mut options) = (0, call.args.from(3));
    while let Some(option) = options.next() {
        match &*keyword(option) {
            b"idx" => wants_ranges = true,
            b"len" => wants_len = true,
            b"withmatchlen" => wants_match_len = true,
            b"minmatchlen" => least = integer(options.next().ok_or(Error::SYNTAX)?)?,
            _ => return Err(Error::SYNTAX),
        }
    }
    if wants_ranges && wants_len {
        return Err("ERR If you want both the length and indexes, please just use IDX.".into());
    }
    let cells = (lengths[0] + 1) * (lengths[1] + 1);
    if cells > MAX_CELLS {
        return Err(format!("ERR the product of the two lengths may be {MAX_CELLS}").into());
    }
    call.need_room(cells * size_of::<u32>())?;
    let [a, b] =
        [0, 1].map(|nth| call.store.get(call.keys[nth]).map_or(Vec::new(), |it| it.value.into()));
    let common = common_positions(&a, &b);
    let reply = &mut call.reply;
    if wants_len {
        reply.integer(common.len() as i64);
    } else if !wants_ranges {
        reply.bulk(&Vec::from_iter(common.iter().rev().map(|&[at, _]| a[at])));
    } else {
        let runs = common.chunk_by(|later, earlier| *later == earlier.map(|at| at + 1));
        let runs: Vec<_> = runs.filter(|run| run.len() as i64 >= least).collect();
        reply.map(2);
        reply.field("matches").array(runs.len());
        for run in runs {
            reply.array(2 + usize::from(wants_match_len));
            for last in run[0] {
                reply.array(2);
                reply.integer((last + 1 - run.len()) as i64);
                reply.integer(last as i64);
            }
            if wants_match_len {
                reply.integer(run.len() as i64);
            }
        }
        reply.field("len").integer(common.len() as i64);
    }
    Ok(())
}

/// The last first.
fn common_positions(a: &[u8], b: &[u8]) -> Vec<[usize; 2]> {
    let cell = |i: usize, j: usize| i * (b.len() + 1) + j;
    let mut longest = vec![0u32; cell(a.len(), b.len()) + 1];
    for (i, j) in (0..a.len()).flat_map(|i| (0..b.len()).map(move |j| (i, j))) {
        longest[cell(i + 1, j + 1)] = match a[i] == b[j] {
            true => longest[cell(i, j)] + 1,
            false => longest[cell(i, j + 1)].max(longest[cell(i + 1, j)]),
        };
    }
    let (mut i, mut j, mut common) = (a.len(), b.len(), Vec::new());
    while i > 0 && j > 0 {
        if a[i - 1] == b[j - 1] {
            (i, j) = (i - 1, j - 1);
            common.push([i, j]);
        } else if longest[cell(i - 1, j)] > longest[cell(i, j - 1)] {
            i -= 1;
        } else {
            j -= 1;
        }
    }
    common
}
