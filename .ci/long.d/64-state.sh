#!/usr/bin/env bash
# Lost updates and torn files are found in published and planted servers. Their repairs, and ten
# correct servers that keep state, pass 500 or 1,000 seeds.
set -euo pipefail
SIM_TEST_LONG=1 cargo test --release --workspace --test command adopt::state -- --test-threads 1
SIM_TEST_LONG=1 cargo test --release --workspace --test tokio serial_order::
