//! The entry point for `main`, which needs a binary without libtest.

fn main() {
    // nextest asks each binary for its tests.
    let has = |flag| std::env::args().any(|argument| argument == flag);
    if has("--list") {
        if !has("--ignored") {
            println!("a_sweep_in_main_returns_its_summary: test");
        }
    } else if cfg!(all(target_os = "linux", target_env = "gnu")) {
        sim_tokio::isolate(a_sweep_in_main_returns_its_summary);
    }
}

fn a_sweep_in_main_returns_its_summary() {
    let summary = sim_tokio::sweep().seeds(0..4).run(|| async {
        let seed = sim_tokio::spawn("node", async { sim_core::ext::seed() }).await;
        assert_ne!(seed.unwrap(), 3);
    });
    assert_eq!((summary.seeds, summary.failed, summary.failures[0].seed), (4, 1, 3));
}
