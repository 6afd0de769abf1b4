#!/usr/bin/env bash
# Finds each known bug of rmcp afresh, and shrinks it to at most three departures.
set -euo pipefail
PROFILE=release tests/rmcp/test 3.1.4 ::hunt --nocapture
PROFILE=release tests/rmcp/test 3.16.0 ::hunt --nocapture
