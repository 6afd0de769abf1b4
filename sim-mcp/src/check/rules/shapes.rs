//! The members that each kind of result must have. Members that are not named here may hold anything.

use std::fmt;

use serde_json::Value;
use sim_core::Level;

use super::evidence::quote;
use crate::Revision;
use crate::check::rule::{V2024_11_05, V2025_03_26, V2025_06_18, V2025_11_25};
use Member::{Optional, Required};
use Shape::{Flag, List, Number, Object, OneOf, Text};

pub(super) enum Shape {
    Text,
    Flag,
    Number,
    OneOf(&'static [&'static str]),
    List(&'static Shape),
    Object(&'static [Member]),
    /// A block of content, whose shape depends on its `type`.
    Content,
    /// What a client sampled: a block, or from 2025-11-25 a list of them.
    Sampled,
    /// The contents of a resource, which are text or a blob.
    Contents,
    /// This shape in 2025-06-18 and 2025-11-25, and anything in the other revisions.
    Structured(&'static Shape),
}

pub(super) enum Member {
    Required(&'static str, Shape),
    Optional(&'static str, Shape),
}

const NAME: Member = Required("name", Text);
const TITLE: Member = Optional("title", Text);
const DESCRIPTION: Member = Optional("description", Text);
const MEDIA_TYPE: Member = Optional("mimeType", Text);
const NEXT_CURSOR: Member = Optional("nextCursor", Text);
const ROLE: Member = Required("role", OneOf(&["user", "assistant"]));

const OBJECT_SCHEMA: Shape = Object(&[
    Required("type", OneOf(&["object"])),
    Optional("properties", Object(&[])),
    Optional("required", List(&Text)),
]);
const HINTS: Shape = Object(&[
    Optional("readOnlyHint", Flag),
    Optional("destructiveHint", Flag),
    Optional("idempotentHint", Flag),
    Optional("openWorldHint", Flag),
]);
const TOOL: Shape = Object(&[
    NAME,
    TITLE,
    DESCRIPTION,
    Required("inputSchema", OBJECT_SCHEMA),
    Optional("outputSchema", Shape::Structured(&OBJECT_SCHEMA)),
    Optional("annotations", HINTS),
]);
const RESOURCE: Shape = Object(&[
    Required("uri", Text),
    NAME,
    TITLE,
    DESCRIPTION,
    MEDIA_TYPE,
    Optional("size", Number),
]);
const TEMPLATE: Shape =
    Object(&[Required("uriTemplate", Text), NAME, TITLE, DESCRIPTION, MEDIA_TYPE]);
const ARGUMENT: Shape = Object(&[NAME, DESCRIPTION, Optional("required", Flag)]);
const PROMPT: Shape = Object(&[NAME, TITLE, DESCRIPTION, Optional("arguments", List(&ARGUMENT))]);
const PROMPT_MESSAGE: Shape = Object(&[ROLE, Required("content", Shape::Content)]);
const COMPLETION: Shape = Object(&[
    Required("values", List(&Text)),
    Optional("total", Number),
    Optional("hasMore", Flag),
]);
const ROOT: Shape = Object(&[Required("uri", Text), Optional("name", Text)]);
const MEDIA: Shape = Object(&[Required("data", Text), Required("mimeType", Text)]);

/// The shape of the result of `method`, if the specification gives it members.
pub(super) fn of_result(method: &str) -> Option<Shape> {
    Some(match method {
        "initialize" => Object(&[
            Required("capabilities", Object(&[])),
            Required("serverInfo", Object(&[NAME, TITLE, Required("version", Text)])),
            Optional("instructions", Text),
        ]),
        "tools/list" => Object(&[Required("tools", List(&TOOL)), NEXT_CURSOR]),
        "tools/call" => Object(&[
            Required("content", List(&Shape::Content)),
            Optional("isError", Flag),
            Optional("structuredContent", Shape::Structured(&Object(&[]))),
        ]),
        "resources/list" => Object(&[Required("resources", List(&RESOURCE)), NEXT_CURSOR]),
        "resources/templates/list" => {
            Object(&[Required("resourceTemplates", List(&TEMPLATE)), NEXT_CURSOR])
        }
        "resources/read" => Object(&[Required("contents", List(&Shape::Contents))]),
        "prompts/list" => Object(&[Required("prompts", List(&PROMPT)), NEXT_CURSOR]),
        "prompts/get" => Object(&[Required("messages", List(&PROMPT_MESSAGE)), DESCRIPTION]),
        "completion/complete" => Object(&[Required("completion", COMPLETION)]),
        "sampling/createMessage" => Object(&[
            ROLE,
            Required("model", Text),
            Required("content", Shape::Sampled),
            Optional("stopReason", Text),
        ]),
        "elicitation/create" => Object(&[
            Required("action", OneOf(&["accept", "decline", "cancel"])),
            Optional("content", Object(&[])),
        ]),
        "roots/list" => Object(&[Required("roots", List(&ROOT))]),
        _ => return None,
    })
}

/// The revision that introduced a type of content, and its shape.
fn of_content(kind: &str) -> Option<(Revision, Shape)> {
    Some(match kind {
        "text" => (V2024_11_05, Object(&[Required("text", Text)])),
        "image" => (V2024_11_05, MEDIA),
        "resource" => (V2024_11_05, Object(&[Required("resource", Shape::Contents)])),
        "audio" => (V2025_03_26, MEDIA),
        "resource_link" => (V2025_06_18, RESOURCE),
        _ => return None,
    })
}

/// The worst way in which `result` departs from `shape`, if it does.
pub(super) fn flaw(result: &Value, shape: &Shape, revision: Revision) -> Option<(Level, String)> {
    let mut inspection = Inspection { revision, worst: None };
    inspection.inspect(result, shape, &Path::Root);
    inspection.worst
}

/// A place in a result, such as `result.tools[0].name`.
enum Path<'a> {
    Root,
    Member(&'a Path<'a>, &'a str),
    Item(&'a Path<'a>, usize),
}

impl fmt::Display for Path<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Path::Root => formatter.write_str("result"),
            Path::Member(parent, name) => write!(formatter, "{parent}.{name}"),
            Path::Item(parent, index) => write!(formatter, "{parent}[{index}]"),
        }
    }
}

struct Inspection {
    revision: Revision,
    worst: Option<(Level, String)>,
}

impl Inspection {
    fn note(&mut self, level: Level, problem: fmt::Arguments<'_>) {
        if self.worst.as_ref().is_none_or(|(worst, _)| level > *worst) {
            self.worst = Some((level, problem.to_string()));
        }
    }

    fn inspect(&mut self, value: &Value, shape: &Shape, path: &Path<'_>) {
        let expected = match (shape, value) {
            (Text, Value::String(_)) | (Flag, Value::Bool(_)) | (Number, Value::Number(_)) => {
                return;
            }
            (OneOf(words), Value::String(word)) if words.contains(&word.as_str()) => return,
            (List(shape), Value::Array(items)) => {
                for (index, item) in items.iter().enumerate() {
                    self.inspect(item, shape, &Path::Item(path, index));
                }
                return;
            }
            (Object(members), Value::Object(_)) => {
                return members.iter().for_each(|member| self.member(value, member, path));
            }
            (Shape::Sampled, _) if self.revision >= V2025_11_25 && value.is_array() => {
                return self.inspect(value, &List(&Shape::Sampled), path);
            }
            (Shape::Sampled, _)
                if value["type"] == "tool_use" || value["type"] == "tool_result" =>
            {
                return;
            }
            (Shape::Content | Shape::Sampled, Value::Object(_)) => {
                return self.content(value, path);
            }
            (Shape::Contents, Value::Object(_)) => {
                let body = if value["blob"].is_null() { "text" } else { "blob" };
                let members = [Required("uri", Text), MEDIA_TYPE, Required(body, Text)];
                return members.iter().for_each(|member| self.member(value, member, path));
            }
            (Shape::Structured(shape), _) => {
                if (V2025_06_18..=V2025_11_25).contains(&self.revision) {
                    self.inspect(value, shape, path);
                }
                return;
            }
            (Text, _) => "a string".to_owned(),
            (Flag, _) => "true or false".to_owned(),
            (Number, _) => "a number".to_owned(),
            (OneOf(words), _) => words.iter().map(quote).collect::<Vec<_>>().join(" or "),
            (List(_), _) => "an array".to_owned(),
            _ => "an object".to_owned(),
        };
        self.note(Level::Error, format_args!("{path} is {}, not {expected}", quote(value)));
    }

    fn member(&mut self, object: &Value, member: &Member, parent: &Path<'_>) {
        let (Required(name, shape) | Optional(name, shape)) = member;
        let path = Path::Member(parent, name);
        match (member, object.get(name)) {
            (Required(..), None) => self.note(Level::Error, format_args!("{path} is missing")),
            (Optional(..), None) => {}
            (Optional(_, Shape::Structured(_)), Some(Value::Null))
                if self.revision.is_stateless() => {}
            // Some SDKs read null as an absent member, and others refuse the whole result.
            (Optional(..), Some(Value::Null)) => {
                self.note(Level::Warning, format_args!("{path} is null instead of left out"));
            }
            (_, Some(value)) => self.inspect(value, shape, &path),
        }
    }

    fn content(&mut self, block: &Value, path: &Path<'_>) {
        let kind = &block["type"];
        let Some((introduced, shape)) = kind.as_str().and_then(of_content) else {
            let problem =
                format_args!("{path}.type is {}, which is no type of content", quote(kind));
            return self.note(Level::Error, problem);
        };
        if introduced > self.revision {
            let problem = format_args!("{path} has the type {kind}, which came with {introduced}");
            self.note(Level::Warning, problem);
        }
        self.inspect(block, &shape, path);
    }
}
