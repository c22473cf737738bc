//! What holds of the parsers for any input. The fuzz targets run these too.

use ringcache_protocol::memcached::{binary, text};
use ringcache_protocol::resp::{
    self, Limits, Progress, ProtocolError, Span, Value, parse_integer, write_request,
};

/// Small, so that short inputs reach them.
pub const LIMITS: Limits =
    Limits { arguments: 8, argument_bytes: 300, request_bytes: 600, inline_bytes: 40 };

/// Of what a request has beyond its limits: line ends, and a `$length` line.
const FRAMING_BYTES: usize = 40;

pub type Words = Vec<Vec<u8>>;
/// The requests, and the error that ended them.
pub type Parsed = (Vec<Words>, Option<ProtocolError>);

pub fn resp(input: &[u8]) {
    for request in same_however_split(input, parse_resp) {
        let bytes: usize = request.iter().map(Vec::len).sum();
        if bytes > LIMITS.inline_bytes {
            assert!(request.len() <= LIMITS.arguments && bytes <= LIMITS.request_bytes);
            assert!(request.iter().all(|word| word.len() <= LIMITS.argument_bytes));
        }
        for word in &request {
            assert!(parse_integer(word).is_none_or(|it| it.to_string().as_bytes() == word));
        }
        if (1..=LIMITS.arguments).contains(&request.len()) {
            let mut written = Vec::new();
            write_request(&mut written, request.iter().map(Vec::as_slice));
            assert_eq!(parse_resp(&mut [&written[..]].into_iter()), (vec![request], None));
        }
    }
    replies(input);
}

pub fn memcached(input: &[u8]) {
    for request in same_however_split(input, parse_text) {
        let value = request.last().expect("there is a word");
        let is_retrieval = matches!(&request[0][..], b"get" | b"gets" | b"gat" | b"gats");
        assert!(value.len() <= LIMITS.argument_bytes + 2);
        assert!(!is_retrieval || request.len() <= 4);
    }
    for request in same_however_split(input, parse_binary) {
        let [header, key, extras, value] = &request[..] else { panic!("{request:?}") };
        let header = binary::Header::read(header).expect("the header is whole");
        assert_eq!((key.len(), extras.len()), (header.key_len, header.extras_len));
        let len = header.body_len - key.len() - extras.len();
        assert_eq!(value.len(), if len > LIMITS.argument_bytes { 0 } else { len });
    }
}

/// An element is read only once all of it is there.
fn replies(mut input: &[u8]) {
    loop {
        let before = input;
        let Some(value) = Value::read(&mut input) else { return assert_eq!(input, before) };
        let element = &before[..before.len() - input.len()];
        assert_eq!(Value::read(&mut &element[..]), Some(value));
        assert!((0..element.len()).all(|len| Value::read(&mut &element[..len]).is_none()));
    }
}

fn same_however_split(
    input: &[u8],
    parse: fn(&mut dyn Iterator<Item = &[u8]>) -> Parsed,
) -> Vec<Words> {
    let whole = parse(&mut input.chunks(usize::MAX));
    assert_eq!(parse(&mut input.chunks(1)), whole, "byte by byte");
    assert_eq!(parse(&mut input.split_inclusive(|byte| byte % 8 == 5)), whole, "in uneven pieces");
    whole.0
}

pub fn parse_resp(pieces: &mut dyn Iterator<Item = &[u8]>) -> Parsed {
    let mut parser = resp::Parser::default();
    feed(pieces, |input, spans| parser.parse(input, &LIMITS, spans))
}

pub fn parse_text(pieces: &mut dyn Iterator<Item = &[u8]>) -> Parsed {
    let mut parser = text::Parser::default();
    feed(pieces, |input, spans| parser.parse(input, &LIMITS, spans))
}

pub fn parse_binary(pieces: &mut dyn Iterator<Item = &[u8]>) -> Parsed {
    let mut parser = binary::Parser::default();
    feed(pieces, |input, spans| parser.parse(input, &LIMITS, spans))
}

/// As a connection does, which also passes over a request with no words.
fn feed(
    pieces: &mut dyn Iterator<Item = &[u8]>,
    mut parse: impl FnMut(&mut [u8], &mut Vec<Span>) -> Result<Progress, ProtocolError>,
) -> Parsed {
    let (mut buffer, mut requests) = (Vec::new(), Vec::new());
    for piece in pieces {
        buffer.extend_from_slice(piece);
        while !buffer.is_empty() {
            let mut spans = Vec::new();
            let (len, consumed) = match parse(&mut buffer, &mut spans) {
                Ok(Progress::Complete(len)) => (len, len),
                Ok(Progress::Part(len)) => (len, 0),
                stopped => {
                    assert_eq!(spans, []);
                    match stopped {
                        Err(error) => return (requests, Some(error)),
                        Ok(_) => break,
                    }
                }
            };
            assert!(len > 0);
            if !spans.is_empty() {
                requests.push(spans.iter().map(|span| span.of(&buffer[..len]).to_vec()).collect());
            }
            buffer.drain(..consumed);
        }
        assert!(buffer.len() <= LIMITS.request_bytes + FRAMING_BYTES, "it waits for too much");
    }
    (requests, None)
}
