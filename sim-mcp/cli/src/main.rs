//! The `sim-mcp` command.

fn main() {}
