//! The parts that nodes play in a chain.

use std::fmt;

/// The part that a node plays between client and server. It displays as the name of that node, which
/// is the party that findings blame: `client`, `proxy`, `proxy2`, `server`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Role {
    /// Makes the calls.
    Client,
    /// The proxy with this index, counting from 0.
    Proxy(usize),
    /// Answers the calls.
    Server,
    /// The sidecar with this index, counting from 0.
    Sidecar(usize),
    /// The mock of an API, likewise.
    Mock(usize),
}

impl Role {
    /// The name of the role's n-th node, counting from 1, as in `client` and `client-2`.
    pub fn node_name(self, copy: usize) -> String {
        numbered(&self.to_string(), copy)
    }

    /// Whether the node called `name` is one of this role's.
    pub fn is_played_by(self, name: &str) -> bool {
        unnumbered(name) == self.to_string()
    }
}

impl fmt::Display for Role {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, index) = match *self {
            Role::Client => ("client", 0),
            Role::Proxy(index) => ("proxy", index),
            Role::Server => ("server", 0),
            Role::Sidecar(index) => ("sidecar", index),
            Role::Mock(index) => ("mock", index),
        };
        if index == 0 {
            formatter.write_str(name)
        } else {
            write!(formatter, "{name}{}", index + 1)
        }
    }
}

/// The name of the n-th node that is called `name`. Processes are numbered in the same way.
pub(super) fn numbered(name: &str, copy: usize) -> String {
    if copy == 1 { name.into() } else { format!("{name}-{copy}") }
}

/// Undoes [`numbered`].
pub(super) fn unnumbered(name: &str) -> &str {
    let numbered = name.rsplit_once('-').filter(|(_, copy)| copy.parse::<u32>().is_ok());
    numbered.map_or(name, |(stem, _)| stem)
}
