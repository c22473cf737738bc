//! Prints the store's hit ratio beside an exact LRU's, for each trace that is named.
//!
//! A trace is xz-compressed, and holds one big-endian 32-bit key per request.

mod replay;

use std::io::BufReader;
use std::path::PathBuf;

use anyhow::{Context, ensure};

const LIMITS_MIB: [usize; 6] = [4, 8, 16, 32, 64, 128];
const ALLOWED_POINTS_BELOW: f64 = 2.0;

fn main() -> anyhow::Result<()> {
    let paths: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    ensure!(!paths.is_empty(), "usage: hit_ratio TRACE.xz...");
    println!("| trace | items | store | exact LRU | difference |\n| --- | --- | --- | --- | --- |");
    let mut worst = f64::MAX;
    for path in paths {
        let requests = read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        for limit in LIMITS_MIB {
            let result = replay::compare(&requests, limit << 20);
            let difference = result.store_percent - result.lru_percent;
            worst = worst.min(difference);
            println!(
                "| {} | {} | {:.1}% | {:.1}% | {difference:+.1} |",
                path.file_name().unwrap_or_default().display(),
                result.items,
                result.store_percent,
                result.lru_percent,
            );
        }
    }
    ensure!(worst >= -ALLOWED_POINTS_BELOW, "the store is {:.1} points below LRU", -worst);
    Ok(())
}

fn read(path: &PathBuf) -> anyhow::Result<Vec<u32>> {
    let mut bytes = Vec::new();
    lzma_rs::xz_decompress(&mut BufReader::new(std::fs::File::open(path)?), &mut bytes)?;
    let (keys, rest) = bytes.as_chunks();
    ensure!(rest.is_empty() && !keys.is_empty(), "it is not a list of 32-bit keys");
    Ok(keys.iter().map(|&key| u32::from_be_bytes(key)).collect())
}
