#!/usr/bin/env bash
# Garbled traffic, and damaged scenario, regression and shard files: none may cause a panic.
set -euo pipefail
PROPTEST_CASES=20000 SIM_TEST_LONG=1 \
    cargo test --release --workspace --test harness --test command -- garbled:: fuzz::
