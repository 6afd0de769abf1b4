//! Puts `tracing` events into the trace of a recorded run.
//!
//! This avoids `EnvFilter` and the span registry, whose hash maps would use up the thread's hash
//! keys and so change the run.

use std::fmt::{self, Write};
use std::sync::OnceLock;

use tracing::dispatcher::{self, DefaultGuard, Dispatch};
use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::subscriber::NoSubscriber;
use tracing::{Metadata, Subscriber};
use tracing_subscriber::filter::Targets;

use super::EventKind;
use crate::world;

/// Records this thread's events until the guard is dropped, if `RUST_LOG` is set.
pub(crate) fn capture_logs() -> Option<DefaultGuard> {
    // With only one dispatcher alive, `tracing` disables for good any call site that is first
    // reached where that dispatcher is not the default.
    static DISPATCHERS: OnceLock<Option<[Dispatch; 2]>> = OnceLock::new();
    let dispatchers = DISPATCHERS.get_or_init(|| {
        let filter = std::env::var("RUST_LOG").ok().filter(|filter| !filter.is_empty())?;
        let targets = filter.parse().inspect_err(|error| {
            crate::report::notice(&format!("RUST_LOG={filter} is ignored: {error}"));
        });
        Some([Dispatch::new(Logs(targets.ok()?)), Dispatch::new(NoSubscriber::new())])
    });
    dispatchers.as_ref().map(|[logs, _]| dispatcher::set_default(logs))
}

struct Logs(Targets);

impl Subscriber for Logs {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && self.0.would_enable(metadata.target(), metadata.level())
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        self.0.iter().map(|(_, level)| level).chain(self.0.default_level()).max()
    }

    fn event(&self, event: &tracing::Event<'_>) {
        let mut text = String::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            let _ = match field.name() {
                "message" => write!(text, " {value:?}"),
                name => write!(text, " {name}={value:?}"),
            };
        });
        let metadata = event.metadata();
        let kind = EventKind::Log {
            level: metadata.level().to_string(),
            target: metadata.target().to_owned(),
            text: text.trim_start().to_owned(),
        };
        world::try_with(|world| world.record(|_| kind));
    }

    // `enabled` rejects spans, so this is called only for spans that are made without the macros.
    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}
