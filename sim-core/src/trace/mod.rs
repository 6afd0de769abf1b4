//! What happened in a run.
//!
//! Every run has a digest: a hash of each turn and of all traffic between nodes, but not of source
//! locations or log lines. The events themselves are kept only when a run is recorded: when it has
//! failed, or is the one seed that was asked for.

mod event;
mod logs;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::mem;

use xxhash_rust::xxh3::xxh3_64;

use crate::time::Instant;
use crate::world;
pub use event::{Event, EventKind, TracedMessage};

/// The former name of [`TracedMessage`].
#[deprecated = "renamed to `TracedMessage`"]
pub type Message = TracedMessage;
pub(crate) use logs::capture_logs;

/// In bytes: about a million short events.
const LARGEST_TRACE: usize = 256 << 20;
/// In bytes. Later payloads are left out, and then cannot be compared.
const LARGEST_PAYLOADS: usize = 16 << 20;
/// Turns are the bulk of a trace, and are dropped first.
const MOST_EVENTS_WITH_TURNS: usize = 100_000;

pub(crate) struct Trace {
    digest: u64,
    events: Option<Vec<Event>>,
    /// How many more bytes of events fit.
    room: usize,
    /// In a recorded run, the text of each payload that was hashed, keyed by the digest just after
    /// it.
    pub(crate) payloads: BTreeMap<u64, String>,
    payload_room: usize,
    /// Possible causes of nondeterminism, from `ext::nondeterminism_hint`.
    pub(crate) hints: Vec<String>,
}

/// Folds `word` into `state`. Changing this changes every digest.
#[inline]
pub(crate) fn fold(state: u64, word: u64) -> u64 {
    let mixed = (state ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ (mixed >> 32)).wrapping_add(0x2545_f491_4f6c_dd1d)
}

impl Trace {
    pub(crate) fn new(record: bool) -> Self {
        Trace {
            digest: 0,
            events: record.then(Vec::new),
            room: LARGEST_TRACE,
            payloads: BTreeMap::new(),
            payload_room: LARGEST_PAYLOADS,
            hints: Vec::new(),
        }
    }

    pub(crate) fn is_recording(&self) -> bool {
        self.events.is_some()
    }

    #[inline]
    pub(crate) fn wants_turns(&self) -> bool {
        self.events.as_ref().is_some_and(|events| events.len() < MOST_EVENTS_WITH_TURNS)
    }

    pub(crate) fn mix(&mut self, words: &[u64]) {
        self.digest = words.iter().fold(self.digest, |state, word| fold(state, *word));
    }

    #[inline]
    pub(crate) fn mix_turn(&mut self, task: u64, now: Instant) {
        self.digest = fold(self.digest, task.rotate_right(20) ^ now.nanos());
    }

    pub(crate) fn mix_bytes(&mut self, bytes: &[u8]) {
        self.digest = fold(self.digest, xxh3_64(bytes));
    }

    /// Keeps the `bytes` that have just been mixed in, so that two runs can be compared by them.
    pub(crate) fn keep_payload(&mut self, bytes: &[u8]) {
        if !self.is_recording() || bytes.len() > self.payload_room {
            return;
        }
        self.payload_room -= bytes.len();
        let text = bytes.utf8_chunks().fold(String::new(), |mut text, chunk| {
            let _ = write!(text, "{}{}", chunk.valid(), chunk.invalid().escape_ascii());
            text
        });
        self.payloads.insert(self.digest, text);
    }

    pub(crate) fn hint(&mut self, line: String) {
        if self.is_recording() && !self.hints.contains(&line) {
            self.hints.push(line);
        }
    }

    pub(crate) fn push(&mut self, mut event: Event) {
        let Some(events) = self.events.as_mut().filter(|_| self.room > 0) else { return };
        event.digest = self.digest;
        let size: usize = event.texts_mut().iter().map(|text| text.len()).sum();
        self.room = self.room.saturating_sub(size_of::<Event>() + size);
        if self.room == 0 {
            let text = format!("the trace stops here, at its limit of {} MiB", LARGEST_TRACE >> 20);
            event.kind = EventKind::Note { text };
        }
        events.push(event);
    }

    /// Stops recording, and returns the digest and the events in order of time.
    pub(crate) fn finish(&mut self) -> (u64, Vec<Event>) {
        let mut events = mem::take(&mut self.events).unwrap_or_default();
        events.sort_by_key(|event| event.at);
        (self.digest, events)
    }
}

/// Adds a line to the trace and its diagram. It counts towards the digest, so a value that differs
/// between two runs of one seed is reported. Outside a simulation this does nothing.
pub fn note(text: impl std::fmt::Display) {
    if world::try_now().is_some() {
        let text = text.to_string();
        world::try_with(|world| {
            world.trace.mix_bytes(text.as_bytes());
            world.record(|_| EventKind::Note { text });
        });
    }
}
