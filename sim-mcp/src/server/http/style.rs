//! What [`Replies`] means for one stream.

use sim_core::Node;
use sim_core::choice::Kind;

use crate::Revision;
use crate::server::Replies;

static JSON: Kind = Kind::timing("reply-with-json");
static NO_IDS: Kind = Kind::timing("reply-without-ids");
// These are faults and not timing choices: resuming is only a SHOULD, so a client may fail the
// call.
static POLL: Kind = Kind::fault("close-for-polling");
static DISCONNECT: Kind = Kind::fault("disconnect-after-headers");

pub(super) struct Style {
    pub(super) revision: Revision,
    /// A lone response goes as JSON.
    pub(super) json: bool,
    pub(super) ids: bool,
    /// The connection breaks right after the head of the response.
    pub(super) disconnects: bool,
    polling: Polling,
}

enum Polling {
    Never,
    AfterPriming,
    /// The seed decides after each event. The string names the target of that choice.
    Varied(String),
}

impl Style {
    /// The style of the reply to a request.
    pub(super) fn choose(replies: Replies, revision: Revision, method: &str) -> Self {
        let plain = Self::standalone(replies, revision);
        let style = match replies {
            Replies::Json => Self { json: true, ..plain },
            Replies::Stream | Replies::Resumable => plain,
            Replies::Polling => Self { polling: Polling::AfterPriming, ..plain },
            Replies::Varied => plain.vary(format!("{}: reply to {method}", Node::current().name())),
        };
        // Until a client has this response, it does not know that its revision has polling.
        if method == "initialize" { Self { polling: Polling::Never, ..style } } else { style }
    }

    pub(super) fn standalone(replies: Replies, revision: Revision) -> Self {
        let ids = !matches!(replies, Replies::Json | Replies::Stream) && !revision.is_stateless();
        Self { revision, json: false, ids, disconnects: false, polling: Polling::Never }
    }

    fn vary(self, target: String) -> Self {
        let happens = |kind: &'static Kind| kind.happens(|| target.clone());
        if happens(&DISCONNECT) {
            Self { disconnects: true, ids: false, ..self }
        } else if happens(&JSON) {
            Self { json: true, ids: false, ..self }
        } else if self.ids && happens(&NO_IDS) {
            Self { ids: false, ..self }
        } else {
            Self { polling: Polling::Varied(target), ..self }
        }
    }

    /// Whether the stream opens with a priming event, and may be closed for polling.
    pub(super) fn primes(&self) -> bool {
        self.ids && self.revision >= Revision::V2025_11_25
    }

    /// Whether the connection closes after this event, which is not the stream's last.
    pub(super) fn closes_after(&self, index: usize) -> bool {
        self.primes()
            && match &self.polling {
                Polling::Never => false,
                Polling::AfterPriming => index == 0,
                Polling::Varied(target) => POLL.happens(|| target.clone()),
            }
    }
}
