//! The subschemas that one value must satisfy, read as if they were one schema.

use serde_json::Value;

use super::cycle;
use super::document::Document;

/// Keywords that imply a type, for a schema that names none.
const IMPLIED_TYPES: [(&str, &[&str]); 3] = [
    ("object", &["properties", "required", "additionalProperties", "minProperties"]),
    ("array", &["items", "prefixItems", "contains", "minItems"]),
    ("number", &["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"]),
];

/// Which way to go where a schema offers alternatives.
#[derive(Clone, Copy)]
pub(super) struct Choice {
    /// Picks among the branches of `anyOf` and `oneOf`, the types, and the values of `enum`.
    pub(super) index: u64,
    /// Null tests little, so it is picked only if this is set or there is nothing else.
    pub(super) allows_null: bool,
    /// The keywords of a conditional schema to satisfy.
    pub(super) conditional: &'static [&'static str],
}

impl Choice {
    pub(super) fn pick<T: Copy>(self, options: &[T], is_null: impl Fn(T) -> bool) -> Option<T> {
        let preferred: Vec<T> = options
            .iter()
            .copied()
            .filter(|option| self.allows_null || !is_null(*option))
            .collect();
        cycle(&preferred, self.index).or(options.first()).copied()
    }
}

#[derive(Default)]
pub(super) struct Shape<'a> {
    pub(super) parts: Vec<&'a Value>,
    /// The references that were followed.
    pub(super) references: Vec<&'a str>,
    /// The most alternatives that any `anyOf`, `oneOf` or `type` offered.
    pub(super) alternatives: usize,
}

impl<'a> Shape<'a> {
    /// Adds `schema`, what it refers to, and the alternatives that `choice` picks.
    pub(super) fn add(&mut self, schema: &'a Value, document: &'a Document, choice: Choice) {
        if self.parts.iter().any(|part| std::ptr::eq(*part, schema)) {
            return;
        }
        self.parts.push(schema);
        self.alternatives = self.alternatives.max(list(&schema["type"]).len());
        let mut parts: Vec<_> = list(&schema["allOf"]).iter().collect();
        if let Some(reference) = schema["$ref"].as_str().or(schema["$dynamicRef"].as_str()) {
            self.references.push(reference);
            parts.extend(document.resolve(reference));
        }
        for keyword in ["anyOf", "oneOf"] {
            let branches: Vec<_> = list(&schema[keyword]).iter().collect();
            self.alternatives = self.alternatives.max(branches.len());
            parts.extend(choice.pick(&branches, |branch| branch["type"] == "null"));
        }
        parts.extend(choice.conditional.iter().filter_map(|keyword| schema.get(keyword)));
        for part in parts {
            self.add(part, document, choice);
        }
    }

    /// The value of `keyword` in each part that has it.
    pub(super) fn all(&self, keyword: &str) -> impl Iterator<Item = &'a Value> {
        self.parts.iter().filter_map(move |part| part.get(keyword))
    }

    /// The tightest pair of bounds on a length or a count.
    pub(super) fn size(&self, min_keyword: &str, max_keyword: &str) -> (usize, usize) {
        let sizes = |keyword| self.all(keyword).filter_map(Value::as_f64).map(|size| size as usize);
        (sizes(min_keyword).max().unwrap_or(0), sizes(max_keyword).min().unwrap_or(usize::MAX))
    }

    /// The values that `const` or `enum` leave, if either keyword is there.
    pub(super) fn listed_values(&self) -> Option<Vec<&'a Value>> {
        let constants = self.all("const").map(std::slice::from_ref);
        let mut lists = constants.chain(self.all("enum").map(list));
        let mut values: Vec<_> = lists.next()?.iter().collect();
        for other in lists {
            values.retain(|value| other.contains(value));
        }
        Some(values)
    }

    /// The types that every part allows.
    pub(super) fn types(&self) -> Vec<&'static str> {
        if self.all("type").next().is_none() {
            let has = |keyword: &&str| self.all(keyword).next().is_some();
            let implied = IMPLIED_TYPES.iter().find(|(_, keywords)| keywords.iter().any(has));
            return vec![implied.map_or("string", |(name, _)| name)];
        }
        let is_allowed = |name: &str| {
            let covers = |given: &Value| given == name || (given == "number" && name == "integer");
            self.all("type").all(|given| covers(given) || list(given).iter().any(covers))
        };
        let number = if is_allowed("number") { "number" } else { "integer" };
        let names = ["string", number, "boolean", "object", "array", "null"];
        names.into_iter().filter(|name| is_allowed(name)).collect()
    }

    /// The subschemas of the property `name`.
    pub(super) fn property(&self, name: &str) -> Vec<&'a Value> {
        let of = |part: &&'a Value| {
            let by_pattern = || part["patternProperties"].as_object()?.values().next();
            part["properties"].get(name).or_else(by_pattern).or(part.get("additionalProperties"))
        };
        self.parts.iter().filter_map(of).collect()
    }

    /// The subschemas of the item at `index`. Older drafts write a tuple with `items`.
    pub(super) fn item(&self, index: usize) -> Vec<&'a Value> {
        let of = |part: &&'a Value| match &part["items"] {
            Value::Array(tuple) => tuple.get(index).or(part.get("additionalItems")),
            _ => part["prefixItems"].get(index).or(part.get("items")),
        };
        self.parts.iter().filter_map(of).collect()
    }
}

/// The items of an array, and none for any other value.
pub(super) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
