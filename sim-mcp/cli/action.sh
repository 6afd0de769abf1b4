#!/usr/bin/env bash
# The GitHub Action. At the tag of a release it fetches that release's archive, and at any other
# ref it builds the action's own source. action.yml sets REPOSITORY and REF.
set -euo pipefail
here=$(dirname "$0")
root=$RUNNER_TEMP/sim-mcp
mkdir -p "$root/bin"

if [[ $REF =~ ^v[0-9]+\.[0-9]+\.[0-9]+$ ]]; then
    archive=sim-mcp-$("$here/platform.sh").tar.gz
    curl --fail --silent --show-error --location --retry 3 --output "$root/$archive" \
        "$GITHUB_SERVER_URL/$REPOSITORY/releases/download/$REF/$archive"
    tar -xzf "$root/$archive" -C "$root/bin" sim-mcp
else
    cargo install --locked --force --root "$root" --path "$here"
fi
"$root/bin/sim-mcp" --version
echo "$root/bin" >>"$GITHUB_PATH"
