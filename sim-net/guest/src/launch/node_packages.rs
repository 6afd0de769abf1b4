//! `npx`, `npm run` and `tsx`.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::launchers::count_options;
use super::probe::{self, Probes};
use super::{Invocation, shell, text};
use crate::Error;

pub(super) fn through_npx(invocation: &Invocation, probes: &Probes) -> Result<Invocation, Error> {
    let options = count_options(invocation.arguments(), "-p --package --prefix --registry --cache");
    let (launcher, command) = invocation.words.split_at(1 + options);
    let (wanted, arguments) = command.split_first().ok_or(Error::Empty)?;
    let mut launcher: Vec<_> = launcher.iter().filter(|word| *word != "--").cloned().collect();
    let names_package = launcher.iter().any(|word| word == "-p" || word.starts_with("--package"));
    let local = with_local_scripts(invocation);
    if !names_package && let Some(entry) = find_entry(&local, wanted) {
        return Ok(local.with_words(&[&text(&entry)], arguments));
    }
    if !names_package {
        launcher.extend(["--package".into(), wanted.clone()]);
    }
    launcher.push("--".into());
    let installed = probes.environment(invocation, &launcher, probe::NODE)?;
    let path = installed.path();
    let installed = with_path(installed, path.into_iter());
    let unversioned = wanted.rfind('@').filter(|at| *at > 0).map_or(&**wanted, |at| &wanted[..at]);
    let entry = find_entry(&installed, unversioned).map_or(unversioned.into(), |it| text(&it));
    Ok(installed.with_words(&[&entry], arguments))
}

pub(super) fn through_package_script(invocation: &Invocation) -> Result<Invocation, Error> {
    let mut words = invocation.arguments().iter().peekable();
    let mut next =
        || words.by_ref().find(|word| !["-s", "--silent", "run", "exec"].contains(&&***word));
    let name = next().map_or("", |name| if name == "t" { "test" } else { name });
    let arguments: Vec<_> = words.filter(|word| *word != "--").cloned().collect();
    let mut package = with_local_scripts(invocation);
    let root = invocation.folder.ancestors().find(|folder| folder.join("package.json").exists());
    package.folder = root.unwrap_or(&invocation.folder).to_owned();
    let manifest = manifest(&package.folder);
    let Some(line) = manifest["scripts"][name].as_str() else {
        // pnpm and yarn also start the programs of installed packages.
        let entry = find_entry(&package, name).filter(|_| invocation.name() != "npm");
        let entry = entry.map(|entry| package.with_words(&[&text(&entry)], &arguments));
        return entry.ok_or(invocation.not_a_guest("it does not name a script of package.json"));
    };
    let mut inner = shell::simple_command(line, &package).ok_or_else(|| {
        invocation.not_a_guest(
            "that script does more than start one program; give that program's command",
        )
    })?;
    inner.words.extend(arguments);
    Ok(inner)
}

/// The `tsx` command only starts another Node with its loader.
pub(super) fn through_tsx(invocation: &Invocation, command: &Path) -> Result<Invocation, Error> {
    let beside_link = command.canonicalize().map(|real| real.with_file_name("loader.mjs"));
    let in_package = command.with_file_name("../tsx/dist/loader.mjs");
    let loader = beside_link.into_iter().chain([in_package]).find(|loader| loader.exists());
    let loader = loader.ok_or_else(|| invocation.not_a_guest("its loader.mjs is missing"))?;
    Ok(invocation.with_words(&["node", "--import", &text(&loader)], invocation.arguments()))
}

fn with_local_scripts(invocation: &Invocation) -> Invocation {
    let local = invocation.folder.ancestors().map(|folder| folder.join("node_modules/.bin"));
    with_path(invocation.clone(), local.chain(invocation.path()))
}

/// Sets `PATH` to `folders`, without any `node_modules/.bin` that does not exist. Such entries
/// would only make `PATH` depend on the working directory.
fn with_path(mut invocation: Invocation, folders: impl Iterator<Item = PathBuf>) -> Invocation {
    let folders =
        folders.filter(|folder| !folder.ends_with("node_modules/.bin") || folder.exists());
    let path: Vec<_> = folders.map(|folder| text(&folder)).collect();
    invocation.variables.insert("PATH".into(), path.join(":"));
    invocation
}

/// Searches each `node_modules/.bin` on the `PATH` for the program `name`, or for the program of
/// the package `name`.
fn find_entry(invocation: &Invocation, name: &str) -> Option<PathBuf> {
    let folders = invocation.path().into_iter().filter(|it| it.ends_with("node_modules/.bin"));
    let unscoped = name.rsplit('/').next()?;
    let mut entries =
        folders.filter_map(|folder| match &manifest(&folder.with_file_name(name))["bin"] {
            Value::Object(all) if !all.contains_key(unscoped) => {
                Some(folder.join(all.keys().next()?))
            }
            Value::Null => Some(folder.join(name)),
            _ => Some(folder.join(unscoped)),
        });
    entries.find(|entry| entry.is_file())
}

fn manifest(package: &Path) -> Value {
    let bytes = fs::read(package.join("package.json")).unwrap_or_default();
    serde_json::from_slice(&bytes).unwrap_or_default()
}
