//! The shell command that runs a sweep again.

use std::ffi::{OsStr, OsString};

use sim_core::report::printable;

/// The flags that say which seeds run or where results go, and not what a seed does.
const WITH_VALUE: [&str; 11] = [
    "--only",
    "--seed",
    "--seeds",
    "--time",
    "--jobs",
    "--shard",
    "--shrink-time",
    "--regressions",
    "--report",
    "--junit",
    "--trace",
];
const WITHOUT_VALUE: [&str; 2] = ["--json", "--replay-only"];

/// Our command line, as one line for a POSIX shell, without the flags that a replay must not have.
pub(crate) fn command(words: impl IntoIterator<Item = OsString>) -> String {
    replayed_words(words).iter().map(quote).collect::<Vec<_>>().join(" ")
}

/// Our command line without the flags that a replay must not have.
pub(crate) fn replayed_words(words: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    let (mut words, mut kept) = (words.into_iter(), Vec::new());
    while let Some(word) = words.next() {
        let text = word.to_string_lossy();
        match text.split_once('=') {
            Some((flag, _)) if WITH_VALUE.contains(&flag) => {}
            None if WITH_VALUE.contains(&&*text) => drop(words.next()),
            None if WITHOUT_VALUE.contains(&&*text) => {}
            None if text == "--" => kept.extend([word].into_iter().chain(&mut words)),
            _ => kept.push(word),
        }
    }
    kept
}

/// Our command line with `--date date` as its last flag, in place of any other date.
pub(crate) fn with_date(mut words: Vec<OsString>, date: &str) -> Vec<OsString> {
    let command = words.split_off(words.iter().position(|it| it == "--").unwrap_or(words.len()));
    if let Some(flag) = words.iter().position(|word| word == "--date") {
        words.drain(flag..words.len().min(flag + 2));
    }
    words.retain(|word| !word.to_string_lossy().starts_with("--date="));
    [words, vec!["--date".into(), date.into()], command].concat()
}

/// `word` as a POSIX shell reads it, in printable characters.
pub(crate) fn quote(word: impl AsRef<OsStr>) -> String {
    let word = word.as_ref();
    let Some(text) = word.to_str().filter(|text| printable(text) == *text) else {
        return quote_with_printf(word.as_encoded_bytes());
    };
    // Elsewhere than in a flag, `=` could make an assignment.
    let is_plain = |character: char| {
        character.is_ascii_alphanumeric()
            || "_-./:,@+".contains(character)
            || (character == '=' && text.starts_with('-'))
    };
    match !text.is_empty() && text.chars().all(is_plain) {
        true => text.to_owned(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}

/// Quotes unprintable bytes as a `$(printf ...)` substitution, since not every `sh` knows `$'...'`.
fn quote_with_printf(bytes: &[u8]) -> String {
    let escape = |(index, &byte): (usize, &u8)| match byte {
        b'\n' => r"\n".to_owned(),
        b'-' if index > 0 => "-".to_owned(),
        b' '..=b'~' if !br"-%\'!".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    let format: String = bytes.iter().enumerate().map(escape).collect();
    // Command substitution strips trailing newlines, so add them back. `${IFS#??}` is a newline.
    let newlines = bytes.iter().rev().take_while(|byte| **byte == b'\n').count();
    format!("\"$(printf '{format}'){}\"", "${IFS#??}".repeat(newlines))
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStrExt;
    use std::process::Command;

    use super::*;

    #[test]
    fn only_the_flags_that_change_a_run_are_kept() {
        let line = "sim-mcp check --seeds 9 server --json --jobs=2 --allow=x --twice -- a --json";
        let kept = command(line.split(' ').map(OsString::from));
        assert_eq!(kept, "sim-mcp check server --allow=x --twice -- a --json");
    }

    #[test]
    fn a_shell_reads_every_word_back() {
        let words: [&[u8]; 8] = [
            b"",
            b"a=b",
            b"it's {url} $HOME `id` * ~ #",
            "caf\u{e9} \u{202e}".as_bytes(),
            b"-c 100%\n\t'a-b'\\n!",
            b"two lines\n\n",
            b"\xff\x1b[31m",
            b"--tool=a",
        ];
        for word in words {
            let quoted = quote(OsStr::from_bytes(word));
            assert_eq!(printable(&quoted), quoted);
            let script = format!("set -- {quoted}; printf %s \"$#:$1\"");
            let output = Command::new("sh").args(["-c", &script]).output().unwrap();
            assert_eq!(output.stdout, [b"1:", word].concat(), "{quoted}");
        }
    }
}
