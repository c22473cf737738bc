//! A request or a reply of a fixed length, with places for what differs from item to item.

use std::ops::Range;

use super::item::{Item, KEY_DIGITS};

/// Each of these stands for several bytes. Any other character is one byte, of that number.
pub const DIGITS: char = '\u{e000}';
pub const DECIMAL: char = '\u{e001}';
pub const VALUE: char = '\u{e002}';
/// Any one byte.
pub const ANY: char = '\u{e003}';
/// No byte. What follows is about the item's companion.
pub const NEXT: char = '\u{e004}';

#[derive(Default)]
pub struct Pattern {
    bytes: Vec<u8>,
    places: Vec<(char, Range<usize>)>,
}

impl Pattern {
    pub fn new(text: &str, value_bytes: usize) -> Self {
        let mut pattern = Self::default();
        for symbol in text.chars() {
            let start = pattern.bytes.len();
            let len = match symbol {
                DIGITS | DECIMAL => KEY_DIGITS,
                VALUE => value_bytes,
                ANY => 1,
                NEXT => 0,
                _ => {
                    pattern.bytes.push(symbol as u8);
                    continue;
                }
            };
            pattern.bytes.resize(start + len, b'0');
            pattern.places.push((symbol, start..start + len));
        }
        pattern
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Turns a copy of the pattern into that for `item`.
    pub fn patch(&self, copy: &mut [u8], mut item: Item) {
        for (symbol, range) in &self.places {
            let place = &mut copy[range.clone()];
            match *symbol {
                DIGITS => place.copy_from_slice(&item.key_digits()),
                DECIMAL => place.copy_from_slice(&decimal(item)),
                NEXT => item = item.companion(),
                _ => item.write_value(place),
            }
        }
    }

    /// `given` must have the pattern's length.
    pub fn matches(&self, given: &[u8], mut item: Item) -> bool {
        let mut checked = 0;
        let mut is_same_up_to = |range: &Range<usize>| {
            let start = std::mem::replace(&mut checked, range.end);
            given[start..range.start] == self.bytes[start..range.start]
        };
        let places_match = self.places.iter().all(|(symbol, range)| {
            let place = &given[range.clone()];
            if *symbol == NEXT {
                item = item.companion();
            }
            is_same_up_to(range)
                && match *symbol {
                    DIGITS => place == item.key_digits(),
                    DECIMAL => place == decimal(item),
                    VALUE => item.has_value(place),
                    _ => true,
                }
        });
        places_match && is_same_up_to(&(given.len()..given.len()))
    }
}

fn decimal(item: Item) -> [u8; KEY_DIGITS] {
    std::array::from_fn(|place| {
        b'0' + (item.0 / 10u32.pow((KEY_DIGITS - 1 - place) as u32) % 10) as u8
    })
}

/// A RESP request. Its words are split at spaces, and `·` is a space within one.
pub fn resp(line: &str, value_bytes: usize) -> String {
    let bulk = |word: &str| {
        format!("${}\r\n{word}\r\n", Pattern::new(word, value_bytes).bytes.len()).replace('·', " ")
    };
    line.split(' ')
        .map(bulk)
        .fold(format!("*{}\r\n", line.split(' ').count()), |all, word| all + &word)
}
