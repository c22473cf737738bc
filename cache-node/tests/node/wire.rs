//! Every command's exact replies, from the files in `tables/`.
//!
//! A row is `request => reply`. In a reply, `|` is a line break, `␣` is a space at the end, `nil`
//! is the protocol's null, and `:1..9` is any integer in that range. Where RESP3's reply differs,
//! it follows ` || `. In a request, `·` is a space within a word. A table starts with no keys.

use crate::support::{Client, Local, Node, Reply, Server, Sidecar};

const TABLES: [&str; 14] = [
    include_str!("tables/strings.txt"),
    include_str!("tables/counters.txt"),
    include_str!("tables/split_counters.txt"),
    include_str!("tables/expiry.txt"),
    include_str!("tables/keys.txt"),
    include_str!("tables/connection.txt"),
    include_str!("tables/bits.txt"),
    include_str!("tables/hashes.txt"),
    include_str!("tables/sets.txt"),
    include_str!("tables/sorted_sets.txt"),
    include_str!("tables/lists.txt"),
    include_str!("tables/databases.txt"),
    include_str!("tables/transactions.txt"),
    include_str!("tables/scripts.txt"),
];

#[test]
fn a_single_node_answers_as_the_tables_say() {
    check_tables(&Server::start(&[]));
}

#[test]
fn the_plain_port_of_every_shard_answers_as_the_tables_say() {
    Local::three_shards(&[]).nodes.iter().for_each(check_tables);
}

#[test]
fn a_sidecar_answers_as_the_tables_say_with_its_near_cache_and_without() {
    let local = Local::three_shards(&[]);
    for args in [&[][..], &["--near-cache=1Mi", "--near-cache-staleness-ms=60000"]] {
        // It takes any password.
        check_tables_but(&Sidecar::start(local.nodes[0].redis, args), &["AUTH x"]);
    }
}

#[test]
fn the_tables_have_every_command_that_the_node_lists() {
    let commands = Server::start(&[]).client().call("COMMAND LIST").texts();
    let tried: Vec<_> = TABLES.into_iter().flat_map(rows).map(|row| row.0.to_lowercase()).collect();
    let is_tried = |name: &String| tried.iter().any(|it| it.split(' ').next() == Some(name));
    // The one would end the table's connection, and the other has no exact reply.
    assert_eq!(Vec::from_iter(commands.iter().filter(|name| !is_tried(name))), ["quit", "time"]);
}

#[test]
fn the_manual_has_the_tables_that_the_node_prints() {
    let printed =
        std::process::Command::new(env!("CARGO_BIN_EXE_cache-node")).arg("commands").output();
    let tables = String::from_utf8(printed.unwrap().stdout).unwrap();
    let is_current =
        tables.len() > 1000 && include_str!("../../../docs/compatibility.md").contains(&tables);
    assert!(
        is_current,
        "docs/compatibility.md is out of date; paste what `cache-node commands` prints"
    );
}

#[test]
fn inline_quotes_and_escapes_reach_any_owner_intact() {
    for node in &Local::three_shards(&[]).nodes {
        let mut client = node.client();
        client.send(b"\r\n  \n*0\r\n*-1\r\n");
        assert_eq!(client.exchange(b" SET\t'a key'   \"x\\r\\n\\x41 \\\"\"\n"), "+OK");
        assert_eq!(client.exchange(b"APPEND \"a key\" 'it\\'s'\r\n"), ":10");
        assert_eq!(client.exchange(b"*2\r\n$3\r\nGET\r\n$5\r\na key\r\n"), "$10|x|A \"it's");
    }
}

fn check_tables(node: &Node) {
    check_tables_but(node, &[]);
}

fn check_tables_but(node: &Node, exceptions: &[&str]) {
    let inline = |request: &str| {
        let quote = |word: &str| {
            if word.contains(['·', '\'']) {
                format!("{:?}", word.replace('·', " "))
            } else {
                word.into()
            }
        };
        format!("{}\r\n", Vec::from_iter(request.split(' ').map(quote)).join(" ")).into_bytes()
    };
    for table in TABLES {
        for (version, nil) in [(2, "$-1"), (3, "_")] {
            for encode in [Client::encode_line, inline] {
                for pipelined in [false, true] {
                    let mut client = node.client();
                    assert_eq!(client.call(&format!("HELLO {version}")).items().len(), 14);
                    assert_eq!(client.call("FLUSHALL"), "+OK");
                    let requests = rows(table).map(|(request, _)| encode(request));
                    let replies = match pipelined {
                        true => client.pipeline(requests),
                        false => requests.map(|request| client.exchange(&request)).collect(),
                    };
                    let wrong: Vec<_> = rows(table)
                        .zip(replies)
                        .filter(|((request, _), _)| !exceptions.contains(request))
                        .filter(|((_, wanted), reply)| {
                            let (resp2, resp3) =
                                wanted.split_once(" || ").unwrap_or((wanted, wanted));
                            !fits(
                                reply,
                                &if version == 2 { resp2 } else { resp3 }.replace("nil", nil),
                            )
                        })
                        .map(|((request, wanted), reply)| {
                            format!("{request}: {reply:?}, not {wanted}")
                        })
                        .collect();
                    assert!(wrong.is_empty(), "RESP{version}, pipelined: {pipelined}: {wrong:#?}");
                }
            }
        }
    }
}

fn rows(table: &str) -> impl Iterator<Item = (&str, &str)> {
    let lines = table.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let rows = lines.map(|line| line.split_once(" => ").expect("a row has an arrow"));
    rows.map(|(request, reply)| (request.trim_end(), reply))
}

fn fits(reply: &Reply, wanted: &str) -> bool {
    match wanted.strip_prefix(':').and_then(|range| range.split_once("..")) {
        Some((low, high)) => {
            (low.parse().unwrap()..=high.parse().unwrap()).contains(&reply.integer())
        }
        None => *reply == &*wanted.replace('␣', " "),
    }
}
