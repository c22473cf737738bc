//! One figure over several rounds.

#[derive(Debug, PartialEq)]
pub struct Spread {
    pub lowest: f64,
    pub median: f64,
    pub highest: f64,
}

impl Spread {
    /// Panics without at least one figure.
    pub fn of(figures: impl Iterator<Item = f64>) -> Self {
        let mut sorted: Vec<_> = figures.collect();
        sorted.sort_by(f64::total_cmp);
        let last = sorted.len() - 1;
        let median = sorted[last / 2].midpoint(sorted[last.div_ceil(2)]);
        Self { lowest: sorted[0], median, highest: sorted[last] }
    }

    /// "median (lowest–highest)".
    pub fn show(&self, format: impl Fn(f64) -> String) -> String {
        format!("{} ({}–{})", format(self.median), format(self.lowest), format(self.highest))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_is_the_middle_figure_or_between_the_middle_two() {
        let odd = Spread::of([9.0, 1.0, 2.0].into_iter());
        assert_eq!(odd, Spread { lowest: 1.0, median: 2.0, highest: 9.0 });
        assert_eq!(Spread::of([9.0, 1.0, 2.0, 4.0].into_iter()).median, 3.0);
    }
}
