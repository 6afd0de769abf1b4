//! Where a server is.

use sim_net::process::Command;

/// Where a server is: an `http://` URL, or a [`Command`] that starts it over stdio.
#[derive(Clone)]
pub struct Endpoint(pub(crate) Place);

#[derive(Clone)]
pub(crate) enum Place {
    Url(String),
    Command(Command),
}

impl From<&str> for Endpoint {
    fn from(url: &str) -> Self {
        url.to_owned().into()
    }
}

impl From<String> for Endpoint {
    fn from(url: String) -> Self {
        Self(Place::Url(url))
    }
}

impl From<Command> for Endpoint {
    fn from(command: Command) -> Self {
        Self(Place::Command(command))
    }
}
