//! `cache-node local`.

use super::{Node, Process, signal};

/// Its fields follow the rows of the latest table that was read.
pub struct Local {
    pub process: Process,
    pub names: Vec<String>,
    pub roles: Vec<String>,
    pub nodes: Vec<Node>,
}

impl Local {
    pub fn start(args: &[&str]) -> Self {
        Self::start_with(args, &[])
    }

    pub fn start_with(args: &[&str], environment: &[(&str, &str)]) -> Self {
        let process = Process::spawn(&[&["local", "--free-ports"], args].concat(), environment);
        let mut local = Self { process, names: Vec::new(), roles: Vec::new(), nodes: Vec::new() };
        local.await_table();
        local
    }

    /// Without replicas, so that a busy machine cannot cause a failover.
    pub fn three_shards(args: &[&str]) -> Self {
        Self::start(&[&["--shards", "3", "--replicas", "0"], args].concat())
    }

    /// With a timeout so long that a busy machine causes no failover.
    pub fn calm(shards: &str, replicas: &str, args: &[&str]) -> Self {
        let shape = ["--shards", shards, "--replicas", replicas, "--failover-timeout-ms", "5000"];
        Self::start(&[&shape, args].concat())
    }

    /// The command ends when the change is done.
    pub fn start_scaling(&self, args: &str) -> Process {
        let command = format!("scale --port {} {args}", self.nodes[0].redis.port());
        Process::spawn(&Vec::from_iter(command.split(' ')), &[])
    }

    pub fn scale(&mut self, args: &str) {
        self.start_scaling(args).outcome().unwrap();
        self.await_table();
    }

    /// Ends a node as planned, and returns when its successor is in sync.
    pub fn replace(&mut self, node: usize) {
        let pid = self.nodes[node].pid;
        signal("TERM", pid);
        while self.nodes[node].pid == pid {
            self.await_table();
        }
    }

    /// How often each node has run the command.
    pub fn calls(&self, command: &str) -> Vec<usize> {
        self.nodes.iter().map(|node| node.calls(command)).collect()
    }

    /// How many slots each primary serves.
    pub fn shares(&self) -> Vec<usize> {
        self.nodes.iter().map(|node| node.metric("slots")).filter(|&slots| slots > 0).collect()
    }

    /// One is printed whenever the cluster is whole again.
    pub fn await_table(&mut self) {
        let mut lines = self.process.lines();
        lines.find(|line| line.starts_with("NAME")).expect("it ended without printing a table");
        (self.names, self.roles, self.nodes) = Default::default();
        for row in lines.take_while(|line| !line.is_empty()) {
            let cells: Vec<_> = row.split_whitespace().collect();
            let ports = std::array::from_fn(|nth| cells[4 + nth].parse().unwrap());
            self.names.push(cells[0].into());
            self.roles.push(cells[2].into());
            self.nodes.push(Node::new(cells[3].parse().unwrap(), ports));
        }
    }
}
