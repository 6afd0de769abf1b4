//! Generates the arguments of a call from a JSON Schema.
//!
//! The generator follows the keywords that say what a value must be, and the `jsonschema` crate
//! judges the result. Each value that the validator refuses is replaced by the next candidate for
//! its place, while the accepted values stay. That search also satisfies the keywords that only
//! say what a value must not be, such as `not`, `oneOf` and a look-ahead in a pattern.
//!
//! A string is *free* if it has no known `format`, and its name suggests none. The `formats`
//! module lists the names that do.

mod build;
mod document;
mod formats;
mod number;
mod pattern;
mod shape;
mod suggestions;
#[cfg(test)]
mod tests;
mod text;

use std::collections::BTreeSet;
use std::sync::Arc;

use jsonschema::{Draft, Validator};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::build::Builder;
use self::document::Document;

/// How many times the refused values are replaced before a plainer style is tried.
const MAX_ROUNDS: usize = 24;

/// The kind of arguments that a call gets from its tool's schema.
///
/// Arguments are valid in every style. Where the schema forbids what a style asks for, that part
/// of the arguments is plain.
///
/// ```
/// use sim_mcp::Style;
///
/// assert_eq!(serde_json::from_str::<Style>(r#""unicode""#).unwrap(), Style::Unicode);
/// assert!(Style::ALL.contains(&Style::Edge));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Style {
    /// The required fields only, with short ASCII text and small numbers.
    Plain,
    /// The schema's defaults and examples, and the values quoted in its descriptions.
    Suggested,
    /// The optional fields too.
    Optional,
    /// Text with characters of two, three and four bytes.
    Unicode,
    /// About 200 KB of mostly multi-byte text, and a long array. Numbers stay small.
    Large,
    /// Zero, bounds up to 100, empty strings and empty arrays, in the optional fields too.
    Edge,
}

impl Style {
    /// Every style.
    pub const ALL: &[Self] =
        &[Self::Plain, Self::Suggested, Self::Optional, Self::Unicode, Self::Large, Self::Edge];
}

/// Identifies one call in its arguments.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Tag {
    /// Goes into every free string. A string too short for it gets its last characters.
    pub(crate) text: String,
    /// Small, and different for each call of a run. It varies all the other values.
    pub(crate) number: u64,
}

/// A compiled schema, which generates and judges the arguments of one tool.
#[derive(Clone, Debug)]
pub(crate) struct Arguments {
    document: Arc<Document>,
    validator: Arc<Validator>,
}

/// One way to look for valid arguments.
#[derive(Clone, Copy, PartialEq)]
struct Strategy {
    style: Style,
    fills_optional: bool,
    /// The candidate with which every value starts.
    first_attempt: u64,
}

impl Arguments {
    /// Compiles `schema`, or says why it is unusable. No reference is fetched.
    pub(crate) fn new(schema: &Value) -> Result<Self, String> {
        let document = Document::new(schema)?;
        let schema = &document.root;
        // Servers commonly assert formats, although JSON Schema makes that optional.
        let options = || jsonschema::options().offline().should_validate_formats(true);
        // MCP named no default dialect before 2025-11-25, so an unlabelled schema may be older.
        let older: &[Draft] =
            if schema.get("$schema").is_none() { &[Draft::Draft7, Draft::Draft4] } else { &[] };
        let validator = options().build(schema).or_else(|error| {
            let build = |draft: &Draft| options().with_draft(*draft).build(schema).ok();
            older.iter().find_map(build).ok_or_else(|| match error.instance_path().as_str() {
                "" => format!("the schema is invalid: {error}"),
                path => format!("the schema is invalid at {path}: {error}"),
            })
        })?;
        Ok(Self { document: Arc::new(document), validator: Arc::new(validator) })
    }

    /// Whether `arguments` are valid, formats included.
    pub(crate) fn accepts(&self, arguments: &Value) -> bool {
        self.validator.is_valid(arguments)
    }

    /// A valid object that is as near to `style` as the schema allows, if one is found.
    ///
    /// The result depends on the schema, `style` and `tag` alone.
    pub(crate) fn generate(&self, style: Style, tag: &Tag) -> Option<Value> {
        let required = |style| Strategy { style, fills_optional: false, first_attempt: 0 };
        let all = |style| Strategy { fills_optional: true, ..required(style) };
        let search = |strategy| self.search(strategy, tag);
        let styled = match style {
            Style::Plain | Style::Suggested => None,
            Style::Optional | Style::Edge => search(all(style)),
            // If no required field takes free text, an optional field may.
            Style::Unicode | Style::Large => match search(required(style)) {
                Some(found) if found.has_styled_text => Some(found),
                found => search(all(style)).filter(|found| found.has_styled_text).or(found),
            },
        };
        let mut fallbacks = [
            required(Style::Plain),
            required(Style::Suggested),
            Strategy { first_attempt: 1, ..required(Style::Plain) },
            Strategy { first_attempt: 2, ..required(Style::Plain) },
        ];
        if style == Style::Suggested {
            fallbacks.swap(0, 1);
        }
        Some(styled.or_else(|| fallbacks.into_iter().find_map(search))?.arguments)
    }

    fn search(&self, strategy: Strategy, tag: &Tag) -> Option<Found> {
        let mut builder = Builder::new(&self.document, strategy, tag);
        for _ in 0..MAX_ROUNDS {
            let found = builder.build()?;
            let errors = self.validator.iter_errors(&found.arguments);
            let refused: BTreeSet<_> =
                errors.map(|error| error.instance_path().as_str().to_owned()).collect();
            if refused.is_empty() {
                return Some(found);
            }
            builder.refuse(refused);
        }
        None
    }
}

struct Found {
    arguments: Value,
    /// Whether some string has the multi-byte text of [`Style::Unicode`] or [`Style::Large`].
    has_styled_text: bool,
}

/// The item at `index`, wrapping around at the end. An empty list has none.
fn cycle<T>(items: &[T], index: u64) -> Option<&T> {
    items.get(index.checked_rem(items.len() as u64)? as usize)
}
