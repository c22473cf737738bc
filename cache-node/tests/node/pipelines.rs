//! Clients that write and read in awkward orders, on a single node and through forwarding.

use crate::support::{Client, KIB, Local, Model, Node, Reply, Server, request};

fn alone_and_forwarding(check: impl Fn(&Node)) {
    check(&Server::start(&[]));
    check(&Local::three_shards(&[]).nodes[0]);
}

fn assert_next(client: &mut Client, expected: &[Reply]) {
    Model::assert_replies(&Vec::from_iter(expected.iter().map(|_| client.read())), expected);
}

#[test]
fn a_client_may_write_a_very_long_pipeline_before_it_reads() {
    alone_and_forwarding(|node| {
        // 20 MiB each way: sockets alone could not hold either.
        let (mut requests, mut expected) = (Vec::new(), Vec::new());
        for index in 0..20_000 {
            let (key, value) = (format!("key:{}", index % 100), format!("{index:0KIB$}"));
            requests.extend([request!["SET", key, value], request!["GET", key]]);
            expected.extend([Reply::line("+OK"), Reply::bulk(Some(value.as_bytes()))]);
        }
        let mut client = node.client();
        client.send(&requests.concat());
        assert_next(&mut client, &expected);
    });
}

#[test]
fn a_long_value_arrives_as_it_was_when_read_however_little_the_socket_takes_at_once() {
    let node = Server::start(&[]);
    let (mut reader, mut writer) = (node.client(), node.client());
    for len in [33 * KIB, 200 * KIB, 12_000 * KIB] {
        let value = Vec::from_iter((0..len).map(|at| (at % 251) as u8));
        writer.set_all(["first", "second"], &value);
        reader.send(b"GET first\r\nGET second\r\nPING\r\nGET second\r\n");
        reader.stream().peek(&mut [0]).unwrap();
        writer.set_all(["first"], &vec![0; len]);
        let long = || Reply::bulk(Some(&value));
        assert_next(&mut reader, &[long(), long(), Reply::line("+PONG"), long()]);
    }
}

#[test]
fn a_request_whose_end_arrives_while_earlier_replies_are_blocked_is_answered() {
    let node = Server::start(&[]);
    let (mut client, value) = (node.client(), vec![b'v'; 12_000 * KIB]);
    client.set_all(["long"], &value);
    client.send(b"GET long\r\nEXISTS long\r\nPI");
    client.stream().peek(&mut [0]).unwrap();
    client.send(b"NG\r\n");
    // Gives the node a turn, in which it reads that.
    assert_eq!(node.client().call("PING"), "+PONG");
    assert_next(&mut client, &[Reply::bulk(Some(&value)), Reply::line(":1"), Reply::line("+PONG")]);
}

#[test]
fn a_client_that_half_closes_gets_every_reply() {
    alone_and_forwarding(|node| {
        let mut model = Model::new(2, 20);
        model.large_share = 0.1;
        for count in [1, 1000] {
            let (mut client, (requests, expected)) = (node.client(), model.script(count));
            client.send(&requests.concat());
            client.half_close();
            assert_next(&mut client, &expected);
            assert_eq!(client.rest(), "");
        }
    });
}

#[test]
fn a_request_may_arrive_a_byte_at_a_time() {
    alone_and_forwarding(|node| {
        let (mut client, mut other) = (node.client(), node.client());
        let (requests, expected) = Model::new(3, 5).script(20);
        for byte in requests.concat().into_iter().chain(*b"ECHO 'a b'\r\n") {
            client.send(&[byte]);
            // Gives the node a turn, in which it reads the byte.
            assert_eq!(other.call("PING"), "+PONG");
        }
        assert_next(&mut client, &expected);
        assert_eq!(client.read(), "$3|a b");
    });
}

#[test]
fn a_request_that_is_cut_short_is_not_run() {
    alone_and_forwarding(|node| {
        let mut client = node.client();
        client.send(b"SET whole x\r\n*3\r\n$3\r\nSET\r\n$3\r\ncut\r\n$5\r\nabc");
        client.half_close();
        assert_eq!(client.rest(), "+OK\r\n");
        assert_eq!(node.client().call("KEYS *").texts(), ["whole"]);
    });
}
