use std::fmt;

/// Bad input: a variable, a flag or a file. It says where, and what is wrong.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{place}: {problem}")]
pub struct Error {
    place: String,
    pub(crate) problem: String,
}

impl Error {
    pub(crate) fn new(place: impl fmt::Display, problem: impl fmt::Display) -> Self {
        Error { place: place.to_string(), problem: problem.to_string() }
    }
}
