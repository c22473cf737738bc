//! `GET`, `PUT` and `DELETE /v1/keys/{key}`.

use std::io;
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use percent_encoding::percent_decode_str;
use ringcache_control::http::{Response, text};
use ringcache_protocol::resp::{Value, write_request};
use tokio::time::timeout;

use super::{browser, counters};
use crate::buffer::Buffer;
use crate::client::{self, Client};
use crate::commands::{Error, OVERFLOW, Wait, is_password};
use crate::forward;
use crate::limits::{HOLD, HTTP_HEAD_BYTES};
use crate::node::Node;
use crate::session::Session;
use crate::worker::Worker;

const PREFIX: &str = "/v1/keys/";
/// Above the time for which common clients keep an idle connection, so that they close it first.
const IDLE: Duration = Duration::from_secs(120);
const TOO_MANY: &[u8] =
    b"HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";
/// A browser must not take a value for a page or a script, and no proxy may answer for the cache.
const VALUE_HEADERS: [(HeaderName, &str); 3] = [
    (header::CONTENT_TYPE, "application/octet-stream"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CACHE_CONTROL, "private, no-cache"),
];

pub(super) type Refusal = (StatusCode, String);

pub fn serve(worker: &'static Worker, stream: TcpStream) {
    let serve = async move |stream, client: Arc<Client>| {
        client.set_authenticated(worker.node.settings.passwords.is_none());
        let client = &client;
        // For hyper's buffers, which it keeps for as long as the connection.
        let _charge = worker.node.buffers.charge(2 * HTTP_HEAD_BYTES);
        if worker.node.buffers.is_exceeded()
            || worker.node.store.fit_budget(worker.node.store_time()).is_err()
        {
            return;
        }
        let service = service_fn(|request| async move {
            if worker.is_draining.get() {
                return Err(io::Error::from(io::ErrorKind::ConnectionAborted));
            }
            let _busy = worker.busy();
            let timed = worker.latency.sample_as(|| Some("http"));
            let has_password = is_password(worker.node, bearer_token(request.headers()));
            client.set_authenticated(has_password);
            let response = handle(worker, request, has_password).await;
            timed.into_iter().for_each(|timed| worker.node.latencies.record(timed));
            Ok(response)
        });
        let mut server = http1::Builder::new();
        server
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE)
            .max_buf_size(HTTP_HEAD_BYTES)
            .half_close(true);
        let _ = server.serve_connection(TokioIo::new(stream), service).await;
    };
    client::admit(worker, stream, TOO_MANY, serve);
}

async fn handle(
    worker: &'static Worker,
    request: Request<Incoming>,
    has_password: bool,
) -> Response {
    if let Some(refusal) = browser::refusal(&worker.node.settings, request.headers()) {
        return refusal;
    }
    let is_of_counter = request.uri().path().starts_with(counters::PREFIX);
    let methods = if is_of_counter { counters::METHODS } else { "GET, HEAD, PUT, DELETE" };
    run(worker, request, has_password).await.unwrap_or_else(|(status, message)| {
        let mut response = text(status, message);
        response.headers_mut().extend(match status {
            StatusCode::UNAUTHORIZED => {
                Some((header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer")))
            }
            StatusCode::METHOD_NOT_ALLOWED => {
                Some((header::ALLOW, HeaderValue::from_static(methods)))
            }
            _ => None,
        });
        response
    })
}

async fn run(
    worker: &'static Worker,
    request: Request<Incoming>,
    has_password: bool,
) -> Result<Response, Refusal> {
    let (node, (head, body)) = (worker.node, request.into_parts());
    if !has_password {
        return Err((StatusCode::UNAUTHORIZED, "send the password as a bearer token".into()));
    }
    if let Some(name) = head.uri.path().strip_prefix(counters::PREFIX).filter(|it| !it.is_empty()) {
        return counters::run(worker, &Vec::from_iter(percent_decode_str(name)), &head, &body)
            .await;
    }
    let key = head.uri.path().strip_prefix(PREFIX).filter(|key| !key.is_empty());
    let key: Vec<_> = percent_decode_str(key.ok_or((
        StatusCode::NOT_FOUND,
        format!("try {PREFIX}{{key}} or {}{{name}}", counters::PREFIX),
    ))?)
    .collect();
    let name = match head.method {
        Method::GET | Method::HEAD => "http_get",
        Method::PUT => "http_put",
        Method::DELETE => "http_delete",
        _ => return Err((StatusCode::METHOD_NOT_ALLOWED, "use GET, HEAD, PUT or DELETE".into())),
    };
    let is_put = head.method == Method::PUT;
    let ttl = ttl_millis(head.uri.query().unwrap_or_default(), is_put)?.to_string();
    let [if_match, if_none_match] = [header::IF_MATCH, header::IF_NONE_MATCH].map(|name| {
        Vec::from_iter(head.headers.get_all(name).iter().map(HeaderValue::as_bytes)).join(&b',')
    });
    let value = if is_put { Some(read_body(node, body).await?) } else { None };
    let words = [name.as_bytes(), &key, &if_match, &if_none_match].into_iter();
    let mut request = Buffer::with_capacity(node, 0);
    request.append(|out| {
        write_request(out, words.chain(value.iter().flat_map(|it| [ttl.as_bytes(), it.pending()])))
    });
    drop(value);
    respond(ask(worker, request.pending()).await?)
}

/// Runs a request in RESP, and gives its reply unless that is an error.
pub(super) async fn ask(worker: &'static Worker, request: &[u8]) -> Result<Bytes, Refusal> {
    let mut reply = Buffer::with_capacity(worker.node, 0);
    let ran = forward::run_all(worker, &mut Session::internal(), request, &mut reply).await;
    ran.map_err(|error| refusal(&Error::into_message(error)))?;
    match Value::read(&mut reply.pending()) {
        Some(Value::Error(message)) => Err(refusal(&String::from_utf8_lossy(message))),
        _ => Ok(Bytes::from_owner(reply)),
    }
}

fn bearer_token(headers: &HeaderMap) -> &[u8] {
    let given = headers
        .get(header::AUTHORIZATION)
        .and_then(|it| it.as_bytes().split_at_checked("Bearer ".len()));
    given
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"Bearer "))
        .map_or(&[], |(_, token)| token.trim_ascii_start())
}

