//! The node's figures for Prometheus. Workers count in their own memory; this adds up at a scrape.

use prometheus::{GaugeVec, IntCounterVec, IntGaugeVec, Opts, Registry, Result, TextEncoder};
use ringcache_store::Stats;

use crate::commands::COMMANDS;
use crate::credentials::Passwords;
use crate::node::Node;
use crate::routes::Role;

pub fn render(node: &Node, stats: &Stats) -> Result<String> {
    let page = Page(Registry::new_custom(Some("ringcache".into()), None)?);
    clients(&page, node)?;
    page.gauge(
        "topology_epoch",
        "The epoch that the node follows.",
        node.routes.borrow().epoch().map_or(0, |epoch| epoch.0),
    )?;
    if node.is_sidecar() {
        let outcomes =
            [("hit", node.total(|it| &it.near_hits)), ("miss", node.total(|it| &it.near_misses))];
        page.counters(
            "near_cache_reads_total",
            "Reads that the near cache was asked for.",
            "outcome",
            outcomes,
        )?;
    } else {
        store(&page, node, stats)?;
        hot_keys(&page, node)?;
        replication(&page, node)?;
        failover(&page, node)?;
    }
    TextEncoder.encode_to_string(&page.0.gather())
}

fn store(page: &Page, node: &Node, stats: &Stats) -> Result<()> {
    let budget = node.store.budget();
    let other = budget.used().saturating_sub(stats.item_bytes + stats.index_bytes);
    let uses = [("items", stats.item_bytes), ("index", stats.index_bytes), ("other", other)];
    page.gauges(
        "memory_used_bytes",
        "Counted memory.",
        "use",
        uses.map(|(name, bytes)| (name, bytes as u64)),
    )?;
    page.gauge(
        "memory_budget_bytes",
        "The counted memory at which eviction begins.",
        budget.limit() as u64,
    )?;
    page.gauge(
        "memory_limit_bytes",
        "All the memory that the node may take.",
        node.limits.memory_bytes as u64,
    )?;
    page.gauge("keys", "Keys held, as a primary or as a replica.", stats.keys)?;
    page.counter("hits_total", "Reads that found their key.", stats.hits)?;
    page.counter("misses_total", "Reads that did not find their key.", stats.misses)?;
    page.counter("evicted_keys_total", "Keys dropped to make room.", stats.evicted)?;
    page.counter("expired_keys_total", "Keys dropped at the end of their TTL.", stats.expired)
}

fn hot_keys(page: &Page, node: &Node) -> Result<()> {
    let help =
        "The hottest key's part of the node's reads, or of its writes, over the last seconds.";
    let (shares, top) =
        (GaugeVec::new(Opts::new("hottest_key_ratio", help), &["access"])?, node.hot_keys.top(1));
    for (access, is_write) in [("read", false), ("write", true)] {
        let hottest = top.iter().find(|key| key.is_write == is_write);
        shares.with_label_values(&[access]).set(hottest.map_or(0.0, |key| key.share));
    }
    page.0.register(Box::new(shares))
}

fn clients(page: &Page, node: &Node) -> Result<()> {
    let commands =
        || COMMANDS.iter().enumerate().filter(|(index, _)| node.total(|it| &it.calls[*index]) > 0);
    let calls =
        commands().map(|(index, command)| (command.name, node.total(|it| &it.calls[index])));
    let failed =
        commands().map(|(index, command)| (command.name, node.total(|it| &it.failed_calls[index])));
    page.counters("commands_total", "Commands run on this node.", "command", calls)?;
    page.counters(
        "command_errors_total",
        "Commands that ran and answered an error.",
        "command",
        failed,
    )?;
    page.counter(
        "forwarded_commands_total",
        "Commands routed to their owners.",
        node.total(|it| &it.forwarded),
    )?;
    page.counter(
        "merged_reads_total",
        "Forwarded reads that shared the reply to another.",
        node.total(|it| &it.merged_reads),
    )?;
    page.gauge("connections", "Clients connected.", node.clients.count() as u64)?;
    let outcomes = [
        ("accepted", node.total(|it| &it.accepted_connections)),
        ("rejected", node.total(|it| &it.rejected_connections)),
    ];
    page.0.register(Box::new(node.latencies.0.clone()))?;
    page.gauge(
        "passwords",
        "Passwords that it accepts: 2 during a rotation.",
        node.settings.passwords.as_ref().map_or(0, Passwords::count),
    )?;
    page.counter(
        "authentication_timeouts_total",
        "Clients closed for not giving the password in time.",
        node.total(|it| &it.unauthenticated_connections),
    )?;
    page.counters("connections_total", "Clients that connected.", "outcome", outcomes)
}

