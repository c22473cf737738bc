use proptest::prelude::*;
use ringcache_protocol::resp::ProtocolError::*;
use ringcache_protocol::resp::{Reply, Value, Version, write_request};

use crate::checks::{self, Parsed, parse_resp};
use crate::{jumble, seeded};

#[rustfmt::skip]
const PIECES: &[&str] = &[
    "*", "$", "\r\n", "\r\n", "\n", "0", "1", "2", "-", "a", " ", "\"", "'", "\\", ":",
    "$1\r\na\r\n", "*1\r\n",
];

/// Feeds the parser `step` bytes at a time.
fn parse(input: &[u8], step: usize) -> Parsed {
    parse_resp(&mut input.chunks(step))
}

#[test]
fn inline_requests_are_split_as_a_person_means_them() {
    let cases: [(&str, &[&str]); 7] = [
        ("PING\r\n", &["PING"]),
        ("  set\ta   b \n", &["set", "a", "b"]),
        ("\r\nPING\n", &["PING"]),
        ("set \"a b\" ''\r\n", &["set", "a b", ""]),
        ("\"\\x41\\n\\\"\\xZ\"\n", &["A\n\"xZ"]),
        ("'it\\'s \\n'\n", &["it's \\n"]),
        ("a\"b c\"\n", &["ab c"]),
    ];
    for (line, words) in cases {
        let words = words.iter().map(|word| word.as_bytes().to_vec()).collect();
        assert_eq!(parse(line.as_bytes(), 1), (vec![words], None), "{line:?}");
    }
}

#[test]
fn bad_input_is_refused_without_waiting_for_the_rest() {
    let two_large = format!("*2\r\n$300\r\n{:300}\r\n$300\r\n", "");
    let cases = [
        ("*x", ArgumentCount),
        ("*1\n", ArgumentCount),
        ("*9\r\n", TooManyArguments(8)),
        ("*1\r\n:", ExpectedArgument(b':')),
        ("*1\r\n$-1\r\n", ArgumentLength),
        ("*1\r\n$01\r\n", ArgumentLength),
        ("*1\r\n$111111111111111111111111111111111", ArgumentLength),
        ("*1\r\n$301\r\n", ArgumentTooLarge(300)),
        ("*1\r\n$1\r\nabc", MissingTerminator),
        (&two_large, RequestTooLarge(600)),
        ("get \"a\n", UnbalancedQuotes),
        ("get 'a'b\n", UnbalancedQuotes),
        (&"a".repeat(41), InlineTooLarge),
    ];
    for (input, error) in cases {
        assert_eq!(parse(input.as_bytes(), 1), (vec![], Some(error)), "{input:?}");
    }
}

#[test]
fn a_line_break_in_an_error_cannot_forge_a_reply() {
    let mut out = Vec::new();
    Reply { out: &mut out, version: Version::Resp2 }.error("ERR a\r\n+OK");
    assert_eq!(out, b"-ERR a  +OK\r\n");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn requests_come_back_whole_however_they_are_split(
        requests in prop::collection::vec(prop::collection::vec(prop::collection::vec(any::<u8>(), 0..120), 1..5), 0..4),
        step in 1..200usize,
    ) {
        let mut input = Vec::new();
        for request in &requests {
            write_request(&mut input, request.iter().map(Vec::as_slice));
        }
        prop_assert_eq!(parse(&input, 1), (requests.clone(), None));
        prop_assert_eq!(parse(&input, step), (requests, None));
    }

    #[test]
    fn any_input_reads_the_same_however_it_is_split(input in jumble(PIECES)) {
        checks::resp(&input);
    }

    #[test]
    fn replies_read_back(bytes in prop::collection::vec(any::<u8>(), 0..200), number: i64) {
        for version in [Version::Resp2, Version::Resp3] {
            let mut out = Vec::new();
            let mut reply = Reply { out: &mut out, version };
            reply.map(1);
            reply.bulk(&bytes);
            reply.integer(number);
            reply.null();
            let mut rest = &out[..];
            let values: Vec<_> = std::iter::from_fn(|| Value::read(&mut rest)).collect();
            prop_assert_eq!(values, [if version == Version::Resp2 { Value::Array(2) } else { Value::Map(1) }, Value::Bulk(&bytes), Value::Integer(number), Value::Null]);
        }
    }
}
