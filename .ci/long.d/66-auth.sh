#!/usr/bin/env bash
# Four public bugs in authorization and tasks are confirmed without the simulator, and then found.
set -euo pipefail
SIM_TEST_LONG=1 cargo test --release --workspace --test command adopt::auth -- --test-threads 1
