//! The hardware and kernel that the figures belong to.

use std::fs;

use anyhow::Result;

use crate::server::process::{field, size_field};

pub fn describe() -> Result<String> {
    let cpus = fs::read_to_string("/proc/cpuinfo")?;
    let model = field(&cpus, "model name").unwrap_or(std::env::consts::ARCH);
    let cores = cpus.lines().filter(|line| line.starts_with("processor")).count();
    let is_virtual = field(&cpus, "flags").is_some_and(|flags| flags.contains("hypervisor"));
    let memory_gib = size_field("/proc/meminfo", "MemTotal")? as f64 / f64::from(1 << 30);
    let kernel = fs::read_to_string("/proc/sys/kernel/osrelease")?;
    // The file lists every mode, with the current one in brackets.
    let modes = fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled");
    let modes = modes.unwrap_or_default();
    let huge_pages = modes.split(['[', ']']).nth(1).unwrap_or("never");
    Ok(format!(
        "{model}, {cores} {}cores, {memory_gib:.0} GiB, Linux {}, transparent huge pages: {huge_pages}.",
        if is_virtual { "virtual " } else { "" },
        kernel.trim(),
    ))
}
