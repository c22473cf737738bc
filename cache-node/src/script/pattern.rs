//! Lua's patterns. Its own matcher can take exponential time, in C, where no limit reaches it.

use std::ops::Range;

use mlua::{Error, Result};

use super::interpreter::Run;

const MOST_CAPTURES: usize = 32;
/// Each quantifier and capture takes a level of stack.
const MOST_DEPTH: usize = 200;
/// Between two looks at the clock.
const STEPS: usize = 100_000;

#[derive(Clone)]
pub enum Capture {
    Open(usize),
    Text(Range<usize>),
    Position(usize),
}

pub struct Matcher<'a> {
    text: &'a [u8],
    run: &'a Run,
    pub captures: Vec<Capture>,
    steps: usize,
}

fn malformed(why: &str) -> Error {
    Error::runtime(format!("malformed pattern ({why})"))
}

impl<'a> Matcher<'a> {
    pub fn new(text: &'a [u8], run: &'a Run) -> Self {
        Self { text, run, captures: Vec::new(), steps: 0 }
    }

    /// The first match that begins within `starts`.
    pub fn search(&mut self, pattern: &[u8], starts: Range<usize>) -> Result<Option<Range<usize>>> {
        for start in starts {
            self.captures.clear();
            if let Some(end) = self.attempt(pattern, start, 0)? {
                return Ok(Some(start..end));
            }
        }
        Ok(None)
    }

    fn spend(&mut self, steps: usize) -> Result<()> {
        self.steps += steps;
        if self.steps > STEPS {
            self.steps = 0;
            self.run.check()?;
        }
        Ok(())
    }

    /// Where a match from `at` ends.
    fn attempt(
        &mut self,
        mut pattern: &[u8],
        mut at: usize,
        depth: usize,
    ) -> Result<Option<usize>> {
        if depth > MOST_DEPTH {
            return Err(Error::runtime("pattern too complex"));
        }
        let text = self.text;
        loop {
            let (taken, rest) = match pattern {
                [] => return Ok(Some(at)),
                [b'$'] => return Ok((at == text.len()).then_some(at)),
                [b'(', b')', rest @ ..] => {
                    return self.capture(Capture::Position(at), rest, at, depth);
                }
                [b'(', rest @ ..] => return self.capture(Capture::Open(at), rest, at, depth),
                [b')', rest @ ..] => return self.close(rest, at, depth),
                [b'%', b'b', open, close, rest @ ..] => {
                    let len = balanced(&text[at..], *open, *close);
                    let searched_in_vain = if text.get(at) == Some(open) { text.len() } else { 0 };
                    self.spend(len.unwrap_or(searched_in_vain))?;
                    (len, rest)
                }
                [b'%', b'b', ..] => return Err(Error::runtime("unbalanced pattern")),
                [b'%', b'f', rest @ ..] => {
                    let (set, rest) = split_class(rest).and_then(|split| match split.0 {
                        [b'[', ..] => Ok(split),
                        _ => Err(Error::runtime("missing '[' after '%f' in pattern")),
                    })?;
                    let is_in = |at: usize| is_in_class(set, text.get(at).copied().unwrap_or(0));
                    ((is_in(at) && !is_in(at.wrapping_sub(1))).then_some(0), rest)
                }
                [b'%', digit @ b'0'..=b'9', rest @ ..] => {
                    let nth = usize::from(digit - b'0').wrapping_sub(1);
                    let earlier = match self.captures.get(nth) {
                        Some(Capture::Text(earlier)) => earlier.clone(),
                        Some(Capture::Position(_)) => return Ok(None),
                        _ => return Err(Error::runtime("invalid capture index")),
                    };
                    self.spend(earlier.len() / 16)?;
                    (text[at..].starts_with(&text[earlier.clone()]).then_some(earlier.len()), rest)
                }
                _ => match split_class(pattern)? {
                    (class, [times @ (b'?' | b'*' | b'+' | b'-'), rest @ ..]) => {
                        return self.repeat((class, *times), rest, at, depth);
                    }
                    (class, rest) => (
                        text.get(at).is_some_and(|&byte| is_in_class(class, byte)).then_some(1),
                        rest,
                    ),
                },
            };
            self.spend(pattern.len() - rest.len())?;
            let Some(taken) = taken else { return Ok(None) };
            (pattern, at) = (rest, at + taken);
        }
    }

