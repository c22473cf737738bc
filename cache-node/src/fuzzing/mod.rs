//! What holds of a real node, whatever comes over a peer's link. The `peer` fuzz target and the
//! property tests both run these checks. See `docs/fuzzing.md`.

mod choices;
mod forwarder;
mod owner;
mod pipe;
#[cfg(test)]
mod regressions;
mod replica;
mod requests;
mod rig;
mod subscriber;
#[cfg(test)]
mod tests;
mod vocabulary;

use choices::Choices;

use crate::forward::Lane;

/// The first byte chooses the link, and the second how many bytes arrive at a time.
pub fn peer(input: &[u8]) {
    let mut choices = Choices::new(input);
    let (link, step) = (choices.byte() % 16, choices.pick(&[usize::MAX, 1, 7, 64]));
    match link {
        0..8 => owner::check(Lane::Requests, choices, step),
        8..11 => owner::check(Lane::Jobs, choices, step),
        11 => subscriber::check(choices, step),
        12..14 => replica::check(choices, step),
        _ => forwarder::check(choices, step),
    }
}
