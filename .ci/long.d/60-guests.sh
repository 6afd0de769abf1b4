#!/usr/bin/env bash
# The guest tests on every supported version of Python (3.10 to 3.15) and Node (20 to 26), with the
# parity suite and the self-test. For each version, 30 seeds must give equal digests three times
# over, once from a cold start.
set -euo pipefail
SIM_TEST_LONG=1 cargo test --release --workspace --test guest -- --nocapture
