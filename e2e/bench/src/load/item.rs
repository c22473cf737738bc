//! An item follows from its number, so a reply can be checked without a table to look it up in.

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use rand_distr::Zipf;

/// A request for several items draws the others from so many.
pub const COMPANIONS: u32 = 1 << 20;
pub const ZIPF_EXPONENT: f64 = 0.99;
pub const KEY_BYTES: usize = 20;
pub const KEY_PREFIX: &str = "key:00000000";
pub const KEY_DIGITS: usize = KEY_BYTES - KEY_PREFIX.len();

#[derive(Clone, Copy, Debug)]
pub struct Item(pub u32);

impl Item {
    /// What follows [`KEY_PREFIX`] in the key: the number in hexadecimal.
    pub fn key_digits(self) -> [u8; KEY_DIGITS] {
        std::array::from_fn(|place| {
            b"0123456789abcdef"[(self.0 >> (28 - 4 * place)) as usize & 0xf]
        })
    }

    pub fn key(self) -> String {
        format!("{KEY_PREFIX}{}", self.key_digits().escape_ascii())
    }

    /// The next in a request for several. It lies nowhere near this one.
    pub fn companion(self) -> Self {
        Self(self.0.wrapping_mul(1_664_525).wrapping_add(1_013_904_223) % COMPANIONS)
    }

    pub fn write_value(self, value: &mut [u8]) {
        let mut noise = Noise::new(self.0.into());
        let (words, tail) = value.as_chunks_mut();
        for word in words {
            *word = noise.word().to_le_bytes();
        }
        for (byte, noise) in tail.iter_mut().zip(noise.word().to_le_bytes()) {
            *byte = noise;
        }
    }

    pub fn has_value(self, value: &[u8]) -> bool {
        let mut noise = Noise::new(self.0.into());
        let (words, tail) = value.as_chunks();
        words.iter().all(|word| u64::from_le_bytes(*word) == noise.word())
            && tail.iter().zip(noise.word().to_le_bytes()).all(|(&byte, noise)| byte == noise)
    }
}

/// Endless uniform draws from the first `count` items.
pub fn uniform(count: u32, seed: u64) -> impl Iterator<Item = Item> {
    let mut noise = Noise::new(seed);
    std::iter::repeat_with(move || Item((((noise.word() >> 32) * u64::from(count)) >> 32) as u32))
}

/// The same by Zipf's law. The popular items are not neighbours.
pub fn zipf(count: u32, seed: u64) -> impl Iterator<Item = Item> {
    let ranks = Zipf::new(f64::from(count), ZIPF_EXPONENT).expect("there is an item");
    let scatter = move |rank: f64| Item((rank as u64 * 2_654_435_761 % u64::from(count)) as u32);
    SmallRng::seed_from_u64(seed).sample_iter(ranks).map(scatter)
}

/// Incompressible words for one multiplication each, with the constants of wyrand.
struct Noise(u64);

impl Noise {
    fn new(seed: u64) -> Self {
        Self(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15))
    }

    fn word(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0xa076_1d64_78bd_642f);
        let product = u128::from(self.0) * u128::from(self.0 ^ 0xe703_7ed1_a0b4_28db);
        (product >> 64) as u64 ^ product as u64
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn no_word_repeats_within_or_between_values() {
        let mut seen = HashSet::new();
        for number in 0..10_000 {
            let mut value = [0; 64];
            Item(number).write_value(&mut value);
            assert!(value.as_chunks::<8>().0.iter().all(|word| seen.insert(*word)));
        }
    }

    #[test]
    fn draws_cover_the_items_evenly() {
        let mut draws = [0; 100];
        uniform(100, 1).take(100_000).for_each(|item| draws[item.0 as usize] += 1);
        assert!(draws.iter().all(|count| (850..1150).contains(count)), "{draws:?}");
    }
}
