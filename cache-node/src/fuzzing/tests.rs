use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Choices, forwarder, owner, replica, subscriber};
use crate::forward::Lane;

fn input(most_bytes: usize) -> impl Strategy<Value = Vec<u8>> {
    vec(any::<u8>(), 0..most_bytes)
}

proptest! {
    // After a panic the node is in no state to try smaller inputs.
    #![proptest_config(ProptestConfig {
        cases: 300,
        max_shrink_iters: 0,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_frames_of_requests_are_answered_whole_or_byte_by_byte(input in input(400)) {
        owner::check(Lane::Requests, Choices::new(&input), 1);
        owner::check(Lane::Requests, Choices::new(&input), usize::MAX);
    }

    #[test]
    fn any_jobs_are_answered_whole_or_byte_by_byte(input in input(200)) {
        owner::check(Lane::Jobs, Choices::new(&input), 1);
        owner::check(Lane::Jobs, Choices::new(&input), usize::MAX);
    }

    #[test]
    fn any_subscriptions_count_the_same_whole_or_byte_by_byte(input in input(200)) {
        subscriber::check(Choices::new(&input), 1);
    }

    #[test]
    fn any_stream_leaves_the_same_copy_whole_or_byte_by_byte(input in input(200)) {
        replica::check(Choices::new(&input), 1);
    }

    #[test]
    fn a_forwarder_serves_on_after_any_answers(input in input(100)) {
        forwarder::check(Choices::new(&input), 1);
    }
}
