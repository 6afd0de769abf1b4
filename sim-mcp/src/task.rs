//! What the client, the server and the checker share about MCP tasks.

use serde_json::Value;

/// The extension of 2026-07-28. In 2025-11-25 tasks are in the core.
pub(crate) const EXTENSION: &str = "io.modelcontextprotocol/tasks";
/// The key in `_meta` that ties a message to a task in 2025-11-25.
pub(crate) const RELATED: &str = "io.modelcontextprotocol/related-task";

/// The task that the result of a call announces, in either revision.
pub(crate) fn created(result: &Value) -> Option<&Value> {
    if result["resultType"] == "task" {
        Some(result)
    } else {
        // A tool's own result may have a member of that name.
        result.get("task").filter(|it| it.is_object() && result.get("content").is_none())
    }
}

pub(crate) fn is_final(status: &Value) -> bool {
    matches!(status.as_str(), Some("completed" | "failed" | "cancelled"))
}

/// Whether these capabilities, a client's or a server's, have the extension.
pub(crate) fn has_extension(capabilities: &Value) -> bool {
    capabilities["extensions"].get(EXTENSION).is_some()
}

/// Whether a server of 2025-11-25 with these capabilities runs tool calls as tasks.
pub(crate) fn takes_tool_calls(capabilities: &Value) -> bool {
    capabilities["tasks"]["requests"]["tools"].get("call").is_some()
}
