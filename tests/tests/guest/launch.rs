//! The ways in which people start programs.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use sim_guest::{Error, Guest, TestRunner};
use sim_tests::runtime::{self, Runtime};
use tempfile::TempDir;

use crate::python::TOOLS;
use crate::support::output_of;

/// Programs that print their arguments, one variable, and whether it is the day on which runs begin.
const PYTHON: &str = "import os, sys, time
print(time.gmtime()[:3] == (2026, 1, 1), os.getenv('NAME', '-'), *sys.argv[1:], sep='|')
";
const NODE: &str =
    "console.log([new Date().toISOString().startsWith('2026-01-01') ? 'True' : 'False',
  process.env.NAME ?? '-', ...process.argv.slice(2)].join('|'));
";

struct Project {
    folder: TempDir,
    runtime: Runtime,
}

impl Project {
    fn new(runtime: Runtime) -> Self {
        Self { folder: tempfile::tempdir().unwrap(), runtime }
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    fn guest(&self, words: &[&str]) -> Result<Guest, Error> {
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).current_dir(&self.folder).env("PATH", self.runtime.path());
        command.env("HOME", self.folder.path()).env("TWO", "a b").env_remove("NAME");
        Guest::from_command(command.env("UV_OFFLINE", "1").env("npm_config_offline", "true"))
    }

    #[track_caller]
    fn assert_prints(&self, line: &str, expected: &str) {
        let words: Vec<_> = match line.strip_prefix("sh -c ") {
            Some(line) => vec!["sh", "-c", line],
            None => line.split(' ').collect(),
        };
        let said = output_of(&self.guest(&words).unwrap_or_else(|error| panic!("{line}: {error}")));
        assert_eq!(said.trim(), format!("True|{expected}"), "{line}");
    }
}

fn python_project(packages: &[&str]) -> Option<Project> {
    let project = Project::new(runtime::python(runtime::PYTHON, packages)?);
    project.write("show.py", PYTHON);
    project.write("package/__main__.py", PYTHON);
    Some(project)
}

#[test]
fn python_scripts_modules_and_console_scripts() {
    let Some(project) = python_project(&[]) else { return };
    let python = project.runtime.executable();
    project.write("console", &format!("#!{} -E\n{PYTHON}", python.display()));
    project.write("portable", &format!("#!/usr/bin/env -S NAME=set python3 -u\n{PYTHON}"));
    project
        .write("bin/long", &format!("#!/bin/sh\n'''exec' python \"$0\" \"$@\"\n' '''\n{PYTHON}"));
    symlink(python, project.folder.path().join("bin/python")).unwrap();
    project.assert_prints("python -I -W ignore -Xutf8 -- show.py -m", "-|-m");
    project.assert_prints("python3 -umpackage a", "-|a");
    project.assert_prints("python package a", "-|a");
    project.assert_prints("./console a", "-|a");
    project.assert_prints("./portable a", "set|a");
    project.assert_prints("bin/long a", "-|a");
}

#[test]
fn shell_lines_that_start_one_program() {
    let Some(project) = python_project(&[]) else { return };
    project.assert_prints("sh -c cd package && export NAME=x; exec python . 2>/dev/null", "x");
    project.assert_prints(
        r#"sh -c NAME=y python ~/show.py '$TWO' "${TWO}\"\n" c\ d $UNSET e$UV_OFFLINE"#,
        r#"y|$TWO|a b"\n|c d|e1"#,
    );
    for line in ["a | b", "a $TWO", "a $(b)", "a \"`b`\"", "a # b", "a 'b", "a $1", "a && b", "A=1"]
    {
        let error = project.guest(&["sh", "-c", line]).unwrap_err();
        assert!(matches!(error, Error::NotAGuest { .. }), "{line}: {error}");
    }
}

#[test]
fn uv_prepares_the_environment() {
    let Some(project) = python_project(&TOOLS) else { return };
    project.write("variables", "NAME=from-uv\n");
    project.write("inline.py", &format!("# /// script\n# dependencies = []\n# ///\n{PYTHON}"));
    project.assert_prints("uv run --env-file variables show.py a", "from-uv|a");
    project.assert_prints("uv --directory package run -- python . a", "-|a");
    project.assert_prints("uv run -m package a", "-|a");
    project.assert_prints("uv run inline.py a", "-|a");
    let error = project.guest(&["uv", "run", "--no-such-option", "show.py"]).unwrap_err();
    assert!(
        matches!(&error, Error::Launcher { output, .. } if output.contains("--no-such-option"))
    );
}

