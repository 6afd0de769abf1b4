#!/usr/bin/env bash
# `check` must find each of four published bugs within 100 seeds, and not in the fixed versions.
# Correct programs, and the official servers, must pass longer sweeps.
set -euo pipefail
SIM_TEST_LONG=1 cargo test --release --workspace --test command check:: -- --test-threads 1