/// 0 if there is none.
pub(super) fn ttl_millis(query: &str, is_put: bool) -> Result<u64, Refusal> {
    let millis = match query.strip_prefix("ttl=").filter(|_| is_put) {
        None if query.is_empty() => return Ok(0),
        ttl => ttl.and_then(|it| it.parse::<f64>().ok()).map(|seconds| (seconds * 1000.0).ceil()),
    };
    let millis = millis.filter(|millis| (1.0..1e15).contains(millis));
    let hint = "the only parameter is ttl=SECONDS, above 0, on a PUT; a ? in a key is written %3F";
    millis.map(|millis| millis as u64).ok_or((StatusCode::BAD_REQUEST, hint.into()))
}

async fn read_body(node: &'static Node, mut body: Incoming) -> Result<Buffer, Refusal> {
    let (mut value, limit) = (Buffer::with_capacity(node, 0), node.limits.value_bytes());
    loop {
        if value.len() as u64 + body.size_hint().lower() > limit as u64 {
            return Err((StatusCode::PAYLOAD_TOO_LARGE, format!("a value may have {limit} bytes")));
        } else if node.buffers.is_exceeded() && value.len() > HTTP_HEAD_BYTES {
            return Err(refusal(Wait::ForBuffers.error()));
        }
        match timeout(HOLD, body.frame()).await {
            Ok(None) => return Ok(value),
            Ok(Some(Ok(frame))) => value.extend(frame.data_ref().map_or(&[], |data| data)),
            Ok(Some(Err(error))) => return Err((StatusCode::BAD_REQUEST, error.to_string())),
            Err(_) => return Err((StatusCode::REQUEST_TIMEOUT, "the body stopped coming".into())),
        }
    }
}

fn respond(reply: Bytes) -> Result<Response, Refusal> {
    let mut rest = &reply[..];
    let (status, tag, body) = match [(); 4].map(|()| Value::read(&mut rest)) {
        [_, Some(Value::Integer(status)), Some(Value::Bulk(tag)), Some(Value::Bulk(body))] => {
            (status, tag, body)
        }
        _ => return Err(refusal("ERR the key's owner sent a reply that makes no sense")),
    };
    let mut response = Response::new(Full::new(reply.slice_ref(body)));
    *response.status_mut() = StatusCode::from_u16(status as u16).unwrap_or_default();
    let headers = response.headers_mut();
    headers.extend(VALUE_HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    headers.extend(
        HeaderValue::from_bytes(tag)
            .ok()
            .filter(|tag| !tag.is_empty())
            .map(|tag| (header::ETAG, tag)),
    );
    Ok(response)
}

fn refusal(error: &str) -> Refusal {
    let (code, message) = error.split_once(' ').unwrap_or_default();
    let is_conflict = code == "WRONGTYPE" || [OVERFLOW, forward::SUM_OVERFLOW].contains(&error);
    (
        if is_conflict { StatusCode::CONFLICT } else { StatusCode::SERVICE_UNAVAILABLE },
        message.into(),
    )
}
