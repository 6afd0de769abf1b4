//! The command lines of `python` and `node`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::launchers::count_options;
use super::{Invocation, node_options, text};
use crate::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Language {
    Python,
    Node,
}

impl Language {
    pub(super) fn of_interpreter(name: &str) -> Option<Self> {
        match name.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.') {
            "python" | "Python" => Some(Self::Python),
            "node" | "nodejs" => Some(Self::Node),
            _ => None,
        }
    }
}

/// An interpreter and the program that it is to run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Launch {
    pub(crate) language: Language,
    pub(crate) variables: BTreeMap<String, String>,
    pub(crate) folder: PathBuf,
    pub(crate) interpreter: PathBuf,
    /// The interpreter's own options.
    options: Vec<String>,
    /// The script, or an option that stands for it, and the program's arguments.
    arguments: Vec<String>,
    /// A file of the shims that is run with `arguments`, in place of the program.
    driver: Option<&'static str>,
}

impl Launch {
    pub(super) fn new(
        language: Language,
        interpreter: PathBuf,
        invocation: Invocation,
    ) -> Result<Self, Error> {
        let (options, arguments) = match language {
            Language::Python => split_python(invocation.arguments()),
            Language::Node => split_node(invocation.arguments(), &interpreter),
        };
        let runs_tests = options.iter().any(|option| option == "--test");
        if !runs_tests && arguments.first().is_none_or(|first| first == "-") {
            return Err(invocation.not_a_guest("it is given no script, module or code to run"));
        }
        let Invocation { variables, folder, .. } = invocation;
        let mut launch =
            Self { language, variables, folder, interpreter, options, arguments, driver: None };
        if language == Language::Python {
            launch.fix_string_hashes();
        }
        Ok(launch)
    }

    pub(crate) fn command_without_shim(&self) -> std::process::Command {
        let mut command = std::process::Command::new(&self.interpreter);
        command.args(&self.options).args(&self.arguments);
        command.envs(&self.variables).current_dir(&self.folder);
        command
    }

    /// Makes Python's string hashes the same in every run. Python ignores `PYTHONHASHSEED` under
    /// `-E` and `-I`, so those options are removed and emulated by dropping the other `PYTHON*`
    /// variables.
    fn fix_string_hashes(&mut self) {
        let has = |option: &str| self.options.iter().any(|given| given == option);
        if has("-E") || has("-I") {
            self.variables.retain(|name, _| !name.starts_with("PYTHON"));
        }
        if has("-I") {
            self.variables.insert("PYTHONSAFEPATH".into(), "1".into());
            self.options.push("-s".into());
        }
        self.options.retain(|option| !["-E", "-I", "-R"].contains(&option.as_str()));
        let seed = self.variables.entry("PYTHONHASHSEED".into()).or_default();
        if seed.parse::<u32>().is_err() {
            *seed = "0".into();
        }
    }

    /// The whole command line, given the folder that holds the shims.
    pub(crate) fn words(&self, shims: &Path, has_shim: bool) -> Vec<String> {
        let shim = |name: &str| text(&shims.join(name));
        let mut words = vec![text(&self.interpreter)];
        let mut driver = self.driver;
        match self.language {
            Language::Python => {
                words.extend(self.options.iter().cloned());
                words.extend(has_shim.then(|| shim("python/main.py")));
            }
            Language::Node => {
                words.push("--expose-internals".into());
                if has_shim {
                    words.extend(["--require".into(), shim("node/main.cjs")]);
                }
                words.extend(self.options.iter().filter(|option| *option != "--test").cloned());
                // Node's own test runner loads the modules that we replace before it loads us.
                driver = driver.or(self.runs_node_tests().then_some("node/test-runner.cjs"));
            }
        }
        words.extend(driver.map(shim));
        words.extend(self.arguments.iter().cloned());
        words
    }

    pub(crate) fn runs_node_tests(&self) -> bool {
        self.options.iter().any(|option| option == "--test")
    }

    pub(crate) fn script(&self) -> Option<PathBuf> {
        Some(self.folder.join(self.arguments.first()?))
    }

    /// Sets a variable for Python's shim, which may need the value before the `Start` message
    /// arrives. Does nothing for Node.
    pub(crate) fn with_shim_variable(mut self, variable: &str, value: u64) -> Self {
        if self.language == Language::Python {
            self.variables.insert(variable.to_owned(), value.to_string());
        }
        self
    }