#[test]
fn other_python_launchers_are_asked_for_their_environment() {
    let Some(project) = python_project(&[]) else { return };
    let launcher = "#!/bin/sh
while [ \"$1\" != python ]; do NAME=\"$NAME$1,\"; shift; done
NAME=$NAME PATH=$HOME/tools:$PATH exec \"$@\"";
    for name in ["uv", "uvx", "poetry"] {
        project.write(name, launcher);
    }
    project.write("tools/tool", &format!("#!/usr/bin/env python\n{PYTHON}"));
    project.assert_prints("./uvx tool@1 a", "--from,tool@1,|a");
    project.assert_prints("./uv tool run --from kit tool a", "tool,run,--from,kit,|a");
    project.assert_prints("./poetry run tool a", "run,|a");
}

#[test]
fn node_scripts_and_package_entries() {
    let Some(node) = runtime::node(runtime::NODE, &[]) else { return };
    let project = Project::new(node);
    project.write("show.js", NODE);
    let scripts = r#""start": "NAME=npm entry", "test": "entry s*w.js */*.no", "two": "a && b""#;
    project.write("package.json", &format!(r#"{{"scripts": {{{scripts}}}}}"#));
    project.write("node_modules/@scope/kit/package.json", r#"{"bin": {"entry": "cli.js"}}"#);
    project.write("node_modules/@scope/kit/cli.js", &format!("#!/usr/bin/env node\n{NODE}"));
    let wrapper = "#!/bin/sh\nexec node  \"$basedir/../@scope/kit/cli.js\" \"$@\"\n";
    project.write("node_modules/.bin/wrapped", wrapper);
    symlink("../@scope/kit/cli.js", project.folder.path().join("node_modules/.bin/entry")).unwrap();
    project.assert_prints("node --no-warnings show a", "-|a");
    project.assert_prints("node_modules/.bin/entry a", "-|a");
    project.assert_prints("node_modules/.bin/wrapped a", "-|a");
    project.assert_prints("npx -y entry a", "-|a");
    project.assert_prints("npx @scope/kit a", "-|a");
    project.assert_prints("npm run start -- a", "npm|a");
    project.assert_prints("npm t", "-|show.js|*/*.no");
    project.write("bin/pnpm", "");
    project.assert_prints("bin/pnpm exec entry a", "-|a");
    for script in ["two", "install"] {
        assert!(matches!(project.guest(&["npm", script]), Err(Error::NotAGuest { .. })));
    }

    // A package that is not in the project is whatever `npx` fetches.
    fs::rename(project.folder.path().join("node_modules"), project.folder.path().join("fetched"))
        .unwrap();
    project.write(
        "cache/npx",
        "#!/bin/sh\nshift 3\nPATH=$HOME/cache/node_modules/.bin:$PATH exec \"$@\"",
    );
    symlink("../fetched", project.folder.path().join("cache/node_modules")).unwrap();
    project.assert_prints("cache/npx @scope/kit@1.0 a", "-|a");
}

#[test]
fn typescript_through_tsx() {
    let Some(node) = runtime::node(runtime::NODE, &["tsx@4.23.16"]) else { return };
    let project = Project::new(node);
    project.write("show.ts", &format!("enum Unused {{ Member }}\n{NODE}"));
    project.assert_prints("npx tsx show.ts a", "-|a");
}

#[test]
fn what_is_no_guest_is_a_typed_error() {
    let Some(project) = python_project(&[]) else { return };
    project.write("start.sh", "#!/bin/sh\npython show.py\n");
    project.write("again", "#!./again\n");
    assert_eq!(Guest::new([""; 0]).unwrap_err(), Error::Empty);
    let error = project.guest(&["no-such-command"]).unwrap_err();
    assert!(
        matches!(error, Error::CommandNotFound { command, .. } if command == "no-such-command")
    );
    let error = project.guest(&["python", "-u", "gone.py"]).unwrap_err();
    assert!(matches!(error, Error::FileNotFound { path, .. } if path == "gone.py"));
    for words in [&["cat"][..], &["./start.sh"], &["./again"], &["python", "-V"], &["env", "-i"]] {
        assert!(matches!(project.guest(words), Err(Error::NotAGuest { .. })), "{words:?}");
    }
    let described = format!("{:?}", project.guest(&["python", "show.py"]).unwrap());
    assert_eq!(described, r#"Guest(["python", "show.py"])"#);
}

#[test]
fn a_test_runner_that_cannot_list_its_files_says_why() {
    let Some(node) = runtime::node(runtime::NODE, &[]) else { return };
    let folder = TempDir::new().unwrap();
    let runner = |options: &str| {
        let mut command = Command::new(node.executable());
        command.arg("--test").env("NODE_OPTIONS", options).current_dir(&folder);
        Guest::from_command(&command).unwrap()
    };
    let (sound, broken) = (runner(""), runner("--require ./absent.cjs"));
    fs::write(folder.path().join("a.test.js"), "").unwrap();
    assert!(format!("{:?}", TestRunner::of(&sound)).contains("TestRunner"));
    let error = TestRunner::of(&broken).unwrap_err().to_string();
    assert!(error.contains("did not list its tests") && error.contains("absent.cjs"), "{error}");
    folder.close().unwrap();
    assert!(TestRunner::of(&sound).unwrap_err().to_string().contains("No such file"));
}
