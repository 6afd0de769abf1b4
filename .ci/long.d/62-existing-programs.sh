#!/usr/bin/env bash
# Flaky tests must pass on their own, fail under `check test` within 50 seeds, and pass 200 once
# repaired, under each test runner. Two suites of 200 tests must show their five flaky ones. A Go
# proxy, run live, must show the race of the server behind it.
set -euo pipefail
SIM_TEST_LONG=1 cargo test --release --workspace --test command adopt:: -- --test-threads 1 \
    --skip adopt::apis --skip adopt::auth --skip adopt::hosts --skip adopt::runtimes --skip adopt::state
