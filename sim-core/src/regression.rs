//! Regression files: the cases that once failed, in TOML.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use toml::Spanned;

use crate::Error;
use crate::choice::Departure;

const FORMAT: u32 = 1;
const LARGEST_FILE: u64 = 64 << 20;
const HEADER: &str =
    "# Cases that once failed. They are replayed before any seed: check this file in.";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SavedCase {
    /// The seed that found it, which still fixes the run's entropy.
    #[serde(with = "crate::report::seed")]
    pub(crate) seed: u64,
    /// In a suite, the test that it breaks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) test: Option<String>,
    /// For the reader: rule, party and method.
    #[serde(default)]
    pub(crate) finding: String,
    /// Where the wall clock started, in RFC 3339, unless that was the default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) date: Option<String>,
    /// The input as JSON.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) input: Option<String>,
    /// The failure could not be written as departures, so the seed is run as it is.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) unshrunk: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) drawn: Option<Drawn>,
    #[serde(default, rename = "departure", skip_serializing_if = "Vec::is_empty")]
    pub(crate) departures: Vec<Departure>,
}

/// An input that cannot be stored by value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Drawn {
    #[serde(with = "crate::report::seed")]
    pub(crate) seed: u64,
    pub(crate) path: String,
    /// The input's `Debug` text, to detect that a changed strategy draws another value.
    pub(crate) debug: String,
}

#[derive(Clone, Debug)]
pub(crate) struct Regressions {
    path: PathBuf,
    /// Each case with its line number in the file.
    cases: Vec<(usize, SavedCase)>,
}

impl Regressions {
    /// Reads the file, which need not exist.
    pub(crate) fn open(path: &Path) -> Result<Self, Error> {
        let cases = read(path)?.map_or(Ok(Vec::new()), |text| parse(path, &text))?;
        Ok(Regressions { path: path.to_owned(), cases })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn cases(&self) -> impl Iterator<Item = (usize, &SavedCase)> {
        self.cases.iter().map(|(line, case)| (*line, case))
    }

    /// Appends `case`, unless the file has it already. The existing text and comments are
    /// preserved.
    pub(crate) fn save(&self, case: &SavedCase) -> Result<(), Error> {
        #[derive(Serialize)]
        struct Addition<'a> {
            case: [&'a SavedCase; 1],
        }
        let path = &self.path;
        let failed = |error: io::Error| Error::new(path.display(), error);
        let folder = path.parent().filter(|it| *it != Path::new("")).unwrap_or(Path::new("."));
        fs::create_dir_all(folder).map_err(failed)?;
        // The file itself is replaced, so the lock is on its folder. Where folders cannot be
        // locked, a parallel save may be lost, but none can damage the file.
        let _lock = File::open(folder).and_then(|folder| folder.lock().map(|()| folder));

        let old = read(path)?.unwrap_or_else(|| format!("{HEADER}\nformat = {FORMAT}\n"));
        if parse(path, &old)?.iter().any(|saved| saved.1 == *case) {
            return Ok(());
        }
        let addition = toml::to_string(&Addition { case: [case] });
        let addition = addition.map_err(|error| Error::new(path.display(), error))?;
        let text = format!("{}\n\n{addition}", old.trim_end());
        if text.len() as u64 > LARGEST_FILE {
            return Err(too_large(path));
        }
        parse(path, &text)?;
        replace(path, &text).map_err(failed)
    }
}

fn read(path: &Path) -> Result<Option<String>, Error> {
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes)) {
        Err(error)
            if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) =>
        {
            return Ok(None);
        }
        Err(error) => return Err(Error::new(path.display(), error)),
        Ok(length) if length as u64 > LARGEST_FILE => return Err(too_large(path)),
        Ok(_) => {}
    }
    String::from_utf8(bytes).map(Some).map_err(|error| {
        let line = line_at(error.as_bytes(), error.utf8_error().valid_up_to());
        Error::new(format_args!("{}:{line}", path.display()), "not UTF-8; save the file as UTF-8")
    })
}

fn too_large(path: &Path) -> Error {
    Error::new(path.display(), "a regression file may have 64 MiB at most")
}

fn line_at(text: &[u8], offset: usize) -> usize {
    1 + text.iter().take(offset).filter(|byte| **byte == b'\n').count()
}

fn parse(path: &Path, text: &str) -> Result<Vec<(usize, SavedCase)>, Error> {
    #[derive(Deserialize)]
    struct Version {
        format: Spanned<u32>,
    }
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Contents {
        #[serde(rename = "format")]
        _format: u32,
        #[serde(default)]
        case: Vec<Spanned<SavedCase>>,
    }
    let text = text.trim_start_matches('\u{feff}');
    let at = |offset, problem: String| {
        Error::new(format_args!("{}:{}", path.display(), line_at(text.as_bytes(), offset)), problem)
    };
    let damaged = |error: toml::de::Error| {
        let problem = format!("damaged regression file: {}", error.message());
        at(error.span().map_or(0, |span| span.start), problem)
    };
    let Version { format } = toml::from_str(text).map_err(damaged)?;
    if *format.get_ref() != FORMAT {
        let problem = format!("format {format} is unknown to this version, which reads {FORMAT}");
        return Err(at(format.span().start, problem));
    }
    let contents: Contents = toml::from_str(text).map_err(damaged)?;
    let (mut offset, mut line) = (0, 1);
    let numbered = contents.case.into_iter().map(|case| {
        line += line_at(&text.as_bytes()[offset..], case.span().start.saturating_sub(offset)) - 1;
        offset = offset.max(case.span().start);
        (line, case.into_inner())
    });
    Ok(numbered.collect())
}

/// Replaces the file in one step, so that a crash or a full disk leaves the old one.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    let draft = path.with_extension(format!("{}.tmp", std::process::id()));
    let written = File::create(&draft).and_then(|mut file| {
        file.write_all(text.as_bytes())?;
        file.sync_all()?;
        fs::rename(&draft, path)
    });
    written.inspect_err(|_| drop(fs::remove_file(&draft)))
}
