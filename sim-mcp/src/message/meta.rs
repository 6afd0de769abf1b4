//! Keys of the `_meta` object.

use serde_json::{Map, Value};

pub(crate) const PROGRESS_TOKEN: &str = "progressToken";
pub(crate) const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
pub(crate) const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
pub(crate) const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
pub(crate) const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
pub(crate) const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
pub(crate) const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";

/// Sets `_meta[key]` in parameters or a result. If `target` or its `_meta` is not an object, it is
/// replaced by one.
pub(crate) fn set(target: &mut Value, key: &str, value: impl Into<Value>) {
    let meta = object(target).entry("_meta").or_insert(Value::Null);
    object(meta).insert(key.to_owned(), value.into());
}

/// The members of `value`, which becomes an empty object if it is anything else.
pub(crate) fn object(value: &mut Value) -> &mut Map<String, Value> {
    if !value.is_object() {
        *value = Map::new().into();
    }
    value.as_object_mut().expect("it was just made an object")
}
