//! Builds one candidate for the arguments, from the root of the schema down.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use serde_json::{Map, Value, json};

use super::document::{Document, child_pointer};
use super::shape::{Choice, Shape, list};
use super::text::Texts;
use super::{Found, Strategy, Style, Tag, cycle, number, suggestions};

/// The work allowed to one strategy, over all its rounds. A subschema costs 1, and so do
/// [`BYTES_PER_STEP`] bytes of a value.
const MAX_STEPS: usize = 50_000;
const BYTES_PER_STEP: usize = 128;
const MAX_DEPTH: usize = 32;
/// How often a reference may be followed inside itself.
const MAX_RECURSION: usize = 2;
/// Optional fields are filled in objects up to this deep.
const MAX_OPTIONAL_DEPTH: usize = 2;
/// After this many refusals an optional field is left out, and a value may be null.
const PATIENCE: u64 = 12;
/// After this many refusals of an object, its optional fields are left out: they may exclude
/// each other.
const OBJECT_PATIENCE: u64 = 2;
const LONG_ARRAY: usize = 200;

static OBJECT: LazyLock<Value> = LazyLock::new(|| json!({"type": "object"}));

/// Where in the arguments a value goes, and which candidate is wanted there.
#[derive(Clone)]
pub(super) struct Place<'a> {
    /// A JSON pointer, as in the validator's errors.
    pointer: String,
    depth: usize,
    /// The nearest property name.
    pub(super) name: &'a str,
    /// The tag's number plus the indices in the enclosing arrays, so that items differ too.
    pub(super) variant: u64,
    /// How often this value, or one that contains it, has been refused.
    pub(super) attempt: u64,
}

impl Place<'_> {
    fn child<'b>(&self, key: &str, name: &'b str) -> Place<'b> {
        let pointer = child_pointer(&self.pointer, key);
        Place { pointer, depth: self.depth + 1, name, variant: self.variant, attempt: self.attempt }
    }

    /// Picks among equally good values: another for each call, and another after each refusal.
    pub(super) fn index(&self) -> u64 {
        self.variant + self.attempt
    }
}

pub(super) struct Builder<'a> {
    document: &'a Document,
    strategy: Strategy,
    tag: &'a Tag,
    /// How often the validator has refused the value at each JSON pointer.
    refusals: BTreeMap<String, u64>,
    steps_left: usize,
    /// The references followed on the way to the current value.
    references: Vec<&'a str>,
    texts: Texts<'a>,
    has_long_array: bool,
}

impl<'a> Builder<'a> {
    pub(super) fn new(document: &'a Document, strategy: Strategy, tag: &'a Tag) -> Self {
        Self {
            document,
            strategy,
            tag,
            refusals: BTreeMap::new(),
            steps_left: MAX_STEPS,
            references: Vec::new(),
            texts: Texts::new(document, strategy.style, tag),
            has_long_array: false,
        }
    }

    /// The next candidate, or `None` if the schema needs too much or allows nothing.
    pub(super) fn build(&mut self) -> Option<Found> {
        self.texts = Texts::new(self.document, self.strategy.style, self.tag);
        self.has_long_array = false;
        // The number is reduced so that no sum with it can overflow.
        let (variant, attempt) = (self.tag.number % (1 << 32), self.strategy.first_attempt);
        let root = Place { pointer: String::new(), depth: 0, name: "", variant, attempt };
        let arguments = self.value(&[&self.document.root, &OBJECT], root)?;
        Some(Found { arguments, has_styled_text: self.texts.has_styled_text })
    }

    /// Moves the values at these JSON pointers on to their next candidates.
    pub(super) fn refuse(&mut self, pointers: BTreeSet<String>) {
        for pointer in pointers {
            *self.refusals.entry(pointer).or_default() += 1;
        }
    }

    fn spend(&mut self, steps: usize) -> Option<()> {
        let left = self.steps_left.checked_sub(steps);
        self.steps_left = left.unwrap_or(0);
        left.map(drop)
    }

