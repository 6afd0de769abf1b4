//! The shell lines that only prepare and start one program.

use std::iter::Peekable;
use std::mem;
use std::str::Chars;

use super::{Invocation, glob};

/// The program that `line` starts, if it has the form
/// `[cd DIR &&] [export NAME=VALUE &&] [NAME=VALUE] [exec] WORD... [2>/dev/null]`.
pub(super) fn simple_command(line: &str, shell: &Invocation) -> Option<Invocation> {
    let line = line.trim();
    let mut letters = line.strip_suffix(" 2>/dev/null").unwrap_or(line).chars().peekable();
    let mut invocation = shell.clone();
    loop {
        let words = read_words(&mut letters, &invocation)?;
        if letters.peek().is_none() {
            let command = assign(&words, &mut invocation);
            let is_exec = command.first()? == "exec";
            return Some(invocation.with_words(&[], &command[usize::from(is_exec)..]));
        }
        match words.split_first()? {
            (first, [folder]) if first == "cd" => invocation.folder.push(folder),
            (first, rest) if first == "export" => {
                assign(rest, &mut invocation).is_empty().then_some(())?
            }
            _ => return None,
        }
    }
}

/// Sets the leading `NAME=VALUE` words, and returns the rest.
pub(super) fn assign<'a>(mut words: &'a [String], invocation: &mut Invocation) -> &'a [String] {
    while let Some((name, value)) = words.first().and_then(|word| word.split_once('='))
        && name.chars().all(is_in_name)
    {
        invocation.variables.insert(name.to_owned(), value.to_owned());
        words = &words[1..];
    }
    words
}

/// Reads words up to and including the next `&&` or `;`. `None` if the syntax needs a real shell.
fn read_words(letters: &mut Peekable<Chars<'_>>, scope: &Invocation) -> Option<Vec<String>> {
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    while let Some(letter) = letters.next() {
        match letter {
            ' ' | '\t' => words.extend(mem::take(&mut word)),
            ';' => break,
            '&' if letters.next_if_eq(&'&').is_some() => break,
            '\\' => word.get_or_insert_default().push(letters.next()?),
            '\'' | '"' => read_quoted(letter, letters, scope, word.get_or_insert_default())?,
            '~' if word.is_none() => word = Some(scope.variables.get("HOME")?.clone()),
            '$' => {
                let value = read_variable(letters, scope)?;
                if value.contains(char::is_whitespace) {
                    return None;
                } else if !value.is_empty() {
                    word.get_or_insert_default().push_str(value);
                }
            }
            '#' if word.is_none() => return None,
            '*' => {
                let rest = std::iter::from_fn(|| letters.next_if(|next| is_in_pattern(*next)));
                let pattern =
                    format!("{}*{}", word.take().unwrap_or_default(), String::from_iter(rest));
                if letters.peek().is_some_and(|next| *next != ' ') || pattern.contains('=') {
                    return None;
                }
                words.extend(glob::expand(&pattern, &scope.folder));
            }
            '&' | '|' | '<' | '>' | '(' | ')' | '`' | '\n' => return None,
            _ => word.get_or_insert_default().push(letter),
        }
    }
    words.extend(word);
    Some(words)
}

fn read_quoted(
    quote: char,
    letters: &mut Peekable<Chars<'_>>,
    scope: &Invocation,
    word: &mut String,
) -> Option<()> {
    loop {
        match letters.next()? {
            letter if letter == quote => return Some(()),
            letter if quote == '\'' => word.push(letter),
            '\\' => word.push(letters.next_if(|next| "\"\\$`".contains(*next)).unwrap_or('\\')),
            '$' => word.push_str(read_variable(letters, scope)?),
            '`' => return None,
            letter => word.push(letter),
        }
    }
}

fn read_variable<'a>(letters: &mut Peekable<Chars<'_>>, scope: &'a Invocation) -> Option<&'a str> {
    let braced = letters.next_if_eq(&'{').is_some();
    let name: String = std::iter::from_fn(|| letters.next_if(|next| is_in_name(*next))).collect();
    let is_named = name.starts_with(|first: char| !first.is_ascii_digit());
    if !is_named || (braced && letters.next() != Some('}')) {
        return None;
    }
    match name.as_str() {
        "PWD" => scope.folder.to_str(),
        _ => Some(scope.variables.get(&name).map_or("", String::as_str)),
    }
}

fn is_in_name(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

fn is_in_pattern(letter: char) -> bool {
    is_in_name(letter) || "*./-".contains(letter)
}
