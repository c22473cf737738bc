//! Keeps web pages away from a node that has no password.

use std::net::IpAddr;

use hyper::header::{HOST, ORIGIN};
use hyper::http::uri::Authority;
use hyper::{HeaderMap, StatusCode};
use ringcache_control::http::{Response, text};

use crate::node::Settings;

/// A browser says when a page has made the request, unless the page's own name has been made to
/// lead here. Then the request has that name for its host.
pub fn refusal(settings: &Settings, headers: &HeaderMap) -> Option<Response> {
    let is_from_page = headers.contains_key(ORIGIN)
        || headers.get("sec-fetch-site").is_some_and(|site| site != "none");
    let is_local = |host: Authority| {
        host.host().eq_ignore_ascii_case("localhost")
            || host.host().trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
    };
    let is_foreign = headers
        .get(HOST)
        .is_some_and(|host| !Authority::try_from(host.as_bytes()).is_ok_and(is_local));
    (settings.passwords.is_none() && (is_from_page || (settings.is_on_loopback && is_foreign))).then(|| {
        text(StatusCode::FORBIDDEN, "a node without a password takes no request from a web page, and must be called localhost or by its address")
    })
}
