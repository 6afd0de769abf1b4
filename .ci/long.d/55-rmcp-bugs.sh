#!/usr/bin/env bash
# Finds each known bug of rmcp afresh, and shrinks it to at most three departures.
set -euo pipefail
tests/rmcp/test 3.1.4 ::hunt --nocapture
tests/rmcp/test 3.16.0 ::hunt --nocapture
