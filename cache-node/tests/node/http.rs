//! Keys over HTTP.

use std::net::SocketAddr;

use crate::support::{Client, Local, MIB, Server, request};

struct Answer {
    status: u16,
    head: String,
    body: String,
}

impl Answer {
    fn header(&self, name: &str) -> &str {
        let found = self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
        found.unwrap_or_else(|| panic!("no {name} in {}", self.head))
    }
}

fn send(to: SocketAddr, line: &str, headers: &[&str], body: &str) -> Answer {
    let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
    let mut client = Client::connect(to);
    let length = body.len();
    client.send(format!("{line} HTTP/1.1\r\n{headers}Connection: close\r\nContent-Length: {length}\r\n\r\n{body}").as_bytes());
    let answer = client.rest();
    let (head, body) = answer.split_once("\r\n\r\n").unwrap();
    Answer { status: head[9..12].parse().unwrap(), head: head.into(), body: body.into() }
}

#[test]
fn any_node_puts_gets_and_deletes_a_binary_key_as_opaque_bytes() {
    let local = Local::three_shards(&[]);
    let (mut redis, path) = (local.nodes[0].client(), "/v1/keys/a/b+%20%00%ff");
    for http in local.nodes.iter().map(|node| node.http) {
        let status = |method: &str, query: &str| {
            send(http, &format!("{method} {path}{query}"), &[], "<script>").status
        };
        assert_eq!([status("PUT", ""), status("PUT", "?ttl=100")], [201, 204]);
        assert!((99..=100).contains(&redis.exchange(&request!["TTL", b"a/b+ \0\xff"]).integer()));
        let got = send(http, &format!("GET {path}"), &[], "");
        assert_eq!((got.status, &got.body[..]), (200, "<script>"));
        assert_eq!(
            [got.header("content-type"), got.header("x-content-type-options")],
            ["application/octet-stream", "nosniff"]
        );
        assert_eq!(["?ttl=0", "?ttl=soon", "?tll=1"].map(|query| status("PUT", query)), [400; 3]);
        assert_eq!(
            ["POST", "DELETE", "DELETE", "GET"].map(|method| status(method, "")),
            [405, 204, 404, 404]
        );
    }
    redis.call("SADD set member");
    assert_eq!(send(local.nodes[0].http, "GET /v1/keys/set", &[], "").status, 409);
}

#[test]
fn tags_make_reads_and_writes_conditional() {
    let local = Local::three_shards(&[]);
    let ask = |node: usize, method: &str, header: &str, body| {
        send(local.nodes[node].http, &format!("{method} /v1/keys/a"), &[header], body)
    };
    assert_eq!(ask(0, "PUT", "If-Match: *", "x").status, 412);
    let tag = ask(0, "PUT", "If-None-Match: *", "first").header("etag").to_owned();
    assert_eq!(ask(1, "PUT", "If-None-Match: *", "x").status, 412);
    assert_eq!(ask(1, "GET", &format!("If-None-Match: \"other\", W/{tag}"), "").status, 304);
    assert_eq!(ask(2, "PUT", &format!("If-Match: {tag}"), "second").status, 204);
    assert_eq!(
        ["PUT", "DELETE"].map(|method| ask(2, method, &format!("If-Match: {tag}"), "x").status),
        [412; 2]
    );
    assert_eq!(ask(0, "GET", &format!("If-None-Match: {tag}"), "").body, "second");
}

#[test]
fn it_needs_the_password_and_refuses_a_large_value_unread() {
    let server = Server::listening(Server::spawn(
        &["--memory", "32Mi"],
        &[("RINGCACHE_PASSWORD", "secret")],
    ));
    let status = |header| send(server.http, "PUT /v1/keys/a", &[header], "x").status;
    let given = [
        "Accept: */*",
        "Authorization: Bearer wrong",
        "Authorization: Basic secret",
        "Authorization: bearer secret",
    ];
    assert_eq!(given.map(status), [401, 401, 401, 201]);
    let mut client = Client::connect(server.http);
    let head = format!(
        "PUT /v1/keys/a HTTP/1.1|Authorization: Bearer secret|Content-Length: {}||",
        3 * MIB
    );
    client.expect(&head, "HTTP/1.1 413 Payload Too Large|");
}

#[test]
fn a_web_page_cannot_reach_a_node_without_a_password() {
    let server = Server::start(&[]);
    for (port, line, usual) in
        [(server.http, "GET /v1/keys/a", 404), (server.metrics, "GET /metrics", 200)]
    {
        let status = |header| send(port, line, &[header], "").status;
        assert_eq!(
            ["Origin: null", "Sec-Fetch-Site: cross-site", "Host: rebound.example"].map(status),
            [403; 3]
        );
        assert_eq!(
            ["Host: localhost:8080", "Host: 127.0.0.1", "Host: [::1]:8080"].map(status),
            [usual; 3]
        );
    }
}

#[test]
fn a_split_counter_is_added_to_read_given_a_ttl_and_deleted() {
    let local = Local::three_shards(&[]);
    let ask = |method: &str, query: &str, body| {
        let answer =
            send(local.nodes[0].http, &format!("{method} /v1/counters/a%20b{query}"), &[], body);
        (answer.status, answer.body)
    };
    assert_eq!(["", "?by=41", "?by=-2"].map(|query| ask("POST", query, "").0), [204; 3]);
    assert_eq!(
        [ask("POST", "?by=1.5", "").0, ask("POST", "", "7").0, ask("PUT", "", "").0],
        [400; 3]
    );
    assert_eq!(ask("GET", "", ""), (200, "40\n".into()));
    assert_eq!(ask("PUT", "?ttl=100", "").0, 204);
    assert!((90..=100).contains(&local.nodes[1].client().call("SPLIT.TTL a·b").integer()));
    assert_eq!(["PATCH", "DELETE", "DELETE"].map(|method| ask(method, "", "").0), [405, 204, 404]);
}
