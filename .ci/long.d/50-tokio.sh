#!/usr/bin/env bash
# An rmcp client, an axum and reqwest gateway and an rmcp server: 1,000 seeds must give equal
# digests twice, on 2 jobs, and alone in either order. Then the fix of the sampling race must hold.
set -euo pipefail
GATEWAY_SEEDS=1000 cargo test --release --workspace --test tokio rmcp_through_a_gateway
SIM_SEEDS=1000 SIM_JOBS=2 cargo test --release --workspace --test tokio sampling_race
