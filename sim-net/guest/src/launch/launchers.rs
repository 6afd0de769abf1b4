//! Commands whose job is to start another command.

use std::fs;

use super::probe::{self, Probes};
use super::{Invocation, node_packages, shell};
use crate::Error;

/// The options of `uv`, `uv run` and `uvx` that are followed by a value.
const UV_OPTIONS_WITH_VALUES: &str = "-b -C -c -f -i -P -p -w --allow-insecure-host \
    --build-constraints --cache-dir --color --config-file --config-setting --constraints \
    --default-index --directory --env-file --exclude-newer --extra --extra-index-url --find-links \
    --fork-strategy --from --group --index --index-strategy --index-url --keyring-provider \
    --link-mode --no-binary-package --no-build-package --no-extra --no-group --only-group \
    --overrides --package --prerelease --project --python --python-platform --python-preference \
    --refresh-package --reinstall-package --resolution --upgrade-package --with --with-editable \
    --with-requirements";

/// The command that the launcher `name` starts, or `None` if `name` is no launcher.
pub(super) fn look_through(
    name: &str,
    invocation: &Invocation,
    probes: &Probes,
) -> Result<Option<Invocation>, Error> {
    let first = invocation.arguments().first().map_or("", String::as_str);
    let inner = match (name, first) {
        ("sh" | "bash" | "dash" | "zsh", _) => through_shell(invocation)?,
        ("env" | "cross-env", _) => through_env(invocation)?,
        ("uv", _) => through_uv(invocation, probes)?,
        ("uvx", _) => through_uvx(invocation, 1, probes)?,
        ("poetry" | "pdm" | "pipenv", "run") => {
            let (launcher, command) = invocation.words.split_at(2);
            probes.environment(invocation, launcher, probe::PYTHON)?.with_words(&[], command)
        }
        ("npx", _) => node_packages::through_npx(invocation, probes)?,
        ("npm" | "pnpm" | "yarn", _) => node_packages::through_package_script(invocation)?,
        ("tsx", _) => node_packages::through_tsx(invocation, &invocation.executable()?)?,
        _ => return Ok(None),
    };
    Ok(Some(inner))
}

/// How many of `words` are leading options, given which options are followed by a value.
pub(super) fn count_options(words: &[String], with_values: &str) -> usize {
    let mut count = 0;
    while let Some(word) = words.get(count).filter(|word| word.starts_with('-')) {
        count += 1 + usize::from(with_values.split_whitespace().any(|option| option == word));
        if word == "--" {
            break;
        }
    }
    count.min(words.len())
}

fn through_shell(invocation: &Invocation) -> Result<Invocation, Error> {
    let reason = match invocation.arguments() {
        [option, line] if option == "-c" => match shell::simple_command(line, invocation) {
            Some(inner) => return Ok(inner),
            None => "the shell line does more than start one program",
        },
        _ => "it runs a shell script; give the command that the script starts",
    };
    Err(invocation.not_a_guest(reason))
}

fn through_env(invocation: &Invocation) -> Result<Invocation, Error> {
    let mut inner = invocation.clone();
    let arguments = invocation.arguments();
    let split = usize::from(arguments.first().is_some_and(|first| first == "-S"));
    let command = shell::assign(&arguments[split..], &mut inner);
    if command.first().is_none_or(|first| first.starts_with('-')) {
        return Err(invocation.not_a_guest("only `env NAME=VALUE... COMMAND` is understood"));
    }
    Ok(inner.with_words(&[], command))
}

fn through_uv(invocation: &Invocation, probes: &Probes) -> Result<Invocation, Error> {
    let words = &invocation.words;
    let subcommand = 1 + count_options(&words[1..], UV_OPTIONS_WITH_VALUES);
    match &words[subcommand..] {
        [tool, run, ..] if tool == "tool" && run == "run" => {
            return through_uvx(invocation, subcommand + 2, probes);
        }
        [run, ..] if run == "run" => {}
        _ => return Err(invocation.not_a_guest("only `uv run` and `uv tool run` start programs")),
    }
    let options = count_options(&words[subcommand + 1..], UV_OPTIONS_WITH_VALUES);
    let (launcher, command) = words.split_at(subcommand + 1 + options);
    let mut launcher = launcher.to_vec();
    let mut take =
        |names: &[&str]| launcher.extract_if(.., |it| names.contains(&&**it)).count() > 0;
    take(&["--"]);
    let (is_module, is_script) = (take(&["-m", "--module"]), take(&["-s", "--script"]));
    let program = command.first().ok_or(Error::Empty)?;
    let mut inner = probes.environment(invocation, &launcher, probe::PYTHON);
    let interpreter: &[&str] = if is_module {
        &["python", "-m"]
    } else if is_script || program.ends_with(".py") {
        let folder = inner.as_ref().map_or(&invocation.folder, |inner| &inner.folder);
        let source = fs::read_to_string(folder.join(program)).unwrap_or_default();
        if source.lines().any(|line| line == "# /// script") {
            launcher.extend(["--no-project".into(), "--with-requirements".into(), program.clone()]);
            inner = probes.environment(invocation, &launcher, probe::PYTHON);
        }
        &["python"]
    } else {
        &[]
    };
    Ok(inner?.with_words(interpreter, command))
}

fn through_uvx(
    invocation: &Invocation,
    start: usize,
    probes: &Probes,
) -> Result<Invocation, Error> {
    let options = count_options(&invocation.words[start..], UV_OPTIONS_WITH_VALUES);
    let (launcher, command) = invocation.words.split_at(start + options);
    let (package, arguments) = command.split_first().ok_or(Error::Empty)?;
    let mut launcher = launcher.to_vec();
    if !launcher.iter().any(|word| word.starts_with("--from")) {
        launcher.extend(["--from".into(), package.clone()]);
    }
    let tool = package.split(['@', '=', '[', '<', '>']).next().unwrap_or_default();
    Ok(probes.environment(invocation, &launcher, probe::PYTHON)?.with_words(&[tool], arguments))
}
