#!/usr/bin/env bash
# Each example finds its bugs within 1,000 seeds, passes 10,000 with its repairs, and writes nothing.
set -euo pipefail
regressions() { find examples/regressions -type f -exec cksum {} + | sort; }

cargo build --release --workspace --examples
before=$(regressions)
for example in deadline_cleanup sse_read_error init_hang session_pool wire_snapshot; do
    printf '\n%s\n' "$example"
    "${CARGO_TARGET_DIR:-target}/release/examples/$example"
done
diff <(echo "$before") <(regressions)
