//! Reads the text files that users name.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::error::Error;

/// The size limit, in MiB, of a file that a person writes.
pub(crate) const SMALL: u64 = 1;
/// The size limit, in MiB, of a file that a sweep wrote.
pub(crate) const LARGE: u64 = 64;

/// The text of a UTF-8 file of at most `mebibytes`, without its byte-order mark.
pub(crate) fn read(path: &Path, mebibytes: u64) -> Result<String, Error> {
    let (mut bytes, limit) = (Vec::new(), mebibytes << 20);
    let refuse = |problem: &str| Error::input(problem).at(path.display());
    let length = File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes));
    if length.map_err(|error| refuse(&error.to_string()))? as u64 > limit {
        return Err(refuse(&format!("the file is larger than the limit of {mebibytes} MiB")));
    }
    if let [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [0, _, ..] | [_, 0, ..] = bytes[..] {
        return Err(refuse("the file is UTF-16 or binary; save it as UTF-8"));
    }
    match std::str::from_utf8(&bytes) {
        Ok(text) => Ok(text.trim_start_matches('\u{feff}').to_owned()),
        Err(error) => {
            let line = line_at(&bytes, error.valid_up_to());
            let place = format!("{}:{line}", path.display());
            Err(Error::input("this line is not UTF-8; save the file as UTF-8").at(place))
        }
    }
}

/// The number, from 1, of the line that holds the byte at `offset`.
pub(crate) fn line_at(text: &[u8], offset: usize) -> usize {
    1 + text.iter().take(offset).filter(|byte| **byte == b'\n').count()
}
