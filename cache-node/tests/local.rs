//! `cache-node local`, as its user sees it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Command};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(60);

struct Local {
    process: Child,
    /// Standard output and error. The nodes share the pipe, so it closes when the last has ended.
    output: Receiver<String>,
}

#[derive(Debug)]
struct Node {
    name: String,
    role: String,
    pid: u32,
    redis: SocketAddr,
    cluster: SocketAddr,
}

impl Local {
    fn spawn(args: &[&str], password: Option<&str>) -> Self {
        let (reader, writer) = std::io::pipe().unwrap();
        let process = Command::new(env!("CARGO_BIN_EXE_cache-node"))
            .args(["local", "--memory", "64Mi", "--workers", "1"])
            .args(args)
            .env_remove("RINGCACHE_PASSWORD")
            .envs(password.map(|password| ("RINGCACHE_PASSWORD", password)))
            .stdout(writer.try_clone().unwrap())
            .stderr(writer)
            .spawn()
            .unwrap();
        let (sender, output) = mpsc::channel();
        let mut lines = BufReader::new(reader).lines().map_while(Result::ok);
        std::thread::spawn(move || lines.try_for_each(|line| sender.send(line)));
        Self { process, output }
    }

    fn ready(args: &[&str]) -> (Self, Vec<Node>) {
        let local = Self::spawn(&[&["--free-ports"], args].concat(), None);
        let nodes = local.next_table();
        (local, nodes)
    }

    fn lines(&self) -> impl Iterator<Item = String> {
        let deadline = Instant::now() + PATIENCE;
        let next = move || match self.output.recv_timeout(deadline - Instant::now()) {
            Err(RecvTimeoutError::Timeout) => panic!("gave up waiting for output, or for its end"),
            line => line.ok(),
        };
        std::iter::from_fn(next).inspect(|line| println!("{line}"))
    }

    fn next_table(&self) -> Vec<Node> {
        let mut lines = self.lines();
        lines.find(|line| line.starts_with("NAME")).expect("it ended without printing a table");
        let node = |row: String| {
            let cells: Vec<_> = row.split_whitespace().collect();
            Node {
                name: cells[0].into(),
                role: cells[2].into(),
                pid: cells[3].parse().unwrap(),
                redis: cells[4].parse().unwrap(),
                cluster: cells[5].parse().unwrap(),
            }
        };
        lines.take_while(|line| !line.is_empty()).map(node).collect()
    }

    /// The rest of the output, once the supervisor and every node have ended.
    fn all_ended(&self) -> String {
        self.lines().collect::<Vec<_>>().join("\n")
    }
}

impl Drop for Local {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn signal(name: &str, pid: u32) {
    let kill = Command::new("sh").args(["-c", &format!("kill -{name} {pid}")]).status();
    assert!(kill.unwrap().success());
}

struct Client(BufReader<TcpStream>);

impl Client {
    fn connect(address: SocketAddr) -> Self {
        let stream = TcpStream::connect(address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Self(BufReader::new(stream))
    }

    /// A bulk string's contents, or the line of any other reply.
    fn call(&mut self, command: &str) -> String {
        self.0.get_mut().write_all(format!("{command}\r\n").as_bytes()).unwrap();
        let mut reply = String::new();
        self.0.read_line(&mut reply).unwrap();
        if let Some(Ok(len)) = reply.strip_prefix('$').map(|len| len.trim().parse::<u64>()) {
            reply.clear();
            self.0.by_ref().take(len + 2).read_to_string(&mut reply).unwrap();
        }
        reply.trim_end().into()
    }
}

#[test]
fn three_replicated_shards_start_and_every_node_serves_every_key() {
    let (local, nodes) = Local::ready(&[]);
    let roles: Vec<_> = nodes.iter().map(|node| node.role.as_str()).collect();
    assert_eq!(roles, ["primary", "replica"].repeat(3));
    let hint = format!("redis-cli -h 127.0.0.1 -p {}", nodes[0].redis.port());
    assert!(local.lines().any(|line| line.contains(&hint)));

    assert_eq!(Client::connect(nodes[0].redis).call("SET greeting hello"), "+OK");
    for node in &nodes {
        assert_eq!(Client::connect(node.redis).call("GET greeting"), "hello", "{node:?}");
    }
}

#[test]
fn ctrl_c_ends_every_node() {
    let (mut local, nodes) = Local::ready(&["--shards", "1"]);
    signal("STOP", nodes[1].pid);
    signal("INT", local.process.id());
    local.all_ended();
    assert!(local.process.wait().unwrap().success());
}

#[test]
fn killing_the_supervisor_ends_every_node() {
    let (mut local, _) = Local::ready(&["--shards", "1"]);
    local.process.kill().unwrap();
    local.all_ended();
}

#[test]
fn a_killed_primary_loses_no_key_and_comes_back_as_a_replica() {
    let (local, before) = Local::ready(&["--shards", "2"]);
    let mut client = Client::connect(before[2].redis);
    for key in 0..1000 {
        assert_eq!(client.call(&format!("SET key:{key} {key}")), "+OK");
    }
    // Replication is asynchronous. On the cluster port a node counts only the keys that it holds.
    let held = |node: &Node| Client::connect(node.cluster).call("DBSIZE");
    let deadline = Instant::now() + PATIENCE;
    while held(&before[1]) != held(&before[0]) {
        assert!(Instant::now() < deadline, "the replica never caught up");
        std::thread::sleep(Duration::from_millis(10));
    }

    signal("KILL", before[0].pid);
    let after = local.next_table();
    assert_eq!([&after[0].role, &after[1].role], ["replica", "primary"]);
    assert_ne!(after[0].pid, before[0].pid);
    let place = |node: &Node| (node.name.clone(), node.redis, node.cluster);
    assert_eq!(place(&after[0]), place(&before[0]));
    for key in 0..1000 {
        assert_eq!(client.call(&format!("GET key:{key}")), key.to_string());
    }
}

#[test]
fn without_replicas_a_killed_node_comes_back_empty() {
    let (local, nodes) = Local::ready(&["--shards", "1", "--replicas", "0"]);
    assert_eq!(Client::connect(nodes[0].redis).call("SET greeting hello"), "+OK");
    signal("KILL", nodes[0].pid);
    assert_eq!(local.next_table()[0].role, "primary");
    assert_eq!(Client::connect(nodes[0].redis).call("GET greeting"), "$-1");
}

#[test]
fn every_node_asks_for_the_password() {
    let local = Local::spawn(&["--free-ports", "--shards", "1"], Some("sesame"));
    for node in local.next_table() {
        let mut client = Client::connect(node.redis);
        assert!(client.call("GET greeting").starts_with("-NOAUTH"));
        assert_eq!(client.call("AUTH sesame"), "+OK");
    }
}

#[test]
fn a_taken_port_is_named_with_what_to_do() {
    // The metrics port is 2711 higher, and has to exist.
    let listeners = std::iter::repeat_with(|| TcpListener::bind("127.0.0.1:0").unwrap());
    let port_of = |listener: &TcpListener| listener.local_addr().unwrap().port();
    let taken = listeners.take(1000).find(|listener| port_of(listener) < 62_000).unwrap();
    let port = port_of(&taken);

    let mut local = Local::spawn(&["--port-offset", &(port - 6379).to_string()], None);
    let output = local.all_ended();
    assert!(output.contains(&format!("port {port} is taken")) && output.contains("--port-offset"));
    assert!(!local.process.wait().unwrap().success());
}
