# Tries the action whenever it changes. Used from a checkout, it builds from source.
name: action
on:
  pull_request:
    paths: [action.yml, sim-mcp/cli/*.sh, .github/workflows/action.yml]
permissions:
  contents: read
jobs:
  demo:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: ./
      - run: sim-mcp demo