    fn refusals(&self, place: &Place) -> u64 {
        self.refusals.get(&place.pointer).copied().unwrap_or(0)
    }

    /// A value for all of `schemas`. If one alternative cannot be built, such as the recursive
    /// branch of an `anyOf`, the others are tried.
    fn value(&mut self, schemas: &[&'a Value], mut place: Place) -> Option<Value> {
        if place.depth > MAX_DEPTH {
            return None;
        }
        place.attempt += self.refusals(&place);
        let mut retries = 0;
        loop {
            let choice = Choice {
                index: place.index() + retries,
                allows_null: retries > 0 || place.attempt >= PATIENCE,
                conditional: [&[][..], &["if", "then"], &["else"]][place.attempt as usize % 3],
            };
            let shape = self.shape(schemas, choice)?;
            let outer = self.references.len();
            let is_too_deep = shape.references.iter().any(|reference| {
                self.references.iter().filter(|open| *open == reference).count() >= MAX_RECURSION
            });
            self.references.extend(&shape.references);
            let value = if is_too_deep { None } else { self.shaped(&shape, &place, choice) };
            self.references.truncate(outer);
            retries += 1;
            if value.is_some() || shape.alternatives < 2 || retries > shape.alternatives as u64 {
                return value;
            }
        }
    }

    fn shape(&mut self, schemas: &[&'a Value], choice: Choice) -> Option<Shape<'a>> {
        let mut shape = Shape::default();
        for schema in schemas {
            shape.add(schema, self.document, choice);
        }
        self.spend(1 + shape.parts.len() + shape.alternatives / 16)?;
        Some(shape)
    }

    fn shaped(&mut self, shape: &Shape<'a>, place: &Place, choice: Choice) -> Option<Value> {
        if shape.parts.iter().any(|part| **part == false) {
            return None;
        }
        if self.strategy.style == Style::Suggested && place.depth > 0 {
            let suggested = suggestions::all(shape);
            if place.attempt < (suggested.len() as u64).min(PATIENCE / 2) {
                return self.copy(cycle(&suggested, place.index())?);
            }
        }
        if let Some(values) = shape.listed_values() {
            self.spend(values.len() / 16)?;
            return self.copy(choice.pick(&values, Value::is_null)?);
        }
        let is_edge = self.strategy.style == Style::Edge && place.attempt == 0;
        match choice.pick(&shape.types(), |name| name == "null")? {
            "object" => self.object(shape, place),
            "array" => self.array(shape, place, is_edge),
            "string" => self.string(shape, place).map(Value::from),
            "boolean" => Some(place.index().is_multiple_of(2).into()),
            "null" => Some(Value::Null),
            name => number::generate(shape, name == "integer", place.index(), is_edge),
        }
    }

    fn copy(&mut self, value: &Value) -> Option<Value> {
        self.spend(value.to_string().len() / BYTES_PER_STEP)?;
        Some(value.clone())
    }

    fn string(&mut self, shape: &Shape<'a>, place: &Place) -> Option<String> {
        let text = self.texts.generate(shape, place);
        let pattern_steps = std::mem::take(&mut self.texts.pattern_steps);
        self.spend(pattern_steps + text.as_ref().map_or(0, String::len) / BYTES_PER_STEP)?;
        text
    }

    fn object(&mut self, shape: &Shape<'a>, place: &Place) -> Option<Value> {
        let (min, max) = shape.size("minProperties", "maxProperties");
        if min > self.steps_left {
            return None;
        }
        let mut object = Map::new();
        for name in shape.all("required").flat_map(list).filter_map(Value::as_str) {
            self.insert(&mut object, name, shape, place)?;
        }
        let declared: Vec<_> =
            shape.all("properties").filter_map(Value::as_object).flatten().collect();
        self.spend(declared.len() / 16)?;
        for (name, schema) in &declared {
            let is_wanted = object.len() < min || self.wants_optional(schema, place);
            let is_hopeless = self.refusals(&place.child(name, name)) > PATIENCE;
            if is_wanted && !is_hopeless && object.len() < max {
                let mut larger = object.clone();
                self.spend(larger.len() / 16)?;
                if self.insert(&mut larger, name, shape, place).is_some() {
                    object = larger;
                }
            }
        }
        // A map gets one entry, which can carry the tag.
        let is_map = declared.is_empty() && shape.all("additionalProperties").any(Value::is_object);
        let usual = usize::from(is_map && place.attempt == 0 && self.strategy.style != Style::Edge);
        for index in object.len()..usual.min(max).max(min) {
            let name = self.property_name(shape, place, index)?;
            let inserted = self.insert(&mut object, &name, shape, place);
            if inserted.is_none() && index < min {
                return None;
            }
        }
        Some(object.into())
    }

    fn wants_optional(&self, schema: &Value, object: &Place) -> bool {
        let is_suggested = self.strategy.style == Style::Suggested && suggestions::has_own(schema);
        (self.strategy.fills_optional || is_suggested)
            && object.depth <= MAX_OPTIONAL_DEPTH
            && object.attempt < OBJECT_PATIENCE
    }

    /// Adds the property `name` to `object`, and the properties that it requires.
    fn insert(
        &mut self,
        object: &mut Map<String, Value>,
        name: &str,
        shape: &Shape<'a>,
        place: &Place,
    ) -> Option<()> {
        let mut pending = vec![name];
        while let Some(name) = pending.pop() {
            if !object.contains_key(name) {
                let value = self.value(&shape.property(name), place.child(name, name))?;
                object.insert(name.into(), value);
                let tables = shape.all("dependentRequired").chain(shape.all("dependencies"));
                pending.extend(tables.flat_map(|it| list(&it[name])).filter_map(Value::as_str));
            }
        }
        Some(())
    }

    /// A name for a property that the schema does not declare.
    fn property_name(&mut self, shape: &Shape<'a>, place: &Place, index: usize) -> Option<String> {
        let variant = index as u64;
        let mut patterns = shape.all("patternProperties").filter_map(Value::as_object).flatten();
        if let Some((source, _)) = patterns.next() {
            return self.document.pattern(source)?.generate(1, usize::MAX, variant, 0);
        }
        let schemas: Vec<_> = shape.all("propertyNames").collect();
        if schemas.is_empty() {
            return Some(format!("key{index}"));
        }
        // A name is not the place for the style's text, which is always the first candidate.
        let place = Place { variant, attempt: place.attempt + 1, ..place.child("", "") };
        self.value(&schemas, place)?.as_str().map(String::from)
    }

    fn array(&mut self, shape: &Shape<'a>, place: &Place, is_edge: bool) -> Option<Value> {
        let (min, max) = shape.size("minItems", "maxItems");
        let contains: Vec<_> = shape.all("contains").collect();
        let matches = shape.size("minContains", "maxContains").0.max(contains.len().min(1));
        let min = min.max(matches);
        if min > self.steps_left {
            return None;
        }
        let tuple = shape.all("prefixItems").chain(shape.all("items")).map(|it| list(it).len());
        let tuple = tuple.max().unwrap_or(0);
        let is_long = self.strategy.style == Style::Large && place.attempt == 0 && tuple == 0;
        let usual = if is_edge || place.attempt >= PATIENCE {
            0
        } else if is_long && !std::mem::replace(&mut self.has_long_array, true) {
            LONG_ARRAY
        } else {
            tuple.max(1)
        };
        let is_unique = shape.all("uniqueItems").any(|it| *it == true);
        let (mut items, mut seen) = (Vec::new(), BTreeSet::new());
        for index in 0..usual.min(max).max(min) {
            let mut schemas = shape.item(index);
            if index < matches {
                schemas.extend(&contains);
            }
            let mut place = place.child(&index.to_string(), place.name);
            place.variant += index as u64;
            let is_new = |item: &Value| !is_unique || seen.insert(item.to_string()) || index < min;
            match self.value(&schemas, place).filter(is_new) {
                Some(item) => items.push(item),
                None if index < min => return None,
                None => break,
            }
        }
        Some(items.into())
    }
}
