//! Answers from the examples and schemas of an OpenAPI 3 or Swagger 2 document.

use std::sync::OnceLock;

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value, json};

use super::{ApiReply, ApiRequest};
use crate::arguments::{Arguments, Tag};
use crate::{Style, fields};

const METHODS: [&str; 7] = ["get", "put", "post", "delete", "options", "head", "patch"];
/// Deeper than this, an object gets only the properties that it requires.
const OPTIONAL_DEPTH: usize = 5;
const MOST_DEPTH: usize = 24;
/// Schemas that refer to each other can describe a value of any size.
const MOST_VALUES: usize = 20_000;

#[derive(Debug)]
pub(super) struct OpenApi {
    root: Value,
    /// The paths of its servers, which come before those of the operations.
    bases: Vec<String>,
    operations: Vec<Operation>,
}

#[derive(Debug)]
struct Operation {
    method: &'static str,
    path: String,
    /// Made on first use, since a document may have thousands.
    reply: OnceLock<Result<ApiReply, String>>,
}

impl OpenApi {
    pub(super) fn new(root: Value) -> Result<OpenApi, String> {
        let mut document = OpenApi { root, bases: Vec::new(), operations: Vec::new() };
        let mut operations = Vec::new();
        for (path, item) in document.root["paths"].as_object().into_iter().flatten() {
            let item = document.resolve(item).map_err(|problem| format!("{path}: {problem}"))?;
            let methods = METHODS.into_iter().filter(|method| item.get(method).is_some());
            let operation =
                |method| Operation { method, path: path.clone(), reply: OnceLock::new() };
            operations.extend(methods.map(operation));
        }
        if operations.is_empty() {
            return Err("the document has no operation under `paths`".into());
        }
        let servers = document.root["servers"].as_array().into_iter().flatten();
        let urls = servers.map(|server| &server["url"]).chain([&document.root["basePath"]]);
        let path = |url: &str| {
            let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
            rest.find('/').map_or("", |start| &rest[start..]).trim_end_matches('/').to_owned()
        };
        document.bases = urls.filter_map(Value::as_str).map(path).chain([String::new()]).collect();
        document.operations = operations;
        Ok(document)
    }

    pub(super) fn answer(&self, request: &ApiRequest) -> Result<ApiReply, String> {
        let fitting = self.operations.iter().filter(|operation| {
            let is_at = |base| fits(&format!("{base}{}", operation.path), request.path());
            operation.method.eq_ignore_ascii_case(&request.method) && self.bases.iter().any(is_at)
        });
        // `/users/me` goes before `/users/{id}`.
        if let Some(operation) = fitting.min_by_key(|it| it.path.matches('{').count()) {
            return operation.reply.get_or_init(|| self.reply(operation)).clone();
        }
        let name =
            |it: &Operation| format!("{} {}{}", it.method.to_uppercase(), self.bases[0], it.path);
        let wanted = format!("{} {}", request.method, crate::wire::shorten(request.path(), 200));
        let nearest =
            self.operations.iter().map(name).min_by_key(|it| strsim::levenshtein(it, &wanted));
        Err(format!("the nearest operation is {}", nearest.unwrap_or_default()))
    }

    /// The operation's first successful response, from an example or else from its schema.
    fn reply(&self, Operation { method, path, .. }: &Operation) -> Result<ApiReply, String> {
        let responses = &self.resolve(&self.root["paths"][path])?[method]["responses"];
        let all = responses.as_object().into_iter().flatten();
        let successes = all.filter(|(code, _)| code.starts_with('2') || *code == "default");
        let first = successes.min_by_key(|(code, _)| *code);
        let (code, response) = first.ok_or("its operation has no successful response")?;
        let (status, response) = (code.parse().unwrap_or(200), self.resolve(response)?);
        let offered = response["content"].as_object().or(response["examples"].as_object());
        let offered = offered.into_iter().flatten().min_by_key(|(kind, _)| !kind.contains("json"));
        let (kind, mut value) = match offered {
            Some((kind, media)) if response.get("content").is_some() => {
                (&**kind, self.body(media)?)
            }
            Some((kind, example)) => (&**kind, example.clone()),
            None if response.get("schema").is_some() => ("application/json", self.body(response)?),
            None => return Ok(ApiReply::new(status, "")),
        };
        make_last_page(&mut value);
        let kind = if kind.contains('*') { "application/json" } else { kind };
        let text = value.as_str().filter(|_| !kind.contains("json"));
        let body = text.map_or_else(|| value.to_string(), String::from);
        Ok(ApiReply::new(status, body).with_header("content-type", kind))
    }

    fn body(&self, media: &Value) -> Result<Value, String> {
        let named = media["examples"].as_object().and_then(|all| all.values().next());
        let named = named.map(|it| self.resolve(it)).transpose()?.and_then(|it| it.get("value"));
        match (media.get("example").or(named), media.get("schema")) {
            (Some(example), _) => Ok(example.clone()),
            (None, Some(schema)) => self.sample(schema, 0, &mut { MOST_VALUES }),
            (None, None) => Err("its response has no example and no schema".into()),
        }
    }

