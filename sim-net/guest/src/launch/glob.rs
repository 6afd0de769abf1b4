//! The `*` of a shell line, as in the script `mocha test/*.js`.

use std::fs;
use std::path::Path;

/// The paths that match, from `folder`. As in `sh`, a pattern that matches nothing stays as it is.
pub(super) fn expand(pattern: &str, folder: &Path) -> Vec<String> {
    let mut found = vec![String::new()];
    for (position, part) in pattern.split('/').enumerate() {
        let separator = if position == 0 { "" } else { "/" };
        let below = |path: String| {
            let path = path + separator;
            let names = names_for(part, &folder.join(&path));
            names.into_iter().map(move |name| format!("{path}{name}"))
        };
        found = found.into_iter().flat_map(below).collect();
    }
    found.retain(|path| folder.join(path).exists());
    found.sort();
    if found.is_empty() { vec![pattern.to_owned()] } else { found }
}

fn names_for(part: &str, folder: &Path) -> Vec<String> {
    if !part.contains('*') {
        return vec![part.to_owned()];
    }
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
    let is_visible = |name: &String| part.starts_with('.') || !name.starts_with('.');
    names.filter(is_visible).filter(|name| matches(part, name)).collect()
}

fn matches(pattern: &str, name: &str) -> bool {
    let Some((start, more)) = pattern.split_once('*') else { return pattern == name };
    let Some(rest) = name.strip_prefix(start) else { return false };
    (0..=rest.len()).filter_map(|skipped| rest.get(skipped..)).any(|end| matches(more, end))
}
