//! Who may run commands.

use std::io::Write;

use crate::support::{Client, Local, Process, Server, wait_until};

const PASSWORD: &[(&str, &str)] = &[("RINGCACHE_PASSWORD", "sesame")];
const NOAUTH: &str = "-NOAUTH Authentication required.";
const WRONGPASS: &str = "-WRONGPASS invalid username-password pair or user is disabled.";

fn guarded() -> Server {
    let server = Server::listening(Server::spawn(&[], PASSWORD));
    wait_until("the node is ready", || server.is_ready());
    server
}

fn admitted(mut client: Client) -> Client {
    assert_eq!(client.call("AUTH sesame"), "+OK");
    client
}

#[test]
fn no_command_runs_without_the_password() {
    let server = guarded();
    let mut owner = admitted(server.client());
    assert_eq!(owner.call("SET 1 kept"), "+OK");
    for port in [server.redis, server.cluster] {
        for row in owner.call("COMMAND").items() {
            let (name, arity) = (row.items()[0].text(), row.items()[1].integer());
            if !["auth", "hello", "quit", "reset"].contains(&&*name) {
                let command = name + &" 1".repeat(arity.unsigned_abs() as usize - 1);
                assert_eq!(Client::connect(port).call(&command), NOAUTH, "{command}");
            }
        }
        assert!(Client::connect(port).call("HELLO 3").starts_with("-NOAUTH"));
    }
    assert_eq!(owner.call("GET 1"), "$4|kept");
}

#[test]
fn only_the_exact_password_of_the_default_user_is_taken() {
    let server = guarded();
    let mut client = server.client();
    let wrong = ["AUTH sesam", "AUTH sesame!", "AUTH SESAME", "AUTH \"\"", "AUTH root sesame"];
    for command in wrong.into_iter().chain(["HELLO 3 AUTH default x"]) {
        assert_eq!(client.call(command), WRONGPASS, "{command}");
        assert_eq!(client.call("GET a"), NOAUTH);
    }
    assert_eq!(client.call("AUTH default sesame"), "+OK");
    assert_eq!(client.call("GET a"), "$-1");
    assert_eq!(client.call("RESET"), "+RESET");
    assert_eq!(client.call("GET a"), NOAUTH);
}

#[test]
fn hello_takes_the_password_and_a_name() {
    let server = guarded();
    let mut client = server.client();
    assert_eq!(client.call("HELLO 3 AUTH default sesame SETNAME app").field("proto"), ":3");
    assert_eq!(client.call("CLIENT GETNAME"), "$3|app");
    let mut client = server.cluster_client();
    assert_eq!(client.call("HELLO 2 AUTH default sesame").field("proto"), ":2");
    assert_eq!(client.call("GET a"), "$-1");
}

#[test]
fn a_large_request_is_refused_before_the_password_and_taken_right_behind_it() {
    let server = guarded();
    let set = format!("SET a {}", "x".repeat(100_000));
    assert!(server.client().call(&set).starts_with("-ERR Protocol error"));
    let replies = server.client().pipeline(["AUTH sesame", &set].map(Client::encode_line));
    assert_eq!(replies, ["+OK", "+OK"]);
}

#[test]
fn no_node_of_a_cluster_forwards_for_a_stranger() {
    let local = Local::start_with(&["--shards", "2"], PASSWORD);
    for node in &local.nodes {
        let commands = ["MSET a 1 b 2", "AUTH sesame", "MGET a b c", "RESET", "MSET a 1 b 2 c 3"];
        let replies = node.client().pipeline(commands.map(Client::encode_line));
        assert_eq!(replies, [NOAUTH, "+OK", "*3|$-1|$-1|$-1", "+RESET", NOAUTH]);
    }
}

#[test]
fn a_password_file_may_end_in_a_newline() {
    for text in ["sesame", "sesame\n", "sesame\r\n"] {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(text.as_bytes()).unwrap();
        let server = Server::start(&["--password-file", file.path().to_str().unwrap()]);
        assert_eq!(server.client().call("PING"), NOAUTH);
        assert_eq!(admitted(server.client()).call("PING"), "+PONG");
    }
}

#[test]
fn an_empty_or_missing_password_stops_the_node_from_starting() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("password");
    let refusal = || Server::spawn(&["--password-file", file.to_str().unwrap()], &[]).outcome();
    assert!(refusal().unwrap_err().contains("cannot read"));
    std::fs::write(&file, "\n").unwrap();
    assert!(refusal().unwrap_err().contains("is empty"));
    let refusal = Server::spawn(&[], &[("RINGCACHE_PASSWORD", "")]).outcome();
    assert!(refusal.unwrap_err().contains("RINGCACHE_PASSWORD is empty"));
}

#[test]
fn listening_beyond_loopback_is_refused_without_a_password() {
    let serve = Server::spawn(&["--bind", "0.0.0.0"], &[]);
    let local = Process::spawn(&["local", "--free-ports", "--bind", "0.0.0.0"], &[]);
    for mut process in [serve, local] {
        // The first line, so that a node which does start is ended at once.
        let line = process.lines().next().unwrap();
        assert!(line.contains("needs a password") && line.contains("--no-password"), "{line}");
        assert!(process.outcome().is_err());
    }
}

#[test]
fn a_connection_that_does_not_authenticate_in_time_is_closed_on_every_port() {
    let node = guarded();
    let mut member = node.client();
    member.call("AUTH sesame");
    let mut uploader = Client::connect(node.http);
    let head = "PUT /v1/keys/k HTTP/1.1|Host: localhost|Authorization: Bearer sesame|Content-Length: 9999||";
    uploader.send(head.replace('|', "\r\n").as_bytes());
    let strangers = [node.redis, node.cluster, node.memcached, node.http].map(Client::connect);
    let mut unsent = 9999;
    wait_until("the time is up", || {
        uploader.send(b"x");
        unsent -= 1;
        node.metric("authentication_timeouts_total") > 0
    });
    uploader.expect(&"x".repeat(unsent), "HTTP/1.1 201 Created|");
    assert_eq!(strangers.map(|mut stranger| stranger.rest()), [""; 4]);
    assert_eq!(node.metric("authentication_timeouts_total"), 4);
    assert_eq!(member.call("PING"), "+PONG");
}

#[test]
fn a_connection_that_goes_on_without_the_password_is_closed() {
    let node = guarded();
    let mut client = node.client();
    client.send(&b"PING\r\n".repeat(1000));
    assert_eq!(client.rest().lines().count(), 64);
}

#[test]
fn memcached_can_be_opened_while_the_other_ports_stay_shut() {
    let node = Server::listening(Server::spawn(&["--memcached-without-password"], PASSWORD));
    Client::connect(node.memcached).expect("set a 0 0 1|x|", "STORED|");
    assert!(node.client().call("GET a").starts_with("-NOAUTH"));
}
