//! The `error` member of a response.

use serde::Serialize;
use serde_json::Value;

/// A JSON-RPC error.
#[derive(Clone, Debug, PartialEq, Serialize, serde::Deserialize, thiserror::Error)]
#[error("{} ({code})", if message.is_empty() { "an error with no message" } else { message })]
pub struct RpcError {
    /// One of the constants of this type, or a code of the sender's own.
    pub code: i64,
    /// A sentence for people.
    pub message: String,
    /// Details for programs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<Value>,
}

impl RpcError {
    /// The bytes are not JSON.
    pub const PARSE_ERROR: i64 = -32700;
    /// The JSON is not an acceptable request.
    pub const INVALID_REQUEST: i64 = -32600;
    /// The method is unknown.
    pub const METHOD_NOT_FOUND: i64 = -32601;
    /// The parameters are wrong, or name an unknown tool, prompt or cursor.
    pub const INVALID_PARAMS: i64 = -32602;
    /// The receiver failed.
    pub const INTERNAL_ERROR: i64 = -32603;
    /// The resource is unknown. Handshake era only.
    pub const RESOURCE_NOT_FOUND: i64 = -32002;
    /// A required HTTP header is missing or unlike the body. Stateless era only.
    pub const HEADER_MISMATCH: i64 = -32020;
    /// The request needs a capability that the client did not declare. Stateless era only.
    pub const MISSING_CAPABILITY: i64 = -32021;
    /// The server does not speak the request's revision. Stateless era only.
    pub const UNSUPPORTED_VERSION: i64 = -32022;

    /// An error without data.
    pub fn new(code: i64, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: None }
    }

    /// Attaches details for programs.
    #[must_use]
    pub fn with_data(self, data: Value) -> Self {
        Self { data: Some(data), ..self }
    }

    /// An error with the code [`Self::INVALID_REQUEST`].
    pub fn invalid_request(message: impl Into<String>) -> Self {
        Self::new(Self::INVALID_REQUEST, message)
    }

    /// An error with the code [`Self::METHOD_NOT_FOUND`].
    pub fn method_not_found(method: &str) -> Self {
        Self::new(Self::METHOD_NOT_FOUND, format!("method not found: {method}"))
    }

    /// An error with the code [`Self::INVALID_PARAMS`].
    pub fn invalid_params(message: impl Into<String>) -> Self {
        Self::new(Self::INVALID_PARAMS, message)
    }

    /// An error with the code [`Self::INTERNAL_ERROR`].
    pub fn internal(message: impl Into<String>) -> Self {
        Self::new(Self::INTERNAL_ERROR, message)
    }
}
