//! A short name for a command, the same on every machine and free of its paths and secrets.

const SCRIPTS: [&str; 7] = [".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".cts"];
/// Words that start a program and do not name it. Versions may follow them.
const LAUNCHERS: [&str; 13] = [
    "bash", "env", "exec", "node", "npm", "npx", "poetry", "python", "run", "sh", "tsx", "uv",
    "uvx",
];
/// Flags that the program's name may follow. What follows any other could be a secret.
const BEFORE_NAME: [&str; 3] = ["-m", "-y", "--yes"];
const LONGEST: usize = 60;

/// The name of the script, module or package that `words` start.
pub(super) fn of(words: &[String]) -> String {
    let previous = std::iter::once("").chain(words.iter().map(String::as_str));
    let named = words.iter().zip(previous).find_map(|(word, previous)| {
        let file = word.rsplit('/').next().filter(|_| !word.contains("://"))?;
        if word.starts_with(['-', '{']) || file.contains(' ') || is_assignment(word) {
            return None;
        }
        let script = SCRIPTS.iter().find_map(|suffix| file.strip_suffix(suffix));
        let is_value = previous.starts_with('-') && !BEFORE_NAME.contains(&previous);
        let is_launcher =
            LAUNCHERS.contains(&file.trim_end_matches(|it| "0123456789.".contains(it)));
        script.or(file.split(['@', '=']).next().filter(|_| !is_value && !is_launcher))
    });
    let safe = |it: char| if it.is_ascii_alphanumeric() || "-_.".contains(it) { it } else { '_' };
    named.unwrap_or("program").chars().take(LONGEST).map(safe).collect()
}

/// `NAME=value`, and not `package==1.0`.
fn is_assignment(word: &str) -> bool {
    word.split_once('=').is_some_and(|(_, value)| !value.starts_with('='))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_holds_no_path_version_or_secret() {
        let cases = [
            ("/home/a/.venv/bin/python3.12|/srv/work_server.py|--token|s3cret", "work_server"),
            ("env|KEY=s3/cret|node|--import|tsx|src/index.ts", "index"),
            ("node|--no-warnings|gateway.js|--stdio|{server}", "gateway"),
            ("python|-m|notes.server", "notes.server"),
            ("npx|-y|@scope/notes@1.2.3|{url}", "notes"),
            ("uvx|--index|s3cret|notes==1.0", "notes"),
            ("node_modules/.bin/gateway|other.js", "gateway"),
            ("sh|-c|KEY=s3cret python a.py|https://s3cret", "program"),
            ("python|caf\u{e9}*.py", "caf__"),
        ];
        for (line, name) in cases {
            let words: Vec<_> = line.split('|').map(String::from).collect();
            assert_eq!(super::of(&words), name, "{line}");
        }
    }
}
