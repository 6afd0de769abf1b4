#!/usr/bin/env bash
# The guest tests on every supported version of Python and Node. For each version, 30 seeds must
# give equal digests three times over, once from a cold start.
set -euo pipefail
SIM_TEST_LONG=1 cargo test --release --workspace --test guest -- --nocapture
