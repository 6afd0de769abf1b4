//! Compares values by their `Debug` text, since an input need not implement `PartialEq`.

/// Whether two `Debug` texts are the same but for the order in which a hash map lists its entries.
pub(super) fn reads_alike(one: &str, other: &str) -> bool {
    one == other || sorted(one) == sorted(other)
}

/// `text` with the entries of each pair of braces in sorted order.
fn sorted(text: &str) -> String {
    // For each bracket that is open, outermost first: the entries so far.
    let mut open = vec![vec![String::new()]];
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        let is_nested = open.len() > 1;
        let piece = match character {
            '"' | '\'' => quoted(character, &mut characters),
            '{' | '[' | '(' => {
                open.push(vec![String::new()]);
                continue;
            }
            '}' | ']' | ')' if is_nested => {
                let entries = open.pop().unwrap_or_default();
                let mut entries: Vec<_> = entries.iter().map(|entry| entry.trim()).collect();
                if character == '}' {
                    entries.sort_unstable();
                }
                format!("({}{character}", entries.join(","))
            }
            ',' => {
                open.last_mut().expect("the outermost level stays").push(String::new());
                continue;
            }
            _ => character.to_string(),
        };
        let entry = open.last_mut().and_then(|entries| entries.last_mut());
        entry.expect("every level has an entry").push_str(&piece);
    }
    open.concat().join(",")
}

/// The string or character literal that began with `quote`.
fn quoted(quote: char, rest: &mut impl Iterator<Item = char>) -> String {
    let mut literal = quote.to_string();
    while let Some(character) = rest.next() {
        literal.push(character);
        match character {
            '\\' => literal.extend(rest.next()),
            _ if character == quote => break,
            _ => {}
        }
    }
    literal
}

#[cfg(test)]
mod tests {
    use super::reads_alike;

    #[test]
    fn only_the_entries_of_maps_and_sets_may_move() {
        assert!(reads_alike("A { m: {1: [2, 3], 4: {5, 6}} }", "A { m: {4: {6, 5}, 1: [2, 3]} }"));
        assert!(reads_alike(r#"{"\"}", '{', "a"}"#, r#"{"a", "\"}", '{'}"#));
        for (one, other) in [
            ("[1, 2]", "[2, 1]"),
            ("12", "21"),
            ("{1: 2, 3: 4}", "{1: 4, 3: 2}"),
            ("P { x: 1, y: 2 }", "P { x: 2, y: 1 }"),
            (r#""{a, b}""#, r#""{b, a}""#),
            ("a) {1, 2", "a) {2, 1"),
        ] {
            assert!(!reads_alike(one, other), "{one}");
        }
    }
}
