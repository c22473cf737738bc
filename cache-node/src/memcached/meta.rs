//! The meta commands. With `N`, `R` or a stale item, one reader is told `W`, to refill the key,
//! and the others `Z`, that someone does.

use base64::prelude::{BASE64_STANDARD, Engine};
use ringcache_protocol::memcached::text::parse_number;
use ringcache_store::{Kind, Label, Millis};

use super::operations::{self, Count, Failure, Head, Mode, Token, Write};
use super::text::{self, NOT_A_NUMBER, check_line, push_number};
use crate::commands::{Call, Error};

const BAD_TOKEN: &str = "CLIENT_ERROR bad token in command line format";
const MOST_WORDS: usize = 22;
const OPAQUE_BYTES: usize = 32;

/// A request's flags: each a letter, and some with a value after it.
struct Flags<'a> {
    words: arrayvec::ArrayVec<(u8, &'a [u8]), MOST_WORDS>,
    key: &'a [u8],
    now: Millis,
}

impl<'a> Flags<'a> {
    fn parse(call: &Call<'a>, words: impl Iterator<Item = &'a [u8]>) -> Result<Self, Error> {
        if call.key().bytes().is_empty() {
            return Err("CLIENT_ERROR error decoding key".into());
        }
        check_line(call, usize::MAX)?;
        let mut flags =
            Self { words: Default::default(), key: call.key().bytes(), now: call.store.now() };
        for (&letter, value) in words.flat_map(<[u8]>::split_first) {
            if !b"bcfhklqstuvxCDEFIJLMNOPRT".contains(&letter) {
                return Err("CLIENT_ERROR invalid flag".into());
            } else if flags.has(letter) {
                return Err("CLIENT_ERROR duplicate flag".into());
            } else if letter == b'O' && value.len() >= OPAQUE_BYTES {
                return Err("CLIENT_ERROR opaque token too long".into());
            }
            flags
                .words
                .try_push((letter, value))
                .map_err(|_| "CLIENT_ERROR options flags are too long")?;
        }
        Ok(flags)
    }

    fn get(&self, wanted: u8) -> Option<&'a [u8]> {
        self.words.iter().find(|(letter, _)| *letter == wanted).map(|(_, value)| *value)
    }

    fn has(&self, letter: u8) -> bool {
        self.get(letter).is_some()
    }

    fn number<T: std::str::FromStr>(&self, letter: u8) -> Result<Option<T>, Error> {
        self.get(letter).map(|value| parse_number(value).ok_or(BAD_TOKEN.into())).transpose()
    }

    fn expiry(&self, letter: u8) -> Result<Option<Option<Millis>>, Error> {
        Ok(self.number(letter)?.map(|seconds| operations::expiry(seconds, self.now)))
    }

    fn token(&self) -> Result<Token, Error> {
        Ok(self
            .number(b'E')?
            .map_or(if self.has(b'c') { Token::New } else { Token::Unneeded }, Token::Given))
    }

    /// Writes what the flags ask for, in their order. `shown` are those that the command has.
    fn write(&self, out: &mut Vec<u8>, head: Option<Head>, shown: &[u8]) {
        for &(letter, value) in &self.words {
            let before = [b' ', letter];
            match (letter, head.filter(|_| shown.contains(&letter))) {
                (b'O', _) => out.extend([&before, value].concat()),
                (b'k', _) if self.has(b'b') => {
                    out.extend(format!(" k{} b", BASE64_STANDARD.encode(self.key)).bytes())
                }
                (b'k', _) => out.extend([&before, self.key].concat()),
                (b'c', Some(head)) => push_number(out, &before, head.label.token),
                (b'f', Some(head)) => push_number(out, &before, head.label.flags),
                (b's', Some(head)) => push_number(out, &before, head.len),
                (b't', Some(head)) => push_number(out, &before, seconds_left(head, self.now)),
                // No item records whether or when it was read.
                (b'h' | b'l', Some(_)) => push_number(out, &before, 0),
                _ => {}
            }
        }
    }

    fn answer(
        &self,
        call: &mut Call,
        outcome: Result<Option<Head>, Failure>,
        shown: &[u8],
    ) -> Result<(), Error> {
        let out = &mut *call.reply.out;
        out.extend_from_slice(match outcome {
            Ok(_) if self.has(b'q') => return Ok(()),
            Ok(_) => b"HD",
            Err(Failure::NotStored) => b"NS",
            Err(Failure::Exists) => b"EX",
            Err(Failure::NotFound) => b"NF",
            Err(Failure::NotANumber) => return Err(NOT_A_NUMBER.into()),
        });
        let nothing = Head { len: 0, expiry: None, label: Label::NONE };
        self.write(out, outcome.unwrap_or((shown == b"cs").then_some(nothing)), shown);
        out.extend_from_slice(b"\r\n");
        Ok(())
    }
}

