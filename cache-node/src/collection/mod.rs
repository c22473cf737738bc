//! Hashes, sets, sorted sets and lists, each as a sequence of entries.
//!
//! A small one is packed into its item, and searched from end to end. A large one is a rope.
//!
//! | | packed | in a rope |
//! | --- | --- | --- |
//! | list | element | the same |
//! | hash, set | pair, in the order of insertion | hash of the member 4, pair; sorted |
//! | sorted set | score 8, member; sorted | those, and then for each: `ff ff`, hash 4, pair with the score; sorted |
//!
//! A *pair* is the member after its length, and then the value.

mod edit;
mod score;
mod view;

pub use edit::{Draft, Edit};
pub use score::Score;
pub use view::{Collection, Pair};
