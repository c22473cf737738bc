//! A script's first line of options.

use crate::commands::{Error, quoted};

/// Whether a first line such as `#!lua flags=no-writes` forbids writes, and the code after it.
pub fn split(source: &[u8]) -> Result<(bool, &[u8]), Error> {
    let Some(rest) = source.strip_prefix(b"#!") else { return Ok((false, source)) };
    let end = rest.iter().position(|&byte| byte == b'\n').ok_or("ERR Invalid script shebang")?;
    let (line, mut is_read_only) = (String::from_utf8_lossy(&rest[..end]), false);
    let mut words = line.split_whitespace();
    let engine = words.next().unwrap_or_default();
    if engine != "lua" {
        return Err(format!(
            "ERR Unexpected engine in script shebang: {}",
            quoted(engine.as_bytes())
        )
        .into());
    }
    for option in words {
        let unknown = || format!("ERR Unknown lua shebang option: {}", quoted(option.as_bytes()));
        for flag in option.strip_prefix("flags=").ok_or_else(unknown)?.split_terminator(',') {
            match flag {
                "no-writes" => is_read_only = true,
                "allow-oom" | "allow-stale" | "no-cluster" | "allow-cross-slot-keys" => {}
                _ => {
                    return Err(format!(
                        "ERR Unexpected flag in script shebang: {}",
                        quoted(flag.as_bytes())
                    )
                    .into());
                }
            }
        }
    }
    Ok((is_read_only, &rest[end..]))
}
