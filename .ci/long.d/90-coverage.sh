#!/usr/bin/env bash
# It runs every test again, instrumented, which would take a cold CI past 50 minutes.
exec .ci/coverage