    /// Goes on with `rest` after as many of `class` as possible, or for `-`, as few.
    fn repeat(
        &mut self,
        (class, times): (&[u8], u8),
        rest: &[u8],
        at: usize,
        depth: usize,
    ) -> Result<Option<usize>> {
        let is_lazy = times == b'-';
        let (mut end, last) = (at, if times == b'?' { at + 1 } else { usize::MAX });
        loop {
            self.spend(class.len())?;
            if is_lazy && let found @ Some(_) = self.attempt(rest, end, depth + 1)? {
                return Ok(found);
            }
            if end == last || !self.text.get(end).is_some_and(|&byte| is_in_class(class, byte)) {
                break;
            }
            end += 1;
        }
        if is_lazy {
            return Ok(None);
        }
        for end in (at + usize::from(times == b'+')..=end).rev() {
            if let found @ Some(_) = self.attempt(rest, end, depth + 1)? {
                return Ok(found);
            }
        }
        Ok(None)
    }

    fn capture(
        &mut self,
        capture: Capture,
        rest: &[u8],
        at: usize,
        depth: usize,
    ) -> Result<Option<usize>> {
        if self.captures.len() == MOST_CAPTURES {
            return Err(Error::runtime("too many captures"));
        }
        self.captures.push(capture);
        let found = self.attempt(rest, at, depth + 1)?;
        if found.is_none() {
            self.captures.pop();
        }
        Ok(found)
    }

    fn close(&mut self, rest: &[u8], at: usize, depth: usize) -> Result<Option<usize>> {
        let open =
            self.captures.iter().enumerate().rev().find_map(|(nth, capture)| match capture {
                Capture::Open(start) => Some((nth, *start)),
                _ => None,
            });
        let (nth, start) = open.ok_or_else(|| Error::runtime("invalid pattern capture"))?;
        self.captures[nth] = Capture::Text(start..at);
        let found = self.attempt(rest, at, depth + 1)?;
        if found.is_none() {
            self.captures[nth] = Capture::Open(start);
        }
        Ok(found)
    }
}

fn balanced(text: &[u8], open: u8, close: u8) -> Option<usize> {
    let mut level = 1;
    let closes = |&byte: &u8| {
        level += if byte == close { -1 } else { isize::from(byte == open) };
        level == 0
    };
    text.strip_prefix(&[open])?.iter().position(closes).map(|at| at + 2)
}

/// What matches one byte, and the pattern after it.
fn split_class(pattern: &[u8]) -> Result<(&[u8], &[u8])> {
    let len = match pattern {
        [] | [b'%'] => return Err(malformed("ends with '%'")),
        [b'%', ..] => 2,
        [b'[', ..] => {
            // The first byte of a set never ends it.
            let mut at = 1 + usize::from(pattern.get(1) == Some(&b'^'));
            loop {
                at += if pattern.get(at) == Some(&b'%') { 2 } else { 1 };
                if *pattern.get(at).ok_or_else(|| malformed("missing ']'"))? == b']' {
                    break at + 1;
                }
            }
        }
        _ => 1,
    };
    Ok(pattern.split_at(len))
}

fn is_in_class(class: &[u8], byte: u8) -> bool {
    match *class {
        [b'.'] => true,
        [b'%', letter] => is_in_named(letter, byte),
        [b'[', b'^', ref set @ .., b']'] => !is_in_set(set, byte),
        [b'[', ref set @ .., b']'] => is_in_set(set, byte),
        _ => class == [byte],
    }
}

fn is_in_set(mut set: &[u8], byte: u8) -> bool {
    loop {
        set = match *set {
            [] => return false,
            [b'%', letter, ref rest @ ..] if !is_in_named(letter, byte) => rest,
            [b'%', _, ..] => return true,
            [low, b'-', high, ref rest @ ..] if !(low..=high).contains(&byte) => rest,
            [_, b'-', _, ..] => return true,
            [literal, ref rest @ ..] if literal != byte => rest,
            _ => return true,
        };
    }
}

fn is_in_named(letter: u8, byte: u8) -> bool {
    let is_in = match letter.to_ascii_lowercase() {
        b'a' => byte.is_ascii_alphabetic(),
        b'c' => byte.is_ascii_control(),
        b'd' => byte.is_ascii_digit(),
        b'l' => byte.is_ascii_lowercase(),
        b'p' => byte.is_ascii_punctuation(),
        b's' => byte.is_ascii_whitespace() || byte == 0x0b,
        b'u' => byte.is_ascii_uppercase(),
        b'w' => byte.is_ascii_alphanumeric(),
        b'x' => byte.is_ascii_hexdigit(),
        b'z' => byte == 0,
        _ => return letter == byte,
    };
    is_in == letter.is_ascii_lowercase()
}
