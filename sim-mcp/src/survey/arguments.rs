//! Chooses the arguments with which a survey calls a tool: the user's, recorded ones, or ones
//! generated from the tool's schema.

use serde_json::{Value, json};

use super::tools::Tool;
use crate::Style;
use crate::arguments::{Arguments, Tag};
use crate::check::tag::{self, PLACEHOLDER};
use crate::harness::{Example, Generator};

/// Stands for the tag in suggested arguments, since unlike `{nonce}` it needs no care in a shell.
/// It is replaced by the tag in a user's arguments too.
pub(super) const SAMPLE_TEXT: &str = "sample-00";
/// The arguments to try until a call works: a style, and a value of [`Tag::number`].
const FIRST_TRIES: [(Style, u64); 5] = [
    (Style::Suggested, 1),
    (Style::Plain, 1),
    (Style::Optional, 1),
    (Style::Plain, 2),
    (Style::Plain, 3),
];

/// The calls of `tool` to try in turn. The error says why there are none.
pub(super) fn candidates(tool: &Tool<'_>) -> Result<Vec<Example>, String> {
    if let Some(given) = tool.named.and_then(|named| named.arguments.clone()) {
        let mut arguments = Value::Object(given);
        tag::substitute(&mut arguments, SAMPLE_TEXT, PLACEHOLDER);
        return Ok(vec![Example::tool(tool.name, arguments)]);
    }
    if let Some(recorded) = tool.recorded {
        return Ok(vec![Example::tool(tool.name, recorded.clone())]);
    }
    // A missing schema is the checker's to report. The tool can still be called.
    let anything = json!({"type": "object"});
    let schema = Some(&tool.listing["inputSchema"]).filter(|schema| schema.is_object());
    let schema = Arguments::new(schema.unwrap_or(&anything))?;
    let (mut samples, mut candidates) = (Vec::new(), Vec::new());
    for (usual_style, number) in FIRST_TRIES {
        let (schema, numbers) = (schema.clone(), vec![number]);
        let generator = Generator { schema, usual_style, numbers, unusual_styles: Vec::new() };
        if let Some(sample) = generator.sample(usual_style).filter(|it| !samples.contains(it)) {
            let mut example = Example::tool(tool.name, json!({}));
            example.generator = Some(generator);
            samples.push(sample);
            candidates.push(example);
        }
    }
    match candidates.is_empty() {
        true => Err("no arguments that fit its schema were found".into()),
        false => Ok(candidates),
    }
}

/// The one call of `tool` that a recording makes.
pub(super) fn first_arguments(tool: &Tool<'_>) -> Result<Value, String> {
    let candidates = candidates(tool)?;
    Ok(candidates[0].tagged(SAMPLE_TEXT, 0, None).params["arguments"].take())
}

/// Whether arguments in `style` could rightly make a tool take for ever. Other text alone cannot,
/// but a switch, a number or an empty value can.
pub(super) fn may_ask_to_wait(example: &Example, style: Style) -> bool {
    let without_text = |style| {
        let mut arguments = example.tagged(SAMPLE_TEXT, 0, style).params["arguments"].take();
        let is_text = |it: &Value| it.as_str().is_some_and(|it| it.contains(SAMPLE_TEXT));
        arguments.as_object_mut().into_iter().for_each(|it| it.retain(|_, value| !is_text(value)));
        arguments
    };
    !matches!(style, Style::Unicode | Style::Large)
        && without_text(Some(style)) != without_text(None)
}

impl Generator {
    fn sample(&self, style: Style) -> Option<Value> {
        self.schema.generate(style, &Tag { text: SAMPLE_TEXT.into(), number: self.numbers[0] })
    }

    /// Whether `style` gives arguments that no style so far does.
    pub(super) fn is_new(&self, style: Style) -> bool {
        let sample = self.sample(style);
        let mut known =
            self.unusual_styles.iter().map(|(style, _)| *style).chain([self.usual_style]);
        sample.is_some() && known.all(|known| self.sample(known) != sample)
    }
}
