//! Ratios as dots on a logarithmic axis, in SVG.

const LABEL_WIDTH: f64 = 190.0;
const DOUBLING_WIDTH: f64 = 110.0;
const ROW_HEIGHT: usize = 17;
const TOP: usize = 52;
/// Ratios beyond the ends are drawn at them.
const AXIS: [f64; 6] = [0.25, 0.5, 1.0, 2.0, 4.0, 8.0];

/// Each row has a label and its ratios. No text may have a character that XML reserves.
pub fn draw(title: &str, rows: &[(String, Vec<f64>)]) -> String {
    let (least, most) = (AXIS[0], AXIS[AXIS.len() - 1]);
    let x = |ratio: f64| {
        (LABEL_WIDTH + (ratio.clamp(least, most) / least).log2() * DOUBLING_WIDTH).round()
    };
    let (width, height) = (x(most) + 24.0, TOP + rows.len() * ROW_HEIGHT);
    let mut parts = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="sans-serif" font-size="12">"#
        ),
        r#"<rect width="100%" height="100%" fill="white"/>"#.into(),
        format!(r#"<text x="8" y="16" font-weight="bold">{title}</text>"#),
    ];
    for ratio in AXIS {
        let (x, colour) = (x(ratio), if ratio == 1.0 { "black" } else { "lightgray" });
        parts.push(format!(r#"<text x="{x}" y="36" text-anchor="middle">{ratio}x</text>"#));
        parts.push(format!(r#"<path d="M{x} 40V{height}" stroke="{colour}"/>"#));
    }
    for ((label, ratios), y) in rows.iter().zip((TOP..).step_by(ROW_HEIGHT)) {
        let mut row = format!(r#"<text x="8" y="{}">{label}</text>"#, y + 4);
        row.extend(ratios.iter().map(|&ratio| {
            let colour = if ratio < 1.0 { "darkorange" } else { "steelblue" };
            format!(r#"<circle cx="{}" cy="{y}" r="4" fill="{colour}" opacity=".75"/>"#, x(ratio))
        }));
        parts.push(row);
    }
    parts.join("\n") + "\n</svg>\n"
}