    fn resolve<'a>(&'a self, mut value: &'a Value) -> Result<&'a Value, String> {
        for _ in 0..MOST_DEPTH {
            let Some(reference) = value["$ref"].as_str() else { return Ok(value) };
            let pointer =
                reference.strip_prefix('#').map(|it| percent_decode_str(it).decode_utf8_lossy());
            let target = pointer.and_then(|pointer| self.root.pointer(&pointer));
            value =
                target.ok_or_else(|| format!("the reference {reference:?} is not in this file"))?;
        }
        Err("its references go round in a circle".into())
    }

    /// A value for `schema`, with the examples of its parts wherever it has any.
    fn sample(&self, schema: &Value, depth: usize, budget: &mut usize) -> Result<Value, String> {
        *budget = budget.checked_sub(1).ok_or("its schema describes too large a value")?;
        let schema = self.resolve(schema)?;
        let given = [
            &schema["example"],
            &schema["examples"][0],
            &schema["const"],
            &schema["default"],
            &schema["enum"][0],
        ];
        if let Some(given) = given.into_iter().find(|it| !it.is_null()) {
            return Ok(given.clone());
        }
        if depth > MOST_DEPTH {
            return Ok(Value::Null);
        }
        let (is_shallow, mut object) = (depth < OPTIONAL_DEPTH, Map::new());
        let mut sample = |part: &Value| self.sample(part, depth + 1, budget);
        let choices = schema["oneOf"].as_array().or(schema["anyOf"].as_array());
        let choice = choices.and_then(|all| all.iter().min_by_key(|it| it["type"] == "null"));
        for part in schema["allOf"].as_array().into_iter().flatten().chain(choice) {
            match sample(part)? {
                Value::Object(more) => object.extend(more),
                other => return Ok(other),
            }
        }
        let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
        for (name, property) in schema["properties"].as_object().into_iter().flatten() {
            let is_required = required.iter().any(|known| known == name);
            // `make_last_page` would only set an optional cursor to null, which its schema may
            // forbid, and does not look inside arrays.
            if property["type"] != "boolean" && names_next_page(name) {
                object.extend(is_required.then(|| (name.clone(), Value::Null)));
            } else if is_shallow || is_required {
                object.insert(name.clone(), sample(property)?);
            }
        }
        let kinds =
            schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), |it| it);
        Ok(match kinds.iter().filter_map(Value::as_str).find(|kind| *kind != "null") {
            Some("array") => {
                let count = schema["minItems"].as_u64().unwrap_or(0).max(is_shallow.into());
                (0..count).map(|_| sample(&schema["items"])).collect::<Result<_, _>>()?
            }
            Some("boolean") => false.into(),
            Some(kind @ ("string" | "number" | "integer")) => scalar(schema, kind),
            _ => object.into(),
        })
    }
}

/// Clears the cursors and flags that lead to a next page. Every request gets the same answer, so a
/// program that followed them would never finish.
fn make_last_page(value: &mut Value) {
    let Value::Object(fields) = value else { return };
    for (name, field) in fields {
        let has = |word: &str| fields::words(name).iter().any(|it| it == word);
        match field {
            Value::Bool(flag) if has("more") || has("truncated") || names_next_page(name) => {
                *flag = false;
            }
            Value::Bool(flag) if has("last") => *flag = true,
            _ if names_next_page(name) => *field = Value::Null,
            _ => make_last_page(field),
        }
    }
}

/// Whether `name` is such as `next`, `end_cursor` or `nextPageToken`, and not `next_payment`.
fn names_next_page(name: &str) -> bool {
    const PLACES: [&str; 8] = ["next", "page", "token", "url", "uri", "link", "offset", "marker"];
    let words = fields::words(name);
    let has = |word: &str| words.iter().any(|it| it == word);
    let ends_in_place = words.last().is_some_and(|last| PLACES.contains(&last.as_str()));
    has("cursor") || has("continuation") || (has("next") && ends_in_place)
}

/// A string or a number within the bounds and the format of `schema`.
fn scalar(schema: &Value, kind: &str) -> Value {
    let wrapped = json!({"type": "object", "required": ["value"], "properties": {"value": schema}});
    let tag = Tag { text: "example".into(), number: 1 };
    let made = Arguments::new(&wrapped).ok().and_then(|it| it.generate(Style::Plain, &tag));
    let made = made.map(|mut it| it["value"].take()).filter(|value| !value.is_null());
    made.unwrap_or(if kind == "string" { tag.text.into() } else { 1.into() })
}

/// Whether `path` is one of those that `template`, such as `/users/{id}.json`, stands for.
fn fits(template: &str, path: &str) -> bool {
    let [template, path] =
        [template, path].map(|it| Vec::from_iter(it.trim_end_matches('/').split('/')));
    let part_fits = |(wanted, part): (&&str, &&str)| match (wanted.find('{'), wanted.rfind('}')) {
        (Some(start), Some(end)) => {
            let rest = part.strip_prefix(&wanted[..start]);
            rest.and_then(|it| it.strip_suffix(&wanted[end + 1..])).is_some_and(|it| !it.is_empty())
        }
        _ => wanted == part,
    };
    template.len() == path.len() && template.iter().zip(&path).all(part_fits)
}
