//! Arguments that a schema cannot supply: a real path, or the id of something that exists.

use std::sync::Arc;

use serde_json::Value;

use super::Example;
use super::example::TaggedCall;
use crate::arguments::Tag;
use crate::check::{Profile, Reliability, tag};
use crate::fields;
use crate::message::meta;
use crate::workload::KeyedCall;

/// Where an example gets the arguments that cannot be generated from its schema.
#[derive(Clone, Default)]
pub(crate) struct Link {
    /// The call that creates the object that this call works on. It is made first, with the same
    /// key.
    pub creator: Option<Arc<Example>>,
    /// Where the arguments at these JSON pointers come from.
    pub origins: Vec<(String, Origin)>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Origin {
    /// The generated text names a file in this folder.
    Folder(String),
    /// Values that exist from the start. Never empty.
    OneOf(Vec<Value>),
    /// The creator's result has it at this JSON pointer.
    Returned(String),
}

impl Link {
    /// Puts the linked values into `arguments`. It fails if `created` lacks one.
    pub(super) fn fill(
        &self,
        arguments: &mut Value,
        turn: usize,
        created: Option<&Value>,
    ) -> Option<()> {
        let created = created.map(fields::content_with_ids);
        // Two fields with the same origin, as in a transfer, get different values.
        for (offset, (pointer, origin)) in self.origins.iter().enumerate() {
            let Some(place) = arguments.pointer_mut(pointer) else { continue };
            let value = match origin {
                Origin::Folder(folder) => format!("{folder}/{}", place.as_str()?).into(),
                Origin::OneOf(values) => values[(turn + offset) % values.len()].clone(),
                Origin::Returned(pointer) => created.as_ref()?.pointer(pointer)?.clone(),
            };
            *place = match (&*place, value) {
                (Value::String(_), Value::Number(number)) => number.to_string().into(),
                (Value::Number(_), Value::String(text)) => Value::Number(text.parse().ok()?),
                (_, value) => value,
            };
        }
        Some(())
    }
}

impl Example {
    pub(crate) fn creator(&self) -> Option<&Example> {
        self.link.as_ref()?.creator.as_deref()
    }

    /// The calls that must come before this one, in order.
    pub(crate) fn creators(&self) -> Vec<&Example> {
        let mut all = Vec::from_iter(std::iter::successors(self.creator(), |it| it.creator()));
        all.reverse();
        all
    }

    /// Builds the call for the key in `call`. `created` is the creator's result for that key.
    /// Returns `None` if the call needs a value, such as an id, that `created` lacks.
    pub(crate) fn keyed(
        &self,
        call: &KeyedCall,
        tag: &str,
        created: Option<&Value>,
    ) -> Option<TaggedCall> {
        let mut params = self.params.clone();
        if self.is_of_tool() {
            let about = self.arguments_with(fields::key_text(call.key), call.key);
            let mut arguments =
                self.arguments_with(fields::value_text(call.key, call.value), call.value);
            let amounts = fields::of(&about).into_iter().filter(|field| field.is_amount());
            let amounts = amounts.filter_map(|field| Some((field.pointer, call.amount?.into())));
            let keys = fields::keys(&about).into_iter().map(|it| (it.pointer, it.value.clone()));
            for (pointer, value) in keys.chain(amounts) {
                arguments.pointer_mut(&pointer).into_iter().for_each(|it| *it = value.clone());
            }
            if let Some(link) = &self.link {
                link.fill(&mut arguments, call.key as usize, created)?;
            }
            params["arguments"] = arguments;
        }
        tag::substitute(&mut params, tag::PLACEHOLDER, &fields::key_text(call.key));
        meta::set(&mut params, "sim-mcp/nonce", tag);
        let mut tagged = self.tagged(tag, 0, None);
        // The result depends on the other calls with this key, so only `serial-order` judges it.
        let profile = Profile {
            reliability: Reliability::DependsOnState,
            shows_history: true,
            answers: Vec::new(),
            ..self.profile.as_deref().cloned().unwrap_or_default()
        };
        (tagged.params, tagged.expected.profile) = (params, Some(Arc::new(profile)));
        tagged.expected.assertion = None;
        Some(tagged)
    }

    /// Its usual arguments, with `text` in every free string, and numbers that depend on `turn`.
    pub(crate) fn arguments_with(&self, text: String, turn: u32) -> Value {
        let mut given = self.params["arguments"].clone();
        tag::substitute(&mut given, tag::PLACEHOLDER, &text);
        let generated = self.generator.as_ref().and_then(|generator| {
            let number = generator.numbers[turn as usize % generator.numbers.len()];
            generator.schema.generate(generator.usual_style, &Tag { text, number })
        });
        generated.unwrap_or(given)
    }
}
