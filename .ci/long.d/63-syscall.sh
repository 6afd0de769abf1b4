#!/usr/bin/env bash
# On the syscall host, the race behind a Go proxy must be found within 100 seeds, and programs must
# repeat by seed. Go under GC pressure gets 10,000 runs while other work competes for the processors.
set -euo pipefail
[ "$(uname -sm)" = "Linux x86_64" ] || { echo "skipped: the syscall host needs Linux on x86-64"; exit 0; }
SIM_TEST_LONG=1 cargo test --release --workspace --test command adopt::hosts
SIM_TEST_LONG=1 cargo test --release --workspace --test command adopt::runtimes -- --test-threads 1
SIM_TEST_RUNS=200 cargo test --release --workspace --test syscall runtimes::
for _ in $(seq "$(nproc)"); do
    yes >/dev/null &
done
trap 'kill $(jobs -p)' EXIT
SIM_TEST_RUNS=10000 cargo test --release --workspace --test syscall go_under_gc_pressure
