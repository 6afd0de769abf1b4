use std::fmt;

/// An invalid environment variable, flag or file. The message gives the place and the problem.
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