fn seconds_left(head: Head, now: Millis) -> i64 {
    head.expiry.map_or(-1, |expiry| expiry.saturating_sub(now).div_ceil(1000) as i64)
}

pub fn get(call: &mut Call) -> Result<(), Error> {
    let flags = Flags::parse(call, call.args.from(2))?;
    let (created, touched, recache) =
        (flags.expiry(b'N')?, flags.expiry(b'T')?, flags.expiry(b'R')?);
    // A flag sees the new time only if it comes after `T`.
    let position = |wanted| flags.words.iter().position(|&(letter, _)| letter == wanted);
    let expiry_at = |flag, head: Head| {
        touched.filter(|_| position(b'T') < position(flag)).unwrap_or(head.expiry)
    };
    let (old, mut new, is_due) =
        match (operations::open(call, !flags.has(b'u'), flags.has(b'c'))?, created) {
            (Some((old, new)), _) => {
                let ends_soon = expiry_at(b'R', old)
                    .zip(recache.flatten())
                    .is_some_and(|(expiry, soon)| expiry < soon);
                (old, new, ends_soon || old.label.is_stale)
            }
            (None, Some(expiry)) if operations::head(call).is_none() => {
                let label = Label { token: flags.token()?.make(call), ..Label::NONE };
                let head = operations::put(call, &[], expiry, label)?;
                (head, head, true)
            }
            (None, _) => {
                if !flags.has(b'q') {
                    call.reply.out.extend_from_slice(b"EN");
                    flags.write(call.reply.out, None, b"");
                    call.reply.out.extend_from_slice(b"\r\n");
                }
                return Ok(());
            }
        };
    let shown = Head { expiry: expiry_at(b't', new), ..new };
    new.expiry = touched.unwrap_or(new.expiry);
    new.label.is_claimed |= is_due;
    operations::with_value(call, |out, value| {
        if flags.has(b'v') {
            push_number(out, b"VA ", value.len())
        } else {
            out.extend_from_slice(b"HD")
        }
        flags.write(out, Some(shown), b"cfhlst");
        let marks = [
            (old.label.is_claimed, b" Z"),
            (old.label.is_stale, b" X"),
            (is_due && !old.label.is_claimed, b" W"),
        ];
        marks.iter().filter(|(holds, _)| *holds).for_each(|(_, mark)| out.extend_from_slice(*mark));
        out.extend_from_slice(b"\r\n");
        if flags.has(b'v') {
            out.extend_from_slice(value);
            out.extend_from_slice(b"\r\n");
        }
    });
    operations::update(call, old, new)
}

