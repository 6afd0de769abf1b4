#!/usr/bin/env bash
# `check` must find 95% of the planted defects, and fail no correct program. The labels are first
# confirmed without the simulator. tests/verdicts/README.md has the method.
set -euo pipefail
# With a test among the targets, this shares its build with the other steps.
cargo build --quiet --release --workspace --bins --test command
python3 -m unittest discover --quiet --start-directory tests/verdicts
tests/verdicts/confirm.py
tests/verdicts/measure.py --seeds 60 --binary "${CARGO_TARGET_DIR:-target}/release/sim-mcp"
