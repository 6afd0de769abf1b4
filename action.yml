name: Set up sim-mcp
description: Put sim-mcp, the simulation tester for the Model Context Protocol, on the PATH
runs:
  using: composite
  steps:
    - shell: bash
      env:
        REPOSITORY: ${{ github.action_repository }}
        REF: ${{ github.action_ref }}
      run: '"$GITHUB_ACTION_PATH/sim-mcp/cli/action.sh"'
