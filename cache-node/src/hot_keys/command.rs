//! `cache-node hot-keys`.

use std::io::Write;

use anyhow::Context;
use tracing::warn;

use super::report::Report;
use crate::peer::{Host, Purpose, door, frame};

#[derive(clap::Args)]
pub struct Args {
    /// Any node, a Service or a sidecar, as HOST or HOST:PORT.
    host: Host,
    /// How many keys to show for reads, and again for writes.
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u8).range(1..=200))]
    count: u8,
    #[command(flatten)]
    keys: door::Keys,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    args.keys.check()?;
    let ask = async {
        let purpose = Purpose::ClusterHotKeys { count: args.count.into() };
        let (mut stream, _) = args.keys.knock(&args.host, None, purpose).await?;
        frame::receive_document::<Report>(&mut stream).await
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let report = runtime.block_on(ask).with_context(|| format!("cannot ask {}", args.host))?;
    report
        .silent
        .iter()
        .for_each(|name| warn!(name, "a node did not answer; its keys are left out"));
    let mut table =
        format!("{:<6} {:>10} {:>5} {:>2}  KEY\n", "ACCESS", "PER SECOND", "SHARD", "DB");
    for key in report.keys {
        let access = if key.is_write { "write" } else { "read" };
        let shard = key.shard.map_or("-".into(), |shard| shard.to_string());
        table += &format!(
            "{access:<6} {:>10.1} {shard:>5} {:>2}  {}\n",
            key.per_second, key.database, key.key
        );
    }
    Ok(std::io::stdout().write_all(table.as_bytes())?)
}
