//! A deterministic executor, virtual clock, seed sweeper and shrinker for async Rust.
