#!/usr/bin/env bash
# The sampling race at full size, in a release build: failure counts over 2,000 seeds, none in
# 20,000 once fixed, 50 failing seeds shrunk, shards merged, and the golden digests that a debug
# build wrote. Then the search for the same race in the real TypeScript programs.
set -euo pipefail
SIM_TEST_LONG=1 cargo test --release --workspace --test command -- --nocapture race:: typescript
