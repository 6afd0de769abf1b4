//! Which of Node's options take a value. Each release has more, so Node itself is asked.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Mutex, PoisonError};

/// Prints each option and alias that is not a flag. Only the table's getter differs by release.
const LIST: &str = "
    const { internalBinding } = require('internal/test/binding');
    const binding = internalBinding('options');
    const { options, aliases } = (binding.getCLIOptionsInfo ?? binding.getCLIOptions)();
    const { kBoolean, kNoOp, kV8Option } = binding.types;
    const takesValue = (name) => ![undefined, kBoolean, kNoOp, kV8Option].includes(options.get(name)?.type);
    const aliased = [...aliases.keys()].filter((name) => takesValue(aliases.get(name).at(-1)));
    console.log(...[...options.keys()].filter(takesValue), ...aliased.filter((name) => !name.includes(' ')));";
/// The fallback if Node cannot list its options. The shim reports the actual problem later.
const COMMON: &str = "-r --import --require";

static BY_INTERPRETER: Mutex<BTreeMap<PathBuf, String>> = Mutex::new(BTreeMap::new());

/// The options of this Node that are followed by a value, with spaces between them.
pub(super) fn with_values(node: &Path) -> String {
    let mut known = BY_INTERPRETER.lock().unwrap_or_else(PoisonError::into_inner);
    known.entry(node.to_owned()).or_insert_with(|| ask(node).unwrap_or(COMMON.into())).clone()
}

fn ask(node: &Path) -> Option<String> {
    let mut command = Command::new(node);
    command.args(["--expose-internals", "-e", LIST]).env_remove("NODE_OPTIONS");
    let output = command.stdin(Stdio::null()).output().ok()?;
    String::from_utf8(output.stdout).ok().filter(|_| output.status.success())
}