    pub(crate) fn driven_by(self, driver: &'static str) -> Self {
        Self { driver: Some(driver), ..self }
    }

    /// This launch with `file` as its only argument, and with further options and variables.
    pub(crate) fn for_part(
        mut self,
        file: String,
        options: Vec<String>,
        variables: BTreeMap<String, String>,
    ) -> Self {
        self.options.extend(options);
        self.variables.extend(variables);
        Self { arguments: vec![file], ..self }
    }

    /// This launch with `change` applied to its options, its arguments and the values of its
    /// variables.
    pub(crate) fn map_text(mut self, change: impl Fn(&str) -> String) -> Self {
        let words = self.options.iter_mut().chain(&mut self.arguments);
        for text in words.chain(self.variables.values_mut()) {
            *text = change(text);
        }
        self
    }

    /// Whether `path` occurs in an option, argument or variable, or contains the working directory
    /// or the interpreter.
    pub(crate) fn mentions(&self, path: &str) -> bool {
        let mut texts = self.options.iter().chain(&self.arguments).chain(self.variables.values());
        texts.any(|text| text.contains(path))
            || self.folder.starts_with(path)
            || self.interpreter.starts_with(path)
    }

    /// The command that runs another script with this interpreter, in the same environment.
    pub(crate) fn with_script(&self, script: &Path) -> Invocation {
        let words = vec![text(&self.interpreter), text(script)];
        Invocation { words, variables: self.variables.clone(), folder: self.folder.clone() }
    }

    /// A name for its node, which is the same on every machine.
    pub(crate) fn name(&self) -> String {
        match self.arguments.as_slice() {
            [option, module, ..] if option == "-m" => module.clone(),
            [script, ..] if !script.starts_with('-') => {
                text(Path::new(script).file_stem().unwrap_or_default())
            }
            _ => format!("{:?}", self.language).to_lowercase(),
        }
    }

    /// Fails if the program is a file that does not exist.
    pub(crate) fn check_script(&self) -> Result<(), Error> {
        let Some(script) = self.arguments.first() else { return Ok(()) };
        let endings: &[&str] = if self.language == Language::Node { &["", ".js"] } else { &[""] };
        let exists = |ending: &&str| self.folder.join(format!("{script}{ending}")).exists();
        if script.starts_with('-') || script.contains('*') || endings.iter().any(exists) {
            return Ok(());
        }
        Err(Error::FileNotFound { path: script.clone() })
    }
}

/// Divides Node's arguments into its options, and the program with its arguments.
fn split_node(words: &[String], node: &Path) -> (Vec<String>, Vec<String>) {
    let is_code = |word: &String| {
        ["-e", "-p", "-pe", "--eval", "--print"].contains(&word.split('=').next().unwrap_or(word))
    };
    let mut options = count_options(words, "");
    // Only the last of the leading options can have the next word as its value.
    if words[..options].last().is_some_and(|last| !last.contains('=') && !is_code(last)) {
        options = count_options(words, &node_options::with_values(node));
    }
    let (options, program) =
        words.split_at(words[..options].iter().position(is_code).unwrap_or(options));
    (options.to_vec(), program.to_vec())
}

/// Divides Python's arguments into its options, one to a word, and the program with its arguments.
fn split_python(words: &[String]) -> (Vec<String>, Vec<String>) {
    let mut options = Vec::new();
    let mut words = words.iter().cloned().peekable();
    while let Some(word) = words.next_if(|word| word.starts_with('-') && word != "-") {
        if word.starts_with("--") {
            options.extend((word != "--").then_some(word));
            continue;
        }
        for (position, letter) in word.char_indices().skip(1) {
            if !"cmWX".contains(letter) {
                options.push(format!("-{letter}"));
                continue;
            }
            let attached = Some(word[position + 1..].to_owned()).filter(|rest| !rest.is_empty());
            let Some(value) = attached.or_else(|| words.next()) else { break };
            let pair = [format!("-{letter}"), value];
            if "cm".contains(letter) {
                return (options, pair.into_iter().chain(words).collect());
            }
            options.extend(pair);
            break;
        }
    }
    (options, words.collect())
}
