fn main() -> anyhow::Result<()> {
    cache_node::run()
}
