#!/usr/bin/env bash
# Six published servers do their real work against simulated APIs, the common HTTP libraries keep
# their https URLs, and a repaired server passes 500 seeds of API faults.
set -euo pipefail
SIM_TEST_LONG=1 cargo test --release --workspace --test command adopt::apis -- --test-threads 1
cargo test -p sim-tests --features https --test tokio apis::
