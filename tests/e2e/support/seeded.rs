//! Randomness that a seed repeats.

use proptest::test_runner::{RngAlgorithm, TestRng};

use super::Helm;

/// A number from the environment, for a longer or another run.
pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect(name))
}

/// From `TILLERMAN_TEST_SEED`.
pub fn seeded(helm: Helm) -> TestRng {
    let seed = setting("TILLERMAN_TEST_SEED", 1);
    println!("seed {seed}");
    let bytes = [seed, helm as u64, 0, 0].map(u64::to_le_bytes).concat();
    TestRng::from_seed(RngAlgorithm::ChaCha, &bytes)
}
