//! What clients ask when they connect, where a table cannot hold the answer.

use crate::support::{Reply, Server, request};

#[test]
fn hello_describes_the_server_and_sets_the_protocol() {
    let server = Server::start(&[]);
    for (mut client, mode) in
        [(server.client(), "standalone"), (server.cluster_client(), "cluster")]
    {
        let id = client.call("CLIENT ID").integer();
        let steps = [("HELLO", 2), ("HELLO 3", 3), ("HELLO", 3), ("HELLO 2", 2)];
        for (command, version) in steps {
            let (map, null) = if version == 3 { ("%7|", "_") } else { ("*14|", "$-1") };
            let hello = client.call(command);
            assert!(hello.starts_with(map), "{hello:?}");
            assert_eq!(hello.field("proto").integer(), version);
            assert_eq!(hello.field("id").integer(), id);
            let texts = ["server", "version", "mode", "role"].map(|name| hello.field(name).text());
            assert_eq!(texts, ["redis", "7.2.4", mode, "master"]);
            assert_eq!(hello.field("modules"), "*0");
            assert_eq!(client.call("GET missing"), null);
        }
        assert_ne!(server.client().call("CLIENT ID").integer(), id);
    }
}

#[test]
fn info_has_the_fields_that_clients_read() {
    let server = Server::start(&[]);
    let mut client = server.client();
    for command in ["SET a x", "SET b x EX 1000", "GET a", "GET missing", "INCR a"] {
        client.call(command);
    }
    let info = client.fields("INFO");
    let expected = [
        ("redis_version", "7.2.4"),
        ("redis_mode", "standalone"),
        ("role", "master"),
        ("loading", "0"),
        ("cluster_enabled", "0"),
        ("connected_clients", "1"),
        ("maxmemory_policy", "allkeys-lru"),
        ("keyspace_hits", "1"),
        ("keyspace_misses", "1"),
        ("db0", "keys=2,expires=1,avg_ttl=0"),
    ];
    for (name, value) in expected {
        assert_eq!(info[name], value, "{name}");
    }
    assert_eq!(info["run_id"].len(), 40);
    assert!(info["master_repl_offset"].parse::<u64>().is_ok());

    let commands = client.fields("INFO commandstats");
    assert!(commands["cmdstat_set"].starts_with("calls=2,"));
    assert!(commands["cmdstat_incr"].ends_with("failed_calls=1"));

    let info = server.cluster_client().fields("INFO");
    assert_eq!([&info["redis_mode"], &info["cluster_enabled"]], ["cluster", "1"]);
}

#[test]
fn info_gives_the_sections_that_are_asked_for() {
    let server = Server::start(&[]);
    let mut client = server.client();
    let mut titles = |command| {
        let text = client.call(command).text();
        Vec::from_iter(text.lines().filter_map(|line| line.strip_prefix("# ").map(String::from)))
    };
    assert_eq!(titles("INFO Keyspace SERVER"), ["Server", "Keyspace"]);
    assert_eq!(titles("INFO default"), titles("INFO"));
    assert!(titles("INFO all").contains(&"Commandstats".into()));

    client.call("HELLO 3");
    assert_eq!(client.call("INFO cluster"), "=34|txt:# Cluster|cluster_enabled:0|");
}

#[test]
fn command_gives_ten_fields_a_row_and_the_positions_of_keys() {
    let server = Server::start(&[]);
    let mut client = server.client();
    for hello in ["HELLO 2", "HELLO 3"] {
        client.call(hello);
        let rows: Vec<_> = client.call("COMMAND").items().iter().map(Reply::items).collect();
        assert_eq!(rows.len() as i64, client.call("COMMAND COUNT").integer());
        assert!(rows.iter().all(|row| row.len() == 10));

        // The arity, then the first key, the last and the step.
        let expected = [
            ("get", [2, 1, 1, 1], "+readonly"),
            ("set", [-3, 1, 1, 1], "+write"),
            ("getex", [-2, 1, 1, 1], "+write"),
            ("mget", [-2, 1, -1, 1], "+readonly"),
            ("mset", [-3, 1, -1, 2], "+write"),
            ("del", [-2, 1, -1, 1], "+write"),
            ("scan", [-2, 0, 0, 0], "+readonly"),
            ("hello", [-1, 0, 0, 0], "+no_auth"),
        ];
        for (name, numbers, flag) in expected {
            let row = rows.iter().find(|row| row[0].text() == name).unwrap();
            assert_eq!([1, 3, 4, 5].map(|field| row[field].integer()), numbers, "{name}");
            assert!(row[2].items().contains(&Reply::line(flag)), "{name}");
            assert_eq!(client.call(&format!("COMMAND INFO {name}")).items()[0].items(), *row);
        }
    }
}

#[test]
fn an_error_that_quotes_the_client_is_one_short_line() {
    let server = Server::start(&[]);
    let mut client = server.client();
    assert!(client.exchange(&request!["x\r\n+OK", "y\r\n+OK"]).starts_with("-ERR unknown command"));
    assert_eq!(client.call("PING"), "+PONG");

    let long = "x".repeat(100_000);
    client.send(&request![long, "short", long, long]);
    client.half_close();
    let error = client.rest();
    assert!(error.starts_with("-ERR unknown command") && error.len() <= 315, "{error}");
}

#[test]
fn quit_answers_and_runs_nothing_after_it() {
    let server = Server::start(&[]);
    let mut client = server.client();
    client.send(b"SET before x\r\nQUIT\r\nSET after x\r\n");
    assert_eq!(client.rest(), "+OK\r\n+OK\r\n");
    assert_eq!(server.client().call("KEYS *").texts(), ["before"]);
}
