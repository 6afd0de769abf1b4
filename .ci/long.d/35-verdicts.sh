#!/usr/bin/env bash
# `check` must find 95% of the planted defects, and fail no correct program. The labels are first
# confirmed without the simulator. tests/verdicts/README.md has the method.
set -euo pipefail
cargo build --quiet --release --workspace --bins
python3 -m unittest discover --quiet --start-directory tests/verdicts
tests/verdicts/confirm.py
tests/verdicts/measure.py --seeds 60 --binary "${CARGO_TARGET_DIR:-target}/release/sim-mcp"
