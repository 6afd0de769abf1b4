//! What a server offers, and the methods that are the same in both eras.

use std::collections::BTreeMap;
use std::rc::Rc;

use futures::future::LocalBoxFuture;
use futures::{FutureExt, TryFutureExt};
use serde_json::{Map, Value, json};

use super::context::{Call, Context};
use super::tasks;
use crate::Revision;
use crate::message::{RpcError, meta};

/// The most values that one completion may hold, by the specification.
const COMPLETION_LIMIT: usize = 100;

pub(super) type Handler = Rc<dyn Fn(Context) -> LocalBoxFuture<'static, Result<Value, RpcError>>>;
type Suggest = Rc<dyn Fn(&Value) -> Vec<String>>;

pub(super) fn handler<F, R>(handler: impl Fn(Context) -> F + 'static) -> Handler
where
    F: Future<Output = Result<R, RpcError>> + 'static,
    R: Into<Value>,
{
    Rc::new(move |context| handler(context).map_ok(|result| result.into()).boxed_local())
}

#[derive(Clone)]
struct Entry {
    /// The name, URI or URI template.
    key: String,
    listing: Value,
    handler: Handler,
}

#[derive(Clone, Default)]
struct List {
    /// In the order in which they were added, and are listed.
    entries: Vec<Entry>,
    positions: BTreeMap<String, usize>,
}

impl List {
    fn add(&mut self, field: &str, mut listing: Value, handler: Handler) {
        if listing.is_string() {
            listing = json!({field: listing});
        }
        let key = listing[field].as_str().unwrap_or_else(|| {
            panic!("a listing must be a string, or an object with the string {field:?}: {listing}")
        });
        let key = key.to_owned();
        meta::object(&mut listing).entry("name").or_insert(key.as_str().into());
        let position = *self.positions.entry(key.clone()).or_insert(self.entries.len());
        let entry = Entry { key, listing, handler };
        match self.entries.get_mut(position) {
            Some(older) => *older = entry,
            None => self.entries.push(entry),
        }
    }

    fn get(&self, key: &str) -> Option<&Entry> {
        self.positions.get(key).map(|position| &self.entries[*position])
    }

    /// A cursor is the key of its page's first entry, so it is good on any replica.
    fn page(&self, field: &str, call: &Call) -> Result<Value, RpcError> {
        let start = match &call.params["cursor"] {
            Value::Null => 0,
            cursor => (cursor.as_str().and_then(|key| self.positions.get(key).copied()))
                .ok_or_else(|| RpcError::invalid_params(format!("unknown cursor {cursor}")))?,
        };
        let mut entries = self.entries[start..].iter();
        let listings = entries.by_ref().take(call.server().page_size);
        let mut page = json!({field: listings.map(|entry| &entry.listing).collect::<Vec<_>>()});
        if let Some(next) = entries.next() {
            page["nextCursor"] = next.key.as_str().into();
        }
        Ok(page)
    }
}

#[derive(Clone, Default)]
pub(super) struct Catalog {
    tools: List,
    resources: List,
    templates: List,
    prompts: List,
    /// Whether a tool may run as a task.
    pub(super) has_tasks: bool,
    pub(super) other_tools: Option<Handler>,
    pub(super) completions: Option<Suggest>,
}

impl Catalog {
    pub(super) fn add_tool(&mut self, mut listing: Value, handler: Handler) {
        if listing.is_string() {
            listing = json!({"name": listing});
        }
        let schema = meta::object(&mut listing).entry("inputSchema");
        schema.or_insert_with(|| json!({"type": "object"}));
        self.has_tasks |= supports_tasks(&listing);
        self.tools.add("name", listing, handler);
    }

    pub(super) fn add_resource(&mut self, listing: Value, handler: Handler) {
        let has_variables = listing.as_str().is_some_and(|uri| uri.contains('{'));
        if has_variables || listing.get("uriTemplate").is_some() {
            self.templates.add("uriTemplate", listing, handler);
        } else {
            self.resources.add("uri", listing, handler);
        }
    }

    pub(super) fn add_prompt(&mut self, listing: Value, handler: Handler) {
        self.prompts.add("name", listing, handler);
    }

    pub(super) fn input_schema(&self, tool: &str) -> Option<&Value> {
        self.tools.get(tool).map(|entry| &entry.listing["inputSchema"])
    }

    pub(super) async fn answer(&self, call: Call) -> Result<Value, RpcError> {
        match call.method.as_str() {
            "tools/list" => self.tools.page("tools", &call),
            "resources/list" => self.resources.page("resources", &call),
            "resources/templates/list" => self.templates.page("resourceTemplates", &call),
            "prompts/list" => self.prompts.page("prompts", &call),
            "tools/call" => self.call_tool(call).await,
            "resources/read" => self.read_resource(call).await,
            "prompts/get" => self.get_prompt(call).await,
            "completion/complete" => Ok(self.complete(&call.params)),
            method if method.starts_with("tasks/") && self.has_tasks => {
                call.server().handle.1.answer(&call).await
            }
            method => Err(RpcError::method_not_found(method)),
        }
    }

    async fn call_tool(&self, call: Call) -> Result<Value, RpcError> {
        let name = text(&call.params, "name")?;
        let listed = self.tools.get(name).filter(|entry| {
            self.other_tools.is_none() || has_required_arguments(&entry.listing, &call.params)
        });
        let tool = (listed.map(|entry| &entry.handler).or(self.other_tools.as_ref()))
            .ok_or_else(|| RpcError::invalid_params(format!("unknown tool {name:?}")))?;
        let listing = listed.map_or(&Value::Null, |entry| &entry.listing);
        if listing["execution"]["taskSupport"] == "required" && !tasks::is_wanted(&call) {
            return Err(tasks::not_wanted(call.revision));
        }
        let (habits, tool, is_task) = (call.server().habits, tool.clone(), supports_tasks(listing));
        let work = async move |context: Context| {
            if is_task {
                context.become_task().await;
            }
            habits.before_tool(&context).await?;
            let result = tool(context).await?;
            let mut result =
                or_text(result, |text| json!({"content": [{"type": "text", "text": text}]}));
            habits.pad(&mut result);
            Ok(result)
        };
        call.run(|context| async move { work(context).await }.boxed_local()).await
    }

    async fn get_prompt(&self, call: Call) -> Result<Value, RpcError> {
        let name = text(&call.params, "name")?;
        let entry = (self.prompts.get(name))
            .ok_or_else(|| RpcError::invalid_params(format!("unknown prompt {name:?}")))?;
        for argument in entry.listing["arguments"].as_array().into_iter().flatten() {
            if argument["required"] == true {
                text(&call.params["arguments"], argument["name"].as_str().unwrap_or_default())?;
            }
        }
        Ok(or_text(
            call.run(&*entry.handler).await?,
            |text| json!({"messages": [{"role": "user", "content": {"type": "text", "text": text}}]}),
        ))
    }

    async fn read_resource(&self, mut call: Call) -> Result<Value, RpcError> {
        let uri = text(&call.params, "uri")?.to_owned();
        let found = self.resources.get(&uri).map(|entry| (entry, Map::new())).or_else(|| {
            self.templates
                .entries
                .iter()
                .find_map(|entry| Some((entry, variables(&entry.key, &uri)?)))
        });
        let Some((entry, variables)) = found else {
            let error = RpcError::new(RpcError::RESOURCE_NOT_FOUND, "resource not found");
            return Err(error.with_data(json!({"uri": uri})));
        };
        call.params["arguments"] = variables.into();
        let kind = entry.listing["mimeType"].as_str().unwrap_or("text/plain");
        let result = call.run(&*entry.handler).await?;
        Ok(or_text(
            result,
            |text| json!({"contents": [{"uri": uri, "mimeType": kind, "text": text}]}),
        ))
    }

    fn complete(&self, params: &Value) -> Value {
        let mut values = self.completions.as_ref().map_or_else(Vec::new, |suggest| suggest(params));
        let total = values.len();
        values.truncate(COMPLETION_LIMIT);
        json!({"completion": {"values": values, "total": total, "hasMore": total > values.len()}})
    }
}

pub(super) fn capabilities(revision: Revision) -> Value {
    let mut capabilities = json!({
        "tools": {"listChanged": true},
        "prompts": {"listChanged": true},
        "resources": {"listChanged": true, "subscribe": true},
        "logging": {},
    });
    if revision >= Revision::V2025_03_26 {
        capabilities["completions"] = json!({});
    }
    capabilities
}

pub(super) fn server_info() -> Value {
    // Not the crate's version: a release must not change the bytes, and so the digest, of a run.
    json!({"name": "sim-mcp", "version": "1"})
}

/// A member that must be a string.
pub(crate) fn text<'a>(object: &'a Value, name: &str) -> Result<&'a str, RpcError> {
    let text = object[name].as_str();
    text.ok_or_else(|| RpcError::invalid_params(format!("{name:?} must be a string")))
}

