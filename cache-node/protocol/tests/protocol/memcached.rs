use proptest::collection::vec;
use proptest::prelude::*;
use ringcache_protocol::memcached::binary::REQUEST_MAGIC;

use crate::checks::{self, LIMITS, parse_binary, parse_text};
use crate::{jumble, seeded};

#[rustfmt::skip]
const PIECES: &[&str] = &[
    "get ", "gets ", "gat 1 ", "set k 0 0 ", "cas k 0 0 1 ", "ms k ", "mg ", "aw==", " b", "k", " ",
    " ", "0", "1", "301", "-", "\r\n", "\r\n", "\n", "GET / HTTP/1.1",
];

/// On both sides of the limit.
fn value() -> impl Strategy<Value = Vec<u8>> {
    prop_oneof![vec(any::<u8>(), 0..10), vec(any::<u8>(), 298..304)]
}

fn binary_request(extras: &[u8], key: &[u8], value: &[u8]) -> Vec<u8> {
    let start = [REQUEST_MAGIC, 1, 0, key.len() as u8, extras.len() as u8, 0, 0, 0];
    let body_len = (extras.len() + key.len() + value.len()) as u32;
    [&start[..], &body_len.to_be_bytes(), &[0; 12], extras, key, value].concat()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_text_reads_the_same_however_it_is_split(input in jumble(PIECES)) {
        checks::memcached(&input);
    }

    #[test]
    fn damaged_binary_requests_read_the_same_however_they_are_split(
        value in value(),
        damage in vec((0..60usize, any::<u8>()), 0..3),
    ) {
        let mut input = [b"", &value[..]].map(|it| binary_request(b"12345678", b"key", it)).concat();
        damage.into_iter().for_each(|(at, byte)| input[at] = byte);
        checks::memcached(&input);
    }

    #[test]
    fn a_value_is_kept_or_passed_over_and_never_read_as_a_request(value in value()) {
        let fits = value.len() <= LIMITS.argument_bytes;
        let (line, block) = (format!("set k 0 0 {}\r\n", value.len()), [&value[..], b"\r\n"].concat());
        let text = [line.as_bytes(), &block, b"mn\r\n"].concat();
        let (requests, error) = parse_text(&mut text.chunks(1));
        prop_assert_eq!((requests.len(), error), (2, None));
        prop_assert_eq!(&requests[0][5], if fits { &block[..] } else { b"" });
        prop_assert_eq!(&requests[1], &[b"mn"]);

        let binary = [binary_request(b"", b"k", &value), binary_request(b"", b"next", b"")].concat();
        let (requests, error) = parse_binary(&mut binary.chunks(1));
        prop_assert_eq!((requests.len(), error), (2, None));
        prop_assert_eq!(&requests[0][3], if fits { &value[..] } else { b"" });
        prop_assert_eq!(&requests[1][1], b"next");
    }
}
