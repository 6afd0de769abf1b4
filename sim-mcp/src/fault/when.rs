//! Picks traffic by link, direction, method and occurrence.

use std::fmt;
use std::num::NonZeroUsize;

use serde::Deserialize;

use super::{Gate, aim};
use crate::wire::{Kind, Label, WrittenPiece};

/// Picks messages or HTTP heads. Without [`nth`](Self::nth) or [`every`](Self::every), it picks the
/// first match. A batch is matched by its first message.
///
/// ```
/// use sim_mcp::fault::{Part, When};
///
/// // The server's second response to a tool call.
/// let when = When::message("tools/call").part(Part::Response).from("server").nth(2);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct When {
    pub(super) from: Option<String>,
    pub(super) to: Option<String>,
    http: Option<String>,
    method: Option<String>,
    part: Part,
    nth: Option<NonZeroUsize>,
    every: bool,
}

/// Which part of an exchange a [`When`] picks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Part {
    /// The request or notification. With only an HTTP method given, the head of the HTTP request.
    #[default]
    Request,
    /// The head of the HTTP response.
    ResponseHeaders,
    /// The result or error.
    Response,
    /// Any event of the stream that answers it, with or without a message.
    Event,
}

impl When {
    /// A request or notification with this JSON-RPC method.
    pub fn message(method: impl Into<String>) -> When {
        When { method: Some(method.into()), ..When::default() }
    }

    /// An HTTP request with this method, such as `GET`.
    pub fn http(method: impl Into<String>) -> When {
        When { http: Some(method.into()), ..When::default() }
    }

    /// Picks this part of the exchange, such as the response, in place of the request.
    pub fn part(self, part: Part) -> When {
        When { part, ..self }
    }

    /// Only if this node writes the picked part.
    pub fn from(self, node: impl Into<String>) -> When {
        When { from: Some(node.into()), ..self }
    }

    /// Only if the picked part is written to this node.
    pub fn to(self, node: impl Into<String>) -> When {
        When { to: Some(node.into()), ..self }
    }

    /// Picks this occurrence, counting from 1.
    ///
    /// # Panics
    /// If `occurrence` is 0.
    #[track_caller]
    pub fn nth(self, occurrence: usize) -> When {
        assert!(occurrence > 0, "occurrences count from 1");
        When { nth: NonZeroUsize::new(occurrence), ..self }
    }

    /// Picks every later occurrence too.
    pub fn every(self) -> When {
        When { every: true, ..self }
    }

    /// A gate that opens when the picked part has reached its receiver. Occurrences are counted
    /// from this call.
    pub fn arrived(self) -> Gate {
        let gate = Gate::new();
        aim::open_on_arrival(self, gate.clone());
        gate
    }

    pub(super) fn nodes(&self) -> impl Iterator<Item = &str> {
        self.from.iter().chain(&self.to).map(String::as_str)
    }

    pub(super) fn picks(&self, occurrence: usize) -> bool {
        let first = self.nth.map_or(1, NonZeroUsize::get);
        occurrence == first || (self.every && occurrence > first)
    }

    pub(super) fn fits(&self, piece: &WrittenPiece<'_>) -> bool {
        let (kind, own) = match piece.label {
            Label::Message { kind, method, .. } => (Some(*kind), method.as_deref()),
            _ => (None, None),
        };
        let asked = piece.http.and_then(|ask| ask.rpc_method.as_deref());
        let (is_part, method) = match self.part {
            Part::Request if self.http.is_some() && self.method.is_none() => (piece.opens, None),
            Part::Request => (matches!(kind, Some(Kind::Request | Kind::Notification)), own),
            Part::ResponseHeaders => (matches!(piece.label, Label::ResponseHead(_)), asked),
            Part::Response => (kind == Some(Kind::Response), own),
            Part::Event => (piece.is_event, asked),
        };
        let http = piece.http.map(|ask| ask.method.as_str());
        is_part
            && self.method.as_deref().is_none_or(|wanted| method == Some(wanted))
            && self
                .http
                .as_deref()
                .is_none_or(|wanted| http.is_some_and(|http| http.eq_ignore_ascii_case(wanted)))
            && self.from.as_deref().is_none_or(|wanted| *piece.sender.name() == *wanted)
            && self.to.as_deref().is_none_or(|wanted| *piece.receiver.name() == *wanted)
    }
}

impl fmt::Display for When {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self.part {
            Part::Request => "",
            Part::ResponseHeaders => "response headers of ",
            Part::Response => "response to ",
            Part::Event => "event answering ",
        })?;
        formatter
            .write_str(self.method.as_deref().or(self.http.as_deref()).unwrap_or("any request"))?;
        let nth = self.nth.map(|nth| nth.to_string());
        let clauses = [("from", &self.from), ("to", &self.to), ("number", &nth)];
        let mut clauses = clauses.iter().filter_map(|(word, value)| Some((word, value.as_ref()?)));
        clauses.try_for_each(|(word, value)| write!(formatter, " {word} {value}"))
    }
}
