//! A scenario's TOML, read piece by piece, with errors that name the line.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use serde::de::{DeserializeOwned, IntoDeserializer};
use toml::Spanned;
use toml::de::{DeTable, DeValue};
use toml::value::Datetime;

use crate::error::{Error, suggestion};
use crate::file::line_at;

const LONGEST_PROBLEM: usize = 600;
/// Phrases in serde's error messages, and their replacements.
const WORDS: [(&str, &str); 8] = [
    ("missing field", "missing key"),
    ("a sequence", "a list [...]"),
    ("a nonzero u8", "a number from 1 to 255"),
    ("a nonzero u64", "a number above 0"),
    ("expected u8", "expected a number from 0 to 255"),
    ("expected u32", "expected a whole number"),
    ("expected usize", "expected a whole number"),
    ("expected i64", "expected a whole number"),
];

/// A parsed scenario file. A *place* in it is a dotted path of keys and indices: `proxy.0.standby`.
pub(super) struct Source<'a> {
    path: &'a Path,
    text: &'a str,
    root: Spanned<DeValue<'a>>,
}

impl<'a> Source<'a> {
    pub(super) fn parse(path: &'a Path, text: &'a str) -> Result<Self, Error> {
        let root = |table| Spanned::new(0..0, DeValue::Table(table));
        let empty = Source { path, text, root: root(DeTable::new()) };
        match DeTable::parse(text) {
            Ok(table) => Ok(Source { root: root(table.into_inner()), ..empty }),
            Err(error) => {
                let line = line_at(text.as_bytes(), error.span().unwrap_or_default().start);
                let mut error = empty.explain(&error, 0);
                error.message.extend(text.lines().nth(line - 1).and_then(lookalike));
                Err(error)
            }
        }
    }

    /// The folder that the file's paths start from.
    pub(super) fn folder(&self) -> Option<&Path> {
        self.path.parent().filter(|folder| *folder != Path::new(""))
    }

    /// Where a program runs whose table has this `folder`.
    pub(super) fn working_folder(&self, written: Option<PathBuf>) -> Option<PathBuf> {
        let written = written.map(|it| self.folder().unwrap_or(Path::new("")).join(it));
        written.or(self.folder().map(Into::into))
    }

    pub(super) fn get(&self, place: &str) -> Option<&DeValue<'a>> {
        self.descend(place).ok().map(Spanned::get_ref)
    }

    /// The value at `place`, or else the deepest one on the way there.
    fn descend(&self, place: &str) -> Result<&Spanned<DeValue<'a>>, &Spanned<DeValue<'a>>> {
        place.split('.').try_fold(&self.root, |value, key| {
            let inner = value.get_ref();
            key.parse::<usize>().map_or(inner.get(key), |index| inner.get(index)).ok_or(value)
        })
    }

    pub(super) fn read<T: DeserializeOwned>(&self, place: &str) -> Result<Option<T>, Error> {
        self.descend(place).ok().map(|value| self.decode(value)).transpose()
    }

    pub(super) fn read_all<T: DeserializeOwned>(&self) -> Result<T, Error> {
        self.decode(&self.root)
    }

    fn decode<T: DeserializeOwned>(&self, value: &Spanned<DeValue<'a>>) -> Result<T, Error> {
        T::deserialize(value.clone().into_deserializer())
            .map_err(|error| self.explain(&error, value.span().start))
    }

    pub(super) fn error(&self, place: &str, problem: impl Display) -> Error {
        self.locate(place, Error::input(problem))
    }

    /// Fails at `place` unless `holds`.
    pub(super) fn require(&self, holds: bool, place: &str, problem: &str) -> Result<(), Error> {
        if holds { Ok(()) } else { Err(self.error(place, problem)) }
    }

    /// `error` with the file and the line of `place` before it.
    pub(super) fn locate(&self, place: &str, error: Error) -> Error {
        let (Ok(value) | Err(value)) = self.descend(place);
        self.at(value.span().start, error)
    }

    fn at(&self, offset: usize, mut error: Error) -> Error {
        if let Some((end, _)) = error.message.char_indices().nth(LONGEST_PROBLEM) {
            error.message.replace_range(end.., " ...");
        }
        error.at(format_args!("{}:{}", self.path.display(), line_at(self.text.as_bytes(), offset)))
    }

    fn explain(&self, error: &toml::de::Error, fallback: usize) -> Error {
        let offset = error.span().map_or(fallback, |span| span.start);
        let value = self.text.get(error.span().unwrap_or_default()).unwrap_or_default();
        let problem = match value.parse::<Datetime>() {
            // serde calls it a map.
            Ok(_) => format!("TOML reads {value} as a date; put it in quotes"),
            Err(_) => reword(error.message()),
        };
        self.at(offset, Error::input(problem))
    }
}

/// serde's message in the words of TOML, with a suggestion where one is at hand.
fn reword(message: &str) -> String {
    for (theirs, ours) in [("unknown field ", "key"), ("unknown variant ", "value")] {
        let Some(rest) = message.strip_prefix(theirs) else { continue };
        let mut names = rest.split('`').skip(1).step_by(2);
        let hint = suggestion(names.next().unwrap_or_default(), names);
        return format!("unknown {ours} {rest}{hint}");
    }
    match message {
        "invalid type: map, expected a sequence" => {
            "expected a list; a table that can repeat has double brackets, as in [[proxy]]".into()
        }
        _ => WORDS.iter().fold(message.into(), |text, (theirs, ours)| text.replace(theirs, ours)),
    }
}

/// Points out a no-break space, a curly quote or the like, as text from a web page has them.
fn lookalike(line: &str) -> Option<String> {
    let odd = line.chars().find(|it| !it.is_ascii() && !it.is_alphanumeric())?;
    Some(format!("; the line holds the character U+{:04X}", u32::from(odd)))
}
