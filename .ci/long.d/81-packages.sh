#!/usr/bin/env bash
# The wheel, the npm packages and the archive each install and check a server, with no Rust on the
# PATH. It tries the packages in the folder that it is given, or else builds them.
set -euo pipefail
root=$PWD
away=$(mktemp -d)
trap 'rm -rf "$away"' EXIT
packages=${1:-$away/packages}
(($# == 1)) || .ci/package "$packages"
packages=$(cd "$packages" && pwd)

# The users' PATH has only these. Python is asked where it is, since `python3` may be a script.
mkdir "$away/path"
ln -s "$(python3 -c 'import sys; print(sys.executable)')" "$away/path/python3"
ln -s "$(node -p process.execPath)" "$(command -v npm)" "$(command -v npx)" "$(command -v sh)" "$away/path"
as_user() { env PATH="$away/path" "$@"; }

fresh_folder() {
    printf -- '-- %s\n' "$1"
    mkdir "$away/$1"
    cd "$away/$1"
    cp "$root/tests/programs/check/notes.py" .
    echo '{"mcpServers": {"notes": {"command": "python3", "args": ["notes.py"]}}}' >mcp.json
}

# Takes the words that start the command.
checks_a_server() {
    as_user "$@" check server --seeds 5 --from mcp.json >output
    grep '1 of 3 tools' output
}

exits_with() {
    local status=0
    "${@:2}" || status=$?
    ((status == $1)) || { echo "status $status, not $1: ${*:2}"; exit 1; }
}

fresh_folder wheel
as_user python3 -m venv venv
as_user venv/bin/pip install --quiet --disable-pip-version-check --no-index --find-links "$packages" sim-mcp
checks_a_server venv/bin/sim-mcp

fresh_folder npm
echo '{"private": true}' >package.json
as_user npm install --silent --offline --no-audit --no-fund "$packages"/*.tgz
checks_a_server npx --offline sim-mcp
exits_with 2 as_user node_modules/.bin/sim-mcp run absent.toml
# The launcher passes a signal on. The server's answer shows that the binary had started by then.
mkfifo requests answers
PATH=$away/path node_modules/.bin/sim-mcp serve <requests >answers &
exec 3>requests 4<answers
echo '{"jsonrpc": "2.0", "id": 1, "method": "ping"}' >&3
read -r _ <&4
kill -TERM $!
# The answers end only when the binary does.
cat <&4
exec 3>&- 4<&-
exits_with 143 wait $!
rm -r node_modules/sim-mcp-*
exits_with 2 as_user node_modules/.bin/sim-mcp --version 2>output
grep 'is not installed' output

fresh_folder npm-global
as_user npm install --silent --offline --no-audit --no-fund --global --prefix "$PWD" "$packages"/*.tgz
checks_a_server bin/sim-mcp

# The action fetches the archive, here from a folder that is laid out like a release.
fresh_folder action
mkdir -p owner/name/releases/download
ln -s "$packages" owner/name/releases/download/v1.2.3
GITHUB_SERVER_URL=file://$PWD REPOSITORY=owner/name REF=v1.2.3 RUNNER_TEMP=$PWD GITHUB_PATH=$PWD/added \
    "$root/sim-mcp/cli/action.sh"
checks_a_server "$(cat added)/sim-mcp"
