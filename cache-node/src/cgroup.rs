//! The container's CPU limit. The machine's core count would be wrong in a pod without one.

use std::path::Path;

/// In whole cores, rounded up.
pub fn cpu_limit() -> Option<usize> {
    cpu_limit_under(Path::new("/sys/fs/cgroup"))
}

fn cpu_limit_under(root: &Path) -> Option<usize> {
    let read = |name: &str| std::fs::read_to_string(root.join(name)).ok();
    let version_1 = || Some(read("cpu/cpu.cfs_quota_us")? + " " + &read("cpu/cpu.cfs_period_us")?);
    let text = read("cpu.max").or_else(version_1)?;
    // No limit is spelt `max` or `-1`.
    let mut numbers =
        text.split_whitespace().map(|word| word.parse().ok().filter(|&n: &usize| n > 0));
    Some(numbers.next()??.div_ceil(numbers.next()??))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit_with(files: &[(&str, &str)]) -> Option<usize> {
        let root = tempfile::tempdir().unwrap();
        std::fs::create_dir(root.path().join("cpu")).unwrap();
        files.iter().for_each(|(name, text)| std::fs::write(root.path().join(name), text).unwrap());
        cpu_limit_under(root.path())
    }

    #[test]
    fn both_versions_of_cgroups_are_read() {
        let period = ("cpu/cpu.cfs_period_us", "100000\n");
        assert_eq!(limit_with(&[("cpu.max", "250000 100000\n")]), Some(3));
        assert_eq!(limit_with(&[("cpu.max", "max 100000\n")]), None);
        assert_eq!(limit_with(&[("cpu/cpu.cfs_quota_us", "25000\n"), period]), Some(1));
        assert_eq!(limit_with(&[("cpu/cpu.cfs_quota_us", "-1\n"), period]), None);
        assert_eq!(limit_with(&[]), None);
    }
}
