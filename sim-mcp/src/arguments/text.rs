//! Generates strings.

use serde_json::Value;

use super::build::Place;
use super::document::Document;
use super::shape::Shape;
use super::{Style, Tag, cycle, formats, pattern};

/// The longest string that a `minLength` can demand, in characters.
const MAX_LENGTH: usize = 1 << 20;
/// The text that the large style adds to one call, in bytes.
const LARGE_BYTES: usize = 200_000;
/// Characters of two, three and four bytes. They make 13 bytes with the space, so a read of any
/// power of two soon ends inside a character.
const FILLER: &str = " é世界🦀";

/// Generates the strings of one candidate for the arguments.
pub(super) struct Texts<'a> {
    document: &'a Document,
    style: Style,
    tag: &'a Tag,
    large_bytes_left: usize,
    /// Whether some string has got multi-byte text.
    pub(super) has_styled_text: bool,
    /// The work spent on patterns, which the builder takes from its budget.
    pub(super) pattern_steps: usize,
}

impl<'a> Texts<'a> {
    pub(super) fn new(document: &'a Document, style: Style, tag: &'a Tag) -> Self {
        Self {
            document,
            style,
            tag,
            large_bytes_left: LARGE_BYTES,
            has_styled_text: false,
            pattern_steps: 0,
        }
    }

    /// The candidate that `place` asks for. Candidates go from the most telling to the most
    /// likely to be valid: the style's text, the tag or a known format, the tag beside a match of
    /// the pattern, and then matches of the pattern alone.
    pub(super) fn generate(&mut self, shape: &Shape, place: &Place) -> Option<String> {
        let (min, max) = shape.size("minLength", "maxLength");
        if min > max.min(MAX_LENGTH) {
            return None;
        }
        let format =
            shape.all("format").chain(shape.all("contentEncoding")).find_map(Value::as_str);
        let mut candidates = match format {
            Some(format) => formats::by_format(format, place.variant),
            None => formats::by_name(place.name, place.variant),
        };
        candidates.retain(|text| (min..=max).contains(&text.chars().count()));
        let is_free = candidates.is_empty();
        let tagged = self.tagged(place);
        if is_free {
            if place.attempt == 0
                && let Some(text) = self.styled(&tagged, min, max)
            {
                return Some(text);
            }
            // The plain text is there twice, because the style's text may have been the first.
            candidates = vec![fit(&tagged, min, max); 2];
        }

        let sources = shape.all("pattern").filter_map(Value::as_str);
        let patterns: Vec<_> = sources.filter_map(|it| self.document.pattern(it)).collect();
        let Some(past) = place.attempt.checked_sub(candidates.len() as u64) else {
            return Some(candidates.swap_remove(place.attempt as usize));
        };
        let Some(pattern) = cycle(&patterns, past) else {
            return candidates.pop();
        };
        let matched = match past {
            0 | 1 => pattern.generate(0, 0, place.variant, 0),
            _ => pattern.generate(min, max, place.variant, past - 2),
        };
        self.pattern_steps += matched.as_ref().map_or(pattern::MAX_STEPS, String::len);
        let text = match past {
            0 => tagged + &matched?,
            1 => matched? + &tagged,
            _ => matched?,
        };
        Some(fit(&text, min, usize::MAX))
    }

    /// The tag, made different for each item of an array.
    fn tagged(&self, place: &Place) -> String {
        match place.variant.saturating_sub(self.tag.number) {
            0 => self.tag.text.clone(),
            item => format!("{}-x{item}", self.tag.text),
        }
    }

    /// The free text of the style, if it has its own and there is room for it.
    fn styled(&mut self, tagged: &str, min: usize, max: usize) -> Option<String> {
        let mut text = match self.style {
            Style::Edge => return Some(fit(tagged, min, min)),
            Style::Unicode => format!("ñ日本🙂 {tagged}{FILLER}"),
            Style::Large if self.large_bytes_left > 0 => {
                format!("{tagged}{}", FILLER.repeat(self.large_bytes_left / FILLER.len() + 1))
            }
            _ => return None,
        };
        if let Some((end, _)) = text.char_indices().nth(max) {
            text.truncate(end);
        }
        if !text.contains(tagged) || text.is_ascii() {
            return None;
        }
        self.large_bytes_left = self.large_bytes_left.saturating_sub(text.len());
        self.has_styled_text = true;
        Some(fit(&text, min, max))
    }
}

/// `text` padded to `min` characters, or cut to its last `max`: tags differ at their ends.
fn fit(text: &str, min: usize, max: usize) -> String {
    let length = text.chars().count();
    let padding = std::iter::once('-').chain(std::iter::repeat('x'));
    text.chars()
        .skip(length.saturating_sub(max))
        .chain(padding)
        .take(length.clamp(min, max))
        .collect()
}
