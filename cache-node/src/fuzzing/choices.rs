//! An input, read as a row of decisions. Past its end, each is the first that is on offer.

pub struct Choices(std::vec::IntoIter<u8>);

impl Choices {
    pub fn new(input: &[u8]) -> Self {
        Self(Vec::from(input).into_iter())
    }

    pub fn has_more(&self) -> bool {
        self.0.len() > 0
    }

    pub fn byte(&mut self) -> u8 {
        self.0.next().unwrap_or(0)
    }

    pub fn below(&mut self, end: usize) -> usize {
        let high = if end > 256 { self.byte() } else { 0 };
        usize::from(u16::from_be_bytes([high, self.byte()])) % end
    }

    pub fn one_in(&mut self, times: usize) -> bool {
        self.below(times) == times - 1
    }

    pub fn pick<T: Copy>(&mut self, among: &[T]) -> T {
        among[self.below(among.len())]
    }

    pub fn bytes(&mut self, most: usize) -> Vec<u8> {
        let len = self.below(most + 1);
        self.0.by_ref().take(len).collect()
    }

    /// Small, or at the edge of a type.
    pub fn number(&mut self) -> u64 {
        match self.byte() {
            small @ 0..192 => u64::from(small % 8),
            near => (1u64 << self.below(64) << (near & 1)).wrapping_sub(u64::from(near >> 1 & 1)),
        }
    }
}
