#!/usr/bin/env bash
# Prints this machine's platform as npm spells it, such as linux-x64. Packages are named after it.
case $(uname -sm) in
    "Linux x86_64") echo linux-x64 ;;
    "Linux aarch64") echo linux-arm64 ;;
    "Darwin x86_64") echo darwin-x64 ;;
    "Darwin arm64") echo darwin-arm64 ;;
    *) echo "sim-mcp has no package for $(uname -sm)" >&2 && exit 1 ;;
esac
