/// Why a command line cannot be made into a [`Guest`](crate::Guest).
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The command line has no words.
    #[error("the command is empty")]
    Empty,
    /// No executable file has that name.
    #[error("command not found: {command}")]
    #[non_exhaustive]
    CommandNotFound {
        /// The name as it was given.
        command: String,
    },
    /// The script that the interpreter is to run does not exist.
    #[error("no such file: {path}")]
    #[non_exhaustive]
    FileNotFound {
        /// The path as it was given.
        path: String,
    },
    /// The command exists, but is not a Python or Node program. It can only run live.
    #[error("`{command}` cannot be simulated: {reason}")]
    #[non_exhaustive]
    NotAGuest {
        /// The command's name.
        command: String,
        /// What it is instead.
        reason: String,
    },
    /// A launcher such as `uv run` or `npx` could not prepare the program.
    #[error("`{command}` failed: {output}")]
    #[non_exhaustive]
    Launcher {
        /// The launcher's name.
        command: String,
        /// What it printed.
        output: String,
    },
}
