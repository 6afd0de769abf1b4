//! Generates strings that a regular expression matches.

use regex_syntax::hir::{Class, Hir, HirKind};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::cycle;

/// How many characters of a string, or parts of the expression, one generation may go through.
pub(super) const MAX_STEPS: usize = 5000;
/// How much longer than the shortest match a string is, so that there are enough for all calls.
const EXTRA_CHARS: usize = 3;
/// The names of the groups that stand for look-arounds start with this.
const LOOK_AROUND: &str = "sim_look_around_";

#[derive(Debug)]
pub(super) struct Pattern(Hir);

impl Pattern {
    /// Parses an ECMA-262 expression. Back-references are not supported.
    pub(super) fn parse(source: &str) -> Option<Self> {
        // The parser has no look-arounds, so each becomes a named group, which generates nothing.
        // Whether a string satisfies it is left to the validator.
        let mut marked = source.to_owned();
        for opening in ["(?=", "(?!", "(?<=", "(?<!"] {
            while marked.contains(opening) {
                marked = marked.replacen(opening, &format!("(?<{LOOK_AROUND}{}>", marked.len()), 1);
            }
        }
        regex_syntax::parse(&jsonschema_regex::to_rust_regex(&marked).ok()?).ok().map(Self)
    }

    /// A match with `min` to `max` characters, as far as repetitions allow.
    ///
    /// With `shuffle` 0, the digits of `variant` choose the characters, so that two variants give
    /// two strings. Any other `shuffle` gives a mix of letters, digits and punctuation, which is
    /// what look-aheads tend to demand.
    pub(super) fn generate(
        &self,
        min: usize,
        max: usize,
        variant: u64,
        shuffle: u64,
    ) -> Option<String> {
        let write = |spare| {
            let text = String::new();
            let mut writer = Writer { text, length: 0, spare, variant, shuffle, steps: 0 };
            writer.write(&self.0).map(|()| writer)
        };
        let shortest = write(0)?.length;
        let length = (shortest + EXTRA_CHARS + shuffle as usize).max(min).min(max);
        Some(write(length.saturating_sub(shortest))?.text)
    }
}

/// Rewrites the lax syntax that JavaScript and Python accept, and that the validator refuses: a
/// hyphen beside a class escape, as in `[\w-.]`, a needless backslash, and `(?P<name>`.
pub(super) fn strict(source: &str) -> String {
    let is_class_escape = |text: &str| {
        text.strip_prefix('\\').is_some_and(|rest| rest.starts_with(['d', 'D', 's', 'S', 'w', 'W']))
    };
    let source = source.replace("(?P<", "(?<");
    let (mut strict, mut is_in_class, mut previous) = (String::new(), false, "");
    let mut letters = source.char_indices();
    while let Some((at, letter)) = letters.next() {
        match letter {
            '\\' => {
                let escaped = letters.next().map_or('\\', |(_, escaped)| escaped);
                if escaped.is_ascii_alphanumeric()
                    || r"^$\.*+?()[]{}|/".contains(escaped)
                    || (escaped == '-' && is_in_class)
                {
                    strict.push('\\');
                }
                strict.push(escaped);
            }
            '-' if is_in_class
                && (is_class_escape(previous) || is_class_escape(&source[at + 1..])) =>
            {
                strict.push_str(r"\-");
            }
            _ => {
                is_in_class = letter == '[' || (is_in_class && letter != ']');
                strict.push(letter);
            }
        }
        previous = &source[at..];
    }
    strict
}

struct Writer {
    text: String,
    /// The characters in `text`.
    length: usize,
    /// How many more characters optional repetitions may add.
    spare: usize,
    variant: u64,
    shuffle: u64,
    steps: usize,
}

impl Writer {
    fn write(&mut self, pattern: &Hir) -> Option<()> {
        self.steps += 1;
        if self.steps + self.length > MAX_STEPS {
            return None;
        }
        match pattern.kind() {
            HirKind::Empty | HirKind::Look(_) => {}
            HirKind::Literal(literal) => {
                str::from_utf8(&literal.0).ok()?.chars().for_each(|letter| self.push(letter));
            }
            HirKind::Class(class) => {
                let letter = *self.choose(&self.alphabet(class)?)?;
                self.push(letter);
            }
            HirKind::Capture(group) => {
                if !group.name.as_ref().is_some_and(|name| name.starts_with(LOOK_AROUND)) {
                    self.write(&group.sub)?;
                }
            }
            HirKind::Concat(parts) => parts.iter().try_for_each(|part| self.write(part))?,
            HirKind::Alternation(branches) => {
                let branch = self.choose(branches)?;
                self.write(branch)?;
            }
            HirKind::Repetition(repetition) => {
                (0..repetition.min).try_for_each(|_| self.write(&repetition.sub))?;
                for _ in repetition.min..repetition.max.unwrap_or(u32::MAX) {
                    if !self.write_spare(&repetition.sub)? {
                        break;
                    }
                }
            }
        }
        Some(())
    }

    /// Writes an optional part if there is room for it, and says whether there was.
    fn write_spare(&mut self, part: &Hir) -> Option<bool> {
        if self.spare == 0 {
            return Some(false);
        }
        let (bytes, length, spare, variant) =
            (self.text.len(), self.length, self.spare, self.variant);
        self.spare = 0;
        self.write(part)?;
        let added = self.length - length;
        let fits = (1..=spare).contains(&added);
        if fits {
            self.spare = spare - added;
        } else {
            self.text.truncate(bytes);
            (self.length, self.spare, self.variant) = (length, spare, variant);
        }
        Some(fits)
    }

    fn push(&mut self, letter: char) {
        self.text.push(letter);
        self.length += 1;
    }

    fn choose<'a, T>(&mut self, options: &'a [T]) -> Option<&'a T> {
        if self.shuffle > 0 {
            let position = [self.variant, self.length as u64].map(u64::to_le_bytes);
            return cycle(options, xxh3_64_with_seed(position.as_flattened(), self.shuffle));
        }
        let option = cycle(options, self.variant)?;
        self.variant /= options.len() as u64;
        Some(option)
    }

    /// The characters of `class` to choose from: the most ordinary ones that it has.
    fn alphabet(&self, class: &Class) -> Option<Vec<char>> {
        let class = match class {
            Class::Unicode(class) => class,
            Class::Bytes(class) => &class.to_unicode_class()?,
        };
        let ranges = class.ranges();
        let has = |letter: &char| {
            let after = ranges.partition_point(|range| range.end() < *letter);
            ranges.get(after).is_some_and(|range| range.start() <= *letter)
        };
        // Zero comes last, because a number must often not start with it.
        let ordinary = ('a'..='z').chain('1'..='9').chain('A'..='Z').chain(['0']);
        let punctuation = "!#%*-_@".chars().filter(|_| self.shuffle > 0);
        let mut alphabet: Vec<_> = ordinary.chain(punctuation).filter(has).collect();
        if alphabet.is_empty() {
            alphabet.extend((' '..='~').filter(has));
        }
        if alphabet.is_empty() {
            alphabet.extend(ranges.iter().flat_map(|range| range.start()..=range.end()).take(64));
        }
        Some(alphabet)
    }
}
