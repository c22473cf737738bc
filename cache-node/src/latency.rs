//! How long requests take, from being read until their replies are ready, forwarding included.

use std::cell::Cell;
use std::time::Instant;

use prometheus::{HistogramOpts, HistogramVec};

use crate::batch::Request;

/// Of so many batches, one is timed on average. A clock would cost a short batch too much.
const GAP: u32 = 32;
const BUCKETS: [f64; 12] =
    [1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.1, 0.5, 1.0, 5.0];

pub struct Latencies(pub HistogramVec);

/// A worker's count down to the next batch that it times.
#[derive(Default)]
pub struct LatencySampling(Cell<u32>);

pub struct Timed {
    family: &'static str,
    began: Instant,
}

impl Latencies {
    pub fn new() -> Self {
        let help = "From reading a request until its reply is ready, for one batch in 32.";
        let options = HistogramOpts::new("request_duration_seconds", help).buckets(BUCKETS.into());
        Self(HistogramVec::new(options, &["family"]).expect("its names are valid"))
    }

    #[cold]
    pub fn record(&self, Timed { family, began }: Timed) {
        self.0.with_label_values(&[family]).observe(began.elapsed().as_secs_f64());
    }
}

impl LatencySampling {
    /// A batch's replies go out together, so any of its requests may stand for it.
    #[inline]
    pub fn sample(&self, batch: &[Request]) -> Option<Timed> {
        self.sample_as(|| {
            Some(batch.get(rand::random_range(0..batch.len().max(1)))?.command?.family)
        })
    }

    #[inline]
    pub fn sample_as(&self, family: impl FnOnce() -> Option<&'static str>) -> Option<Timed> {
        if self.0.replace(self.0.get().wrapping_sub(1)) > 0 {
            return None;
        }
        self.0.set(rand::random_range(0..2 * GAP - 1));
        Some(Timed { family: family()?, began: Instant::now() })
    }
}
