#!/usr/bin/env bash
# 20,004 seeds over rmcp 3.16.0, in twelve set-ups. Any error that docs/findings.md does not list fails.
set -euo pipefail
SIM_SEEDS=1667 PROFILE=release tests/rmcp/test 3.16.0 sweeps:: --nocapture