pub fn set(call: &mut Call) -> Result<(), Error> {
    let flags = Flags::parse(call, call.args.from(3).take(call.args.len().saturating_sub(4)))?;
    let mode = match flags.get(b'M').unwrap_or(b"S") {
        b"S" | b"s" => Mode::Set,
        b"E" | b"e" => Mode::Add,
        b"R" | b"r" => Mode::Replace,
        b"A" | b"a" => Mode::Append,
        b"P" | b"p" => Mode::Prepend,
        _ => return Err("CLIENT_ERROR invalid mode for ms M token".into()),
    };
    let created = flags.expiry(b'N')?.filter(|_| matches!(mode, Mode::Append | Mode::Prepend));
    let write = Write {
        mode,
        flags: flags.number(b'F')?.unwrap_or(0),
        expiry: created.or(flags.expiry(b'T')?).flatten(),
        compare: flags.number(b'C')?,
        token: flags.token()?,
        accepts_late: flags.has(b'I'),
        creates: created.is_some(),
        value: text::value(call, 2, mode)?,
    };
    let outcome = operations::store(call, write)?;
    flags.answer(call, outcome.map(Some), b"cs")
}

pub fn delete(call: &mut Call) -> Result<(), Error> {
    let flags = Flags::parse(call, call.args.from(2))?;
    let (compare, expiry) = (flags.number(b'C')?, flags.expiry(b'T')?);
    // A collection cannot be stale or empty, so it is deleted.
    let kept = operations::head(call)
        .filter(|it| it.label.kind == Kind::String)
        .filter(|it| it.matches(compare) && (flags.has(b'I') || flags.has(b'x')));
    let Some(mut old) = kept else {
        let outcome = operations::delete(call, compare);
        return flags.answer(call, outcome.map(|()| None), b"");
    };
    if flags.has(b'x') {
        old = operations::put(call, &[], old.expiry, Label::NONE)?;
    }
    let label = Label {
        token: flags.token()?.make(call),
        is_stale: flags.has(b'I'),
        ..old.label.after_change()
    };
    operations::update(call, old, Head { label, expiry: expiry.unwrap_or(old.expiry), ..old })?;
    flags.answer(call, Ok(None), b"")
}

pub fn count(call: &mut Call) -> Result<(), Error> {
    let flags = Flags::parse(call, call.args.from(2))?;
    let is_down = match flags.get(b'M').unwrap_or(b"I") {
        b"I" | b"i" | b"+" => false,
        b"D" | b"d" | b"-" => true,
        _ => return Err("CLIENT_ERROR invalid mode for ma M token".into()),
    };
    let (first, touched) = (flags.number(b'J')?.unwrap_or(0), flags.expiry(b'T')?);
    let count = Count {
        is_down,
        amount: flags.number(b'D')?.unwrap_or(1),
        compare: flags.number(b'C')?.filter(|&token| token != 0),
        token: flags.token()?,
        initial: flags.expiry(b'N')?.map(|expiry| (first, expiry)),
    };
    let (number, old) = match operations::count(call, count)? {
        Ok(counted) => counted,
        Err(failure) => return flags.answer(call, Err(failure), b""),
    };
    let new = Head { expiry: touched.unwrap_or(old.expiry), ..old };
    operations::update(call, old, new)?;
    if !flags.has(b'v') || flags.has(b'q') {
        return flags.answer(call, Ok(Some(new)), b"ct");
    }
    let out = &mut *call.reply.out;
    push_number(out, b"VA ", new.len);
    flags.write(out, Some(new), b"ct");
    push_number(out, b"\r\n", number);
    out.extend_from_slice(b"\r\n");
    Ok(())
}

pub fn describe(call: &mut Call) -> Result<(), Error> {
    let flags = Flags::parse(call, call.args.from(2))?;
    let Some(head) = operations::head(call).filter(|it| it.label.kind == Kind::String) else {
        call.reply.out.extend(b"EN\r\n");
        return Ok(());
    };
    let key =
        if flags.has(b'b') { BASE64_STANDARD.encode(flags.key).into() } else { flags.key.to_vec() };
    let facts = format!(
        " exp={} cas={} size={}\r\n",
        seconds_left(head, flags.now),
        head.label.token,
        head.len
    );
    call.reply.out.extend([b"ME ", &key[..], facts.as_bytes()].concat());
    Ok(())
}

pub fn nothing(call: &mut Call) -> Result<(), Error> {
    call.reply.out.extend_from_slice(b"MN\r\n");
    Ok(())
}
