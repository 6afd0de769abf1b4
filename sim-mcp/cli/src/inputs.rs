//! The files that a command line names, which no output may overwrite.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{self, Path, PathBuf};

use crate::file;

/// What a sweep reads, as far as its command line shows.
#[derive(Default)]
pub(crate) struct Inputs {
    pub(crate) files: Vec<PathBuf>,
    /// The text of the scenario files among them.
    pub(crate) scenarios: String,
}

impl Inputs {
    /// `words` is our command line without its output flags.
    pub(crate) fn of(words: &[OsString]) -> Inputs {
        let mut inputs = Inputs::default();
        for word in words {
            inputs.files.extend(Some(PathBuf::from(word)).filter(|path| path.is_file()));
            inputs.add_mentioned(&word.to_string_lossy(), Path::new(""));
        }
        let ours = words.iter().take_while(|word| *word != "--").map(Path::new);
        // A pipe cannot be read twice.
        for path in ours.filter(|path| path.extension() == Some("toml".as_ref()) && path.is_file())
        {
            let text = file::read(path, file::SMALL).unwrap_or_default();
            let folder = path.parent().unwrap_or(Path::new(""));
            inputs.add_values(&toml::Value::Table(text.parse().unwrap_or_default()), folder);
            inputs.scenarios += &text.replace("\r\n", "\n");
        }
        inputs
    }

    /// Adds the files that `text` names, as a whole or as words of a command.
    fn add_mentioned(&mut self, text: &str, folder: &Path) {
        let words = shlex::split(text).unwrap_or_default();
        let values = words.iter().filter_map(|word| word.split_once('=')).map(|(_, value)| value);
        let names = words.iter().map(String::as_str).chain(values).chain([text]);
        // As in `--from FILE:NAME`.
        let names = names.flat_map(|name| [name, name.split(':').next().unwrap_or(name)]);
        self.files.extend(names.map(|name| folder.join(name)).filter(|path| path.is_file()));
    }

    fn add_values(&mut self, value: &toml::Value, folder: &Path) {
        match value {
            toml::Value::String(text) => self.add_mentioned(text, folder),
            toml::Value::Array(values) => values.iter().for_each(|it| self.add_values(it, folder)),
            toml::Value::Table(table) => table.values().for_each(|it| self.add_values(it, folder)),
            _ => {}
        }
    }
}

/// Whether writing one path would overwrite the other. Neither need exist, and a device such as
/// `/dev/null` cannot be overwritten.
pub(crate) fn is_same_file(one: &Path, other: &Path) -> bool {
    match (fs::metadata(one), fs::metadata(other)) {
        (Ok(one), Ok(other)) => {
            one.is_file() && (one.dev(), one.ino()) == (other.dev(), other.ino())
        }
        _ => resolved(one) == resolved(other),
    }
}

/// The file that writing `path` would reach, once the folders that are missing have been made.
fn resolved(path: &Path) -> PathBuf {
    let mut resolved = PathBuf::new();
    for component in path::absolute(path).unwrap_or_default().components() {
        if component == path::Component::ParentDir {
            resolved.pop();
        } else {
            resolved.push(component);
            resolved = resolved.canonicalize().unwrap_or(resolved);
        }
    }
    resolved
}
