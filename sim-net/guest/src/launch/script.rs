//! Executable files that name their interpreter.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::{Invocation, text};
use crate::Error;

const MOST_BYTES_READ: u64 = 16 * 1024;

/// The invocation of the interpreter that runs the file `script`.
pub(super) fn interpreter_of(script: &Path, invocation: &Invocation) -> Result<Invocation, Error> {
    let mut head = Vec::new();
    // An unreadable file leaves `head` empty, and is reported below as not a script.
    let _ = File::open(script).and_then(|file| file.take(MOST_BYTES_READ).read_to_end(&mut head));
    let head = String::from_utf8_lossy(&head);
    let Some(first_line) = head.strip_prefix("#!").and_then(|rest| rest.lines().next()) else {
        return Err(invocation.not_a_guest("it is neither a Python nor a Node program"));
    };
    let arguments = invocation.arguments();
    let beside = |name: &str| text(&script.with_file_name(name));
    // Python's installers write this shell wrapper when the interpreter's path does not fit in a
    // `#!` line.
    if head.lines().nth(1).is_some_and(|line| line.starts_with("'''exec'")) {
        let python = script.canonicalize().unwrap_or_default().with_file_name("python");
        return Ok(invocation.with_words(&[&text(&python), &text(script)], arguments));
    }
    // pnpm writes a shell wrapper instead of a symbolic link.
    if let Some((_, rest)) = head.rsplit_once("exec node ")
        && let Some((_, rest)) = rest.split_once("\"$basedir/")
        && let Some((entry, _)) = rest.split_once('"')
    {
        return Ok(invocation.with_words(&["node", &beside(entry)], arguments));
    }
    let script = text(script);
    let words: Vec<_> = first_line.split_whitespace().chain([script.as_str()]).collect();
    Ok(invocation.with_words(&words, arguments))
}
