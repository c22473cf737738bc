//! A sorted set's scores, as bytes that sort as the numbers do.

const SIGN: u64 = 1 << 63;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Score(pub [u8; 8]);

impl Score {
    /// The number must not be NaN.
    pub fn new(number: f64) -> Self {
        // Adding zero turns -0 into 0.
        let bits = (number + 0.0).to_bits();
        Self(if bits & SIGN == 0 { bits | SIGN } else { !bits }.to_be_bytes())
    }

    /// A plain set's members have no bytes, and score 1.
    pub fn read(bytes: &[u8]) -> Self {
        bytes.first_chunk().map_or_else(|| Self::new(1.0), |bytes| Self(*bytes))
    }

    pub fn number(self) -> f64 {
        let bits = u64::from_be_bytes(self.0);
        f64::from_bits(if bits & SIGN == 0 { !bits } else { bits & !SIGN })
    }

    /// The least that sorts after it.
    pub fn next(self) -> Self {
        Self((u64::from_be_bytes(self.0) + 1).to_be_bytes())
    }
}
