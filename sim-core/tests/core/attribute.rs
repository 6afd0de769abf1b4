//! `#[sim_core::test]`, as users write it.

use std::time::Duration;

use proptest::prelude::*;
use sim_core::time::{Instant, sleep};

#[sim_core::test]
async fn a_test_runs_on_virtual_time() {
    sleep(Duration::from_secs(3600)).await;
    assert_eq!(Instant::now().since_start(), Duration::from_secs(3600));
}

#[sim_core::test(seeds = 20, steps = 1000)]
async fn inputs_come_from_strategies(#[strategy = 1..5_u64] naps: u64, _flag: bool) {
    assert!((1..5).contains(&naps));
}

#[derive(Debug)]
struct Opaque(u8);

#[sim_core::test(seeds = 20)]
async fn an_input_need_not_be_serde(
    #[strategy = (0..9_u8).prop_map(Opaque)] input: Opaque,
) -> Result<(), String> {
    if input.0 < 9 { Ok(()) } else { Err(format!("{input:?}")) }
}

#[sim_core::test(seeds = 20, expect = "deadlock:main")]
async fn a_known_bug_passes() {
    std::future::pending::<()>().await;
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(20))]

    #[test]
    fn a_simulation_runs_inside_proptest(seed: u64, seconds in 0..100_u64) {
        let outcome = sim_core::run(seed, || sleep(Duration::from_secs(seconds)));
        prop_assert_eq!(outcome.elapsed.as_secs(), seconds);
        outcome.into_result()?;
    }
}