fn supports_tasks(tool: &Value) -> bool {
    matches!(tool["execution"]["taskSupport"].as_str(), Some("optional" | "required"))
}

fn has_required_arguments(tool: &Value, params: &Value) -> bool {
    let required = tool["inputSchema"]["required"].as_array().into_iter().flatten();
    required.filter_map(Value::as_str).all(|name| params["arguments"].get(name).is_some())
}

/// Returns `result` if it is an object. Anything else is treated as text, and `wrap` makes the
/// result.
fn or_text(result: Value, wrap: impl FnOnce(String) -> Value) -> Value {
    match result {
        Value::Object(_) => result,
        Value::String(text) => wrap(text),
        other => wrap(other.to_string()),
    }
}

/// Matches a URI against a template in which `{name}` stands for some text without a slash.
fn variables(mut template: &str, mut uri: &str) -> Option<Map<String, Value>> {
    let mut variables = Map::new();
    while let Some((literal, rest)) = template.split_once('{') {
        let (name, rest) = rest.split_once('}')?;
        uri = uri.strip_prefix(literal)?;
        let end = match rest.split('{').next() {
            None | Some("") => uri.len(),
            Some(following) => uri.find(following)?,
        };
        let value = Some(&uri[..end]).filter(|value| !value.is_empty() && !value.contains('/'))?;
        variables.insert(name.to_owned(), value.into());
        (template, uri) = (rest, &uri[end..]);
    }
    (template == uri).then_some(variables)
}
