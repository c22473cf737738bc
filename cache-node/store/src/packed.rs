//! Byte strings end to end, each after its length. Small collections and ropes' leaves are these.

/// Seven bits to a byte, the lowest first.
#[inline]
pub fn push_number(out: &mut impl Extend<u8>, mut number: usize) {
    while number >= 0x80 {
        out.extend([number as u8 | 0x80]);
        number >>= 7;
    }
    out.extend([number as u8]);
}

#[inline(always)]
pub fn take_number(input: &mut &[u8]) -> Option<usize> {
    let mut number = 0;
    for shift in (0..usize::BITS).step_by(7) {
        let &byte = input.split_off_first()?;
        number |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

/// Adds one entry, made of these parts.
#[inline]
pub fn push(out: &mut Vec<u8>, parts: &[&[u8]]) {
    let len = parts.iter().map(|part| part.len()).sum();
    out.reserve(size_of::<usize>() + len);
    push_number(out, len);
    parts.iter().for_each(|part| out.extend_from_slice(part));
}

#[inline(always)]
pub fn take<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = take_number(input)?;
    input.split_off(..len)
}

#[inline]
pub fn entries(mut packed: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    std::iter::from_fn(move || take(&mut packed))
}

/// What follows the first so many entries.
#[inline]
pub fn skip(mut packed: &[u8], count: usize) -> &[u8] {
    (0..count).map_while(|_| take(&mut packed)).for_each(drop);
    packed
}

/// Where `count` entries lie, from the one at `index` on.
#[inline]
pub fn span(packed: &[u8], index: usize, count: usize) -> std::ops::Range<usize> {
    let from = skip(packed, index);
    packed.len() - from.len()..packed.len() - skip(from, count).len()
}

/// As `Vec::splice`, which is slow for bytes.
#[inline]
pub fn replace(packed: &mut Vec<u8>, span: std::ops::Range<usize>, inserted: &[u8]) {
    let (old_len, end) = (packed.len(), span.start + inserted.len());
    let len = old_len - span.len() + inserted.len();
    if len != old_len {
        packed.resize(len.max(old_len), 0);
        packed.copy_within(span.end..old_len, end);
    }
    packed[span.start..end].copy_from_slice(inserted);
    packed.truncate(len);
}
