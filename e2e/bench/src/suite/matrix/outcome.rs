//! A cell's figures, and how they compare.

use crate::report::{BLANK, Spread, grouped, percent, verdict};

/// Of the rate of the loop that only answers.
const SHARE_OF_LIMIT: f64 = 0.9;

/// Operations per CPU-second, one figure for each round.
pub type Rates = Vec<f64>;

pub struct Outcome {
    pub cell: String,
    pub target: f64,
    pub ours: Rates,
    pub peers: Vec<(String, Rates)>,
    pub limit: Option<Rates>,
}

impl Outcome {
    pub const HEADINGS: [&str; 5] =
        ["requests", "ringcache", "best peer", "ratio (range)", "target"];

    pub fn ratio(&self) -> Option<Spread> {
        self.best_peer().map(|(_, rates)| self.ratio_to(rates))
    }

    pub fn row(&self) -> [String; 5] {
        let thousands = |rates: &Rates| match median(rates) / 1e3 {
            few @ ..100.0 => format!("{few:.1}"),
            many => grouped(many),
        };
        let ratio = self.ratio();
        let to_peer =
            ratio.iter().map(|it| verdict(&format!("{}x", self.target), it.median >= self.target));
        let to_limit = self.limit.iter().map(|rates| {
            let share = self.ratio_to(rates).median;
            verdict(&format!("{} of the limit", percent(share)), share >= SHARE_OF_LIMIT)
        });
        [
            self.cell.clone(),
            thousands(&self.ours),
            self.best_peer()
                .map_or(BLANK.into(), |(name, rates)| format!("{name} {}", thousands(rates))),
            ratio.as_ref().map_or(BLANK.into(), |it| {
                format!("{:.2}x ({:.2}–{:.2})", it.median, it.lowest, it.highest)
            }),
            Vec::from_iter(to_peer.chain(to_limit)).join("; "),
        ]
    }

    fn best_peer(&self) -> Option<&(String, Rates)> {
        self.peers.iter().max_by(|(_, a), (_, b)| median(a).total_cmp(&median(b)))
    }

    /// A machine's speed drifts, so a ratio only ever compares figures from one round.
    fn ratio_to(&self, theirs: &Rates) -> Spread {
        Spread::of(self.ours.iter().zip(theirs).map(|(ours, theirs)| ours / theirs))
    }
}

fn median(rates: &Rates) -> f64 {
    Spread::of(rates.iter().copied()).median
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_target_is_judged_against_the_best_peer_and_the_limit_apart() {
        let outcome = Outcome {
            cell: "SET".into(),
            target: 2.0,
            ours: vec![300e3, 380e3, 500e3],
            peers: vec![
                ("Valkey".into(), vec![100e3, 100e3, 900e3]),
                ("Redis".into(), vec![200e3; 3]),
            ],
            limit: Some(vec![400e3; 3]),
        };
        let verdicts = "2x: **missed**; 95% of the limit: met";
        assert_eq!(outcome.row(), ["SET", "380", "Redis 200", "1.90x (1.50–2.50)", verdicts]);
    }
}
