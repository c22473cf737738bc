//! The Markdown that the suites print.

pub mod chart;
pub mod machine;
mod spread;
mod table;

pub use self::spread::Spread;
pub use self::table::Table;

/// Fills a cell to which nothing applies.
pub const BLANK: &str = "–";

pub fn verdict(target: &str, met: bool) -> String {
    format!("{target}: {}", if met { "met" } else { "**missed**" })
}

/// Rounded to a whole number, with a comma between thousands.
pub fn grouped(number: f64) -> String {
    let mut text = format!("{number:.0}");
    let digits = text.bytes().filter(u8::is_ascii_digit).count();
    let length = text.len();
    (3..digits).step_by(3).for_each(|place| text.insert(length - place, ','));
    text
}

pub fn milliseconds(duration: std::time::Duration) -> String {
    format!("{:.1} ms", duration.as_secs_f64() * 1e3)
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

#[cfg(test)]
mod tests {
    #[test]
    fn thousands_are_grouped() {
        let texts = [0.0, 999.4, 999.6, 2e6, -123_456.0].map(super::grouped);
        assert_eq!(texts, ["0", "999", "1,000", "2,000,000", "-123,456"]);
    }
}
