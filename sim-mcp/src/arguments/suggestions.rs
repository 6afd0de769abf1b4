//! The values that a schema's author suggests.

use serde_json::Value;

use super::shape::{Shape, list};

/// A longer quotation is prose, not a value.
const MAX_QUOTED_BYTES: usize = 200;
/// Only the start of a description is searched.
const MAX_DESCRIPTION_CHARS: usize = 2000;

/// The defaults, the examples, and the values quoted in the descriptions, in that order.
pub(super) fn all(shape: &Shape) -> Vec<Value> {
    let given = shape.all("default").chain(shape.all("examples").flat_map(list));
    let given = given.chain(shape.all("example")).filter(|value| !value.is_null()).cloned();
    let is_text = shape.types().contains(&"string");
    let quotations = shape.all("description").filter_map(Value::as_str).flat_map(quoted);
    let value = |text: &str| if is_text { Some(text.into()) } else { text.parse().ok() };
    given.chain(quotations.filter_map(value)).collect()
}

/// Whether `schema` has a default or an example. A description is too weak a reason to fill in
/// an optional field.
pub(super) fn has_own(schema: &Value) -> bool {
    ["default", "examples", "example"].iter().any(|keyword| !schema[keyword].is_null())
}

/// The parts of `description` in single quotes, double quotes or backticks.
fn quoted(description: &str) -> Vec<&str> {
    let mut found = Vec::new();
    let mut open: Option<(char, usize)> = None;
    for (at, mark) in description.char_indices().take(MAX_DESCRIPTION_CHARS) {
        if !matches!(mark, '\'' | '"' | '`') {
            continue;
        }
        // An apostrophe touches a letter on the side where a quotation mark does not.
        let can_open = !description[..at].ends_with(char::is_alphanumeric);
        let can_close = !description[at + 1..].starts_with(char::is_alphanumeric);
        match open {
            Some((opening, start)) if opening == mark && can_close => {
                found.push(&description[start..at]);
                open = None;
            }
            None if can_open => open = Some((mark, at + 1)),
            _ => {}
        }
    }
    found.retain(|text| (1..=MAX_QUOTED_BYTES).contains(&text.len()));
    found
}
