//! A short name for a command, the same on every machine and free of its paths and secrets.

use std::path::Path;

const SCRIPTS: [&str; 7] = [".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".cts"];
/// Words that start a program and do not name it. Versions may follow them.
const LAUNCHERS: [&str; 13] = [
    "bash", "env", "exec", "node", "npm", "npx", "poetry", "python", "run", "sh", "tsx", "uv",
    "uvx",
];
/// Flags that the program's name may follow. What follows any other could be a secret.
const BEFORE_NAME: [&str; 3] = ["-m", "-y", "--yes"];
/// The flags with which test runners choose among a file's tests.
const FILTERS: [&str; 2] = ["-k", "--test-name-pattern"];
/// Names that tell no script from another.
const COMMON: [&str; 6] = ["__main__", "app", "cli", "index", "main", "server"];
const BUILD_FOLDERS: [&str; 6] = ["bin", "build", "dist", "lib", "out", "src"];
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
    safe(named.unwrap_or("program"), LONGEST)
}

/// Like [`of`], but a script with a name that most have gets that of its project before it.
pub(super) fn distinct(words: &[String]) -> String {
    let name = of(words);
    let is_script = |word: &&String| Path::new(word).file_stem() == Some(name.as_ref());
    let script = words.iter().find(is_script).filter(|_| COMMON.contains(&name.as_str()));
    match script.and_then(|script| project(Path::new(script))) {
        Some(project) => for_file(&format!("{project}-{name}")),
        None => name,
    }
}

/// The folder that a relative path names, or else the package that the script is in. A folder
/// above the current one may have another name on another machine.
fn project(script: &Path) -> Option<String> {
    let is_telling = |folder: &&str| !folder.starts_with('.') && !BUILD_FOLDERS.contains(folder);
    let folders = script.parent()?.iter().rev().filter_map(|folder| folder.to_str());
    let named = folders.filter(|_| script.is_relative()).find(is_telling);
    named.map(Into::into).or_else(|| {
        let script = std::path::absolute(script).ok()?;
        script.ancestors().skip(1).take(3).find_map(package)
    })
}

fn package(folder: &Path) -> Option<String> {
    let read = |file| std::fs::read_to_string(folder.join(file)).ok();
    let node = read("package.json").and_then(|text| serde_json::from_str(&text).ok());
    let python = || read("pyproject.toml").and_then(|text| toml::from_str(&text).ok());
    let manifest: serde_json::Value = node.or_else(python)?;
    let name = manifest["name"].as_str().or(manifest["project"]["name"].as_str())?;
    name.rsplit('/').next().map(Into::into)
}

pub(super) fn for_file(name: &str) -> String {
    safe(name, LONGEST)
}

/// The file and the tests in it that `words` choose, so that each test has its own saved cases.
pub(super) fn of_test(words: &[String]) -> String {
    let previous = std::iter::once("").chain(words.iter().map(String::as_str));
    let parts = words.iter().zip(previous).filter_map(|(word, previous)| {
        if FILTERS.contains(&previous) {
            return Some(word.clone());
        }
        if let Some((flag, value)) = word.split_once('=').filter(|(it, _)| !it.contains("::")) {
            return FILTERS.contains(&flag).then(|| value.into());
        }
        let (path, tests) = word.split_at(word.find("::").unwrap_or(word.len()));
        let file = path.rsplit('/').next()?;
        let stem = SCRIPTS.iter().find_map(|suffix| file.strip_suffix(suffix))?;
        Some(format!("{stem}{}", tests.replace("::", "-")))
    });
    let name = Vec::from_iter(parts).join("-");
    if name.is_empty() { of(words) } else { safe(&name, 3 * LONGEST) }
}

fn safe(name: &str, longest: usize) -> String {
    let safe = |it: char| if it.is_ascii_alphanumeric() || "-_.".contains(it) { it } else { '_' };
    name.chars().take(longest).map(safe).collect()
}

/// `NAME=value`, and not `package==1.0`.
fn is_assignment(word: &str) -> bool {
    word.split_once('=').is_some_and(|(_, value)| !value.starts_with('='))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_test_is_named_by_its_file_and_its_filter() {
        let cases = [
            ("/venv/bin/pytest|-q|/srv/test_a.py::Group::test_b[n=1]", "test_a-Group-test_b_n_1_"),
            ("env|KEY=a.py|pytest|test_a.py|-k|not slow", "test_a-not_slow"),
            ("node|--test|--test-name-pattern=racy|a.test.mjs", "racy-a.test"),
            ("python|-m|pytest", "pytest"),
        ];
        for (line, name) in cases {
            let words: Vec<_> = line.split('|').map(String::from).collect();
            assert_eq!(super::of_test(&words), name, "{line}");
        }
    }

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