fn replication(page: &Page, node: &Node) -> Result<()> {
    let routes = node.routes.borrow().clone();
    let roles =
        [("primary", routes.is_primary()), ("replica", matches!(routes.role(), Role::Replica(_)))];
    page.gauges(
        "role",
        "1 for the role that the node has.",
        "role",
        roles.map(|(role, is)| (role, is.into())),
    )?;
    let lags = node.backlog.replica_lags();
    page.gauge("connected_replicas", "Replicas that this primary feeds.", lags.len() as u64)?;
    let lag = lags.into_iter().flatten().max().unwrap_or(0);
    page.gauge(
        "replication_lag_bytes",
        "Changes that the slowest replica has not acknowledged.",
        lag,
    )?;
    let syncs = [
        ("full", node.total(|it| &it.full_syncs)),
        ("resumed", node.total(|it| &it.resumed_syncs)),
    ];
    page.counters("syncs_total", "Times that a replica connected to this primary.", "kind", syncs)
}

fn failover(page: &Page, node: &Node) -> Result<()> {
    let is_leased = node.routes.borrow().is_primary() && node.fence.remaining().is_some();
    page.gauge("lease_held", "1 while it is a primary that may reply.", is_leased.into())?;
    page.counter(
        "switchovers_total",
        "Times that this node took over as planned.",
        node.total(|it| &it.switchovers),
    )?;
    page.gauge(
        "slots",
        "Slots whose requests run here.",
        node.routes.borrow().served().len() as u64,
    )?;
    let keys =
        [("kept", node.total(|it| &it.promotions)), ("lost", node.total(|it| &it.empty_starts))];
    page.counters("failovers_total", "Times that this node replaced a primary.", "keys", keys)
}

struct Page(Registry);

impl Page {
    fn counter(&self, name: &str, help: &str, value: u64) -> Result<()> {
        let counter = prometheus::IntCounter::new(name, help)?;
        counter.inc_by(value);
        self.0.register(Box::new(counter))
    }

    fn gauge(&self, name: &str, help: &str, value: u64) -> Result<()> {
        let gauge = prometheus::IntGauge::new(name, help)?;
        gauge.set(value as i64);
        self.0.register(Box::new(gauge))
    }

    fn counters<'a>(
        &self,
        name: &str,
        help: &str,
        label: &str,
        values: impl IntoIterator<Item = (&'a str, u64)>,
    ) -> Result<()> {
        let counters = IntCounterVec::new(Opts::new(name, help), &[label])?;
        values
            .into_iter()
            .for_each(|(text, value)| counters.with_label_values(&[text]).inc_by(value));
        self.0.register(Box::new(counters))
    }

    fn gauges<'a>(
        &self,
        name: &str,
        help: &str,
        label: &str,
        values: impl IntoIterator<Item = (&'a str, u64)>,
    ) -> Result<()> {
        let gauges = IntGaugeVec::new(Opts::new(name, help), &[label])?;
        values
            .into_iter()
            .for_each(|(text, value)| gauges.with_label_values(&[text]).set(value as i64));
        self.0.register(Box::new(gauges))
    }
}
