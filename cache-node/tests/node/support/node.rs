//! One node, and its open ports.

use std::net::SocketAddr;
use std::ops::Deref;

use super::{Client, Process, wait_until};

const PORTS: [&str; 5] = ["redis", "cluster", "metrics", "memcached", "http"];

#[derive(Clone, Debug)]
pub struct Node {
    pub pid: u32,
    pub redis: SocketAddr,
    pub cluster: SocketAddr,
    pub metrics: SocketAddr,
    pub memcached: SocketAddr,
    pub http: SocketAddr,
}

impl Node {
    pub fn new(pid: u32, [redis, cluster, metrics, memcached, http]: [SocketAddr; 5]) -> Self {
        Self { pid, redis, cluster, metrics, memcached, http }
    }

    pub fn client(&self) -> Client {
        Client::connect(self.redis)
    }

    pub fn cluster_client(&self) -> Client {
        Client::connect(self.cluster)
    }

    /// The status and the body of the answer to, say, `GET /healthz`.
    pub fn http(&self, request: &str) -> (u16, String) {
        let mut client = Client::connect(self.metrics);
        let request = format!("{request} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n");
        client.send(request.as_bytes());
        let answer = client.rest();
        let (head, body) = answer.split_once("\r\n\r\n").expect("an HTTP answer has a head");
        (head.split(' ').nth(1).unwrap().parse().unwrap(), body.into())
    }

    /// `series` has its labels, and lacks the prefix that all share.
    #[track_caller]
    pub fn metric(&self, series: &str) -> usize {
        let (page, start) = (self.http("GET /metrics").1, format!("ringcache_{series} "));
        let value = page.lines().find_map(|line| line.strip_prefix(&start));
        value.unwrap_or_else(|| panic!("no {series} in\n{page}")).parse().unwrap()
    }

    /// How often it has run the command.
    pub fn calls(&self, command: &str) -> usize {
        let start = format!("ringcache_commands_total{{command=\"{command}\"}} ");
        let page = self.http("GET /metrics").1;
        page.lines().find_map(|line| line.strip_prefix(&start)).map_or(0, |it| it.parse().unwrap())
    }

    pub fn is_ready(&self) -> bool {
        self.http("GET /readyz").0 == 200
    }
}

/// `cache-node serve`.
pub struct Server {
    pub process: Process,
    node: Node,
}

impl Server {
    /// A node that owns every slot.
    pub fn start(args: &[&str]) -> Self {
        let server = Self::listening(Self::spawn(args, &[]));
        wait_until("the node is ready", || server.is_ready());
        server
    }

    pub fn spawn(args: &[&str], environment: &[(&str, &str)]) -> Process {
        let ports = PORTS.map(|port| format!("--{port}-port=0"));
        let ports = ports.each_ref().map(String::as_str);
        Process::spawn(&[&["serve", "--exit-with-stdin"], &ports[..], args].concat(), environment)
    }

    pub fn listening(process: Process) -> Self {
        Self {
            node: Node::new(process.pid(), PORTS.map(|port| announced(&process, port))),
            process,
        }
    }
}

impl Deref for Server {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.node
    }
}

pub fn announced(process: &Process, port: &str) -> SocketAddr {
    let address = process.lines().find_map(|line| line.strip_prefix(port)?.trim().parse().ok());
    address.unwrap_or_else(|| panic!("it ended without printing its {port} port"))
}
