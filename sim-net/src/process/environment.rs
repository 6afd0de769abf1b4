//! The variables that a hosted program inherits from us.

use std::collections::BTreeMap;
use std::env;

/// Variables that describe the shell, terminal, login or locale from which we were started. They
/// differ between two invocations of one command. A name that ends in `_` is a prefix.
const INCIDENTAL: &str = "OLDPWD PWD SHLVL COLUMNS LINES COLORTERM TERM TERM_ TMUX TMUX_ STY \
    WINDOWID GPG_TTY SSH_CLIENT SSH_CONNECTION SSH_TTY XDG_SESSION_ INVOCATION_ID JOURNAL_STREAM \
    LANGUAGE LC_ TMPDIR TMP TEMP";
/// The simulator's settings, which configure the sweep and not the program under test.
const SETTINGS: &str = "SIM_JOBS SIM_REGRESSIONS SIM_REPORT SIM_SEARCH SIM_SEED SIM_SEEDS \
    SIM_SHARD SIM_TIME SIM_TWICE SIM_WATCHDOG SIM_COLD_START SIM_REPLAY_ONLY SIM_SHRINK_TIME \
    SIM_STRACE SIM_VERBOSE";
/// Variables that every program gets, whatever their values in our own environment.
const FIXED: [(&str, &str); 2] = [("TZ", "UTC"), ("LANG", "C.UTF-8")];

/// Our environment as a hosted program inherits it: with `TZ=UTC` and `LANG=C.UTF-8`, and without
/// the variables that describe our shell, terminal or sweep.
pub fn inherited_variables() -> BTreeMap<String, String> {
    let text = |word: std::ffi::OsString| word.to_string_lossy().into_owned();
    let ours = env::vars_os().map(|(name, value)| (text(name), text(value)));
    let fixed = FIXED.map(|(name, value)| (name.to_owned(), value.to_owned()));
    ours.filter(|(name, _)| !is_incidental(name)).chain(fixed).collect()
}

fn is_incidental(name: &str) -> bool {
    let matches = |known: &str| name == known || (known.ends_with('_') && name.starts_with(known));
    name == "_" || INCIDENTAL.split_whitespace().chain(SETTINGS.split_whitespace()).any(matches)
}

#[cfg(test)]
mod tests {
    use super::is_incidental;

    #[test]
    fn only_what_describes_the_invocation_is_dropped() {
        for name in ["_", "PWD", "TERM_SESSION_ID", "LC_ALL", "SIM_SEED", "TMPDIR"] {
            assert!(is_incidental(name), "{name}");
        }
        for name in ["PATH", "HOME", "TERMINAL_KEY", "_JAVA_OPTIONS", "SIM_GUEST_ADDONS"] {
            assert!(!is_incidental(name), "{name}");
        }
    }
}
