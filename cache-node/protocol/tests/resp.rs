use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use ringcache_protocol::resp::ProtocolError::*;
use ringcache_protocol::resp::{
    Limits, Parser, Progress, ProtocolError, Reply, Value, Version, write_request,
};

const LIMITS: Limits =
    Limits { arguments: 8, argument_bytes: 300, request_bytes: 1500, inline_bytes: 40 };

type Requests = Vec<Vec<Vec<u8>>>;

/// Feeds the parser `step` bytes at a time.
fn parse(input: &[u8], step: usize) -> (Requests, Option<ProtocolError>) {
    let (mut parser, mut buffer, mut requests) = (Parser::default(), Vec::new(), Requests::new());
    for piece in input.chunks(step) {
        buffer.extend(piece);
        loop {
            let mut spans = Vec::new();
            match parser.parse(&mut buffer, &LIMITS, &mut spans) {
                Ok(Progress::Complete(len) | Progress::Part(len)) => {
                    requests.push(spans.iter().map(|span| span.of(&buffer).to_vec()).collect());
                    buffer.drain(..len);
                }
                Ok(Progress::Incomplete) => {
                    assert!(spans.is_empty());
                    break;
                }
                Err(error) => return (requests, Some(error)),
            }
        }
    }
    (requests, None)
}

#[test]
fn inline_requests_are_split_as_a_person_means_them() {
    let cases: [(&str, &[&str]); 7] = [
        ("PING\r\n", &["PING"]),
        ("  set\ta   b \n", &["set", "a", "b"]),
        ("\r\n", &[]),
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
    let six_large = format!("*6\r\n{}$300\r\n", format!("$300\r\n{:300}\r\n", "").repeat(4));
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
        (&six_large, RequestTooLarge(1500)),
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

fn almost_resp() -> impl Strategy<Value = Vec<u8>> {
    let pieces = [
        "*",
        "$",
        "\r\n",
        "\r\n",
        "\n",
        "0",
        "1",
        "2",
        "-",
        "a",
        " ",
        "\"",
        "\\",
        "$1\r\na\r\n",
        "*1\r\n",
    ];
    prop::collection::vec(prop::sample::select(pieces.to_vec()), 0..30)
        .prop_map(|all| all.concat().into())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn requests_come_back_whole_however_they_are_split(
        requests in prop::collection::vec(prop::collection::vec(prop::collection::vec(any::<u8>(), 0..120), 0..5), 0..4),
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
    fn any_input_reads_the_same_whole_or_byte_by_byte(input in almost_resp()) {
        prop_assert_eq!(parse(&input, 1), parse(&input, usize::MAX));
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
