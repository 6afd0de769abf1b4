#!/usr/bin/env bash
# Our own client, proxy and server give no error in 100,000 seeds, spread over every revision,
# transport and topology, with all faults on.
set -euo pipefail
SIM_SEEDS=100000 SIM_JOBS="$(getconf _NPROCESSORS_ONLN)" SIM_REGRESSIONS=off \
    cargo test --release --workspace --test harness soak::our_own -- --nocapture
# And in 20,000 with authorization and tasks.
SIM_SEEDS=20000 SIM_JOBS="$(getconf _NPROCESSORS_ONLN)" SIM_REGRESSIONS=off \
    cargo test --release --workspace --test harness soak::with_tokens -- --nocapture
