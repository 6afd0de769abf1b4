//! Patterns of calls, such as overlaps and cancels, that are applied to each of a harness's
//! examples.

use serde::{Deserialize, Serialize};

/// A series of steps that does one thing to each of a harness's examples.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Exercise {
    /// Each call with itself, at once and staggered, and then with all the others.
    Overlaps,
    /// Each surveyed tool in each [`Style`](crate::Style) that gives other arguments.
    UnusualArguments,
    /// The tools that failed in the survey, repeatedly and overlapping.
    FailingTools,
    /// Each call cancelled at several moments, and also while an identical call runs that must
    /// finish.
    Cancels,
    /// Likewise with the client's connections reset. Over HTTP only.
    Cuts,
    /// Two sessions with the same request ids, one of which cancels and leaves. Over HTTP only.
    TwoClients,
    /// The client closes while every call is running.
    CloseInFlight,
    /// The client reads nothing while the server has much to write.
    PausedReader,
    /// Many calls, with descriptors and children counted before, between and after them.
    ManyCalls,
}

impl Exercise {
    pub(super) const ALL: [Exercise; 9] = [
        Exercise::Overlaps,
        Exercise::UnusualArguments,
        Exercise::FailingTools,
        Exercise::Cancels,
        Exercise::Cuts,
        Exercise::TwoClients,
        Exercise::CloseInFlight,
        Exercise::PausedReader,
        Exercise::ManyCalls,
    ];

    /// As files and reports write it.
    pub(super) fn name(self) -> String {
        serde_json::json!(self).as_str().unwrap_or_default().to_owned()
    }

    /// Whether it spends many seconds waiting, which a live run cannot skip.
    pub(super) fn waits(self) -> bool {
        !matches!(self, Exercise::Overlaps | Exercise::UnusualArguments | Exercise::FailingTools)
    }
}
