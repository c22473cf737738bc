//! Split counters, at `/v1/counters/{name}`.

use hyper::body::{Body, Incoming};
use hyper::header::{CACHE_CONTROL, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};
use ringcache_control::http::{Response, respond, text};
use ringcache_protocol::resp::{Value, write_request};

use super::keys::{Refusal, ask, ttl_millis};
use crate::worker::Worker;

pub const PREFIX: &str = "/v1/counters/";
pub const METHODS: &str = "GET, HEAD, POST, PUT, DELETE";
const USAGE: &str = "GET a counter, POST with only ?by=INTEGER to add, PUT with only \
    ?ttl=SECONDS to make it expire, or DELETE it; none of these takes a body";

pub async fn run(
    worker: &'static Worker,
    name: &[u8],
    head: &Parts,
    body: &Incoming,
) -> Result<Response, Refusal> {
    let (query, misuse) =
        (head.uri.query().unwrap_or_default(), || (StatusCode::BAD_REQUEST, USAGE.into()));
    let amount = || query.strip_prefix("by=")?.parse::<i64>().ok();
    let (command, number) = match (&head.method, query) {
        _ if !body.is_end_stream() => return Err(misuse()),
        (&Method::GET | &Method::HEAD, "") => ("split.get", None),
        (&Method::DELETE, "") => ("split.del", None),
        (&Method::POST, "") => ("split.incrby", Some(1)),
        (&Method::POST, _) => ("split.incrby", Some(amount().ok_or_else(misuse)?)),
        (&Method::PUT, _) if query.starts_with("ttl=") => {
            ("split.pexpire", Some(ttl_millis(query, true)? as i64))
        }
        (&Method::GET | &Method::HEAD | &Method::DELETE | &Method::PUT, _) => return Err(misuse()),
        _ => return Err((StatusCode::METHOD_NOT_ALLOWED, USAGE.into())),
    };
    let (mut request, number) = (Vec::new(), number.map(|it| it.to_string()));
    write_request(
        &mut request,
        [command.as_bytes(), name].into_iter().chain(number.as_deref().map(str::as_bytes)),
    );
    let mut response = match (command, Value::read(&mut &ask(worker, &request).await?[..])) {
        ("split.get", Some(Value::Integer(sum))) => text(StatusCode::OK, sum),
        ("split.del", Some(Value::Integer(0))) => text(StatusCode::NOT_FOUND, "no such counter"),
        _ => respond(StatusCode::NO_CONTENT, "text/plain", ""),
    };
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    Ok(response)
}
