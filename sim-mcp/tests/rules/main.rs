//! Each rule of the checker against scripted peers that break it, and against the legal races that
//! look like breaking it.

mod authorization;
mod cancellation;
mod catalogue;
mod envelope;
mod http;
mod hygiene;
mod lifecycle;
mod logging;
mod messages;
mod mirroring;
mod progress;
mod relays;
mod results;
mod resumption;
mod round_trips;
mod routing;
mod script;
mod sessions;
mod stateless;
mod subscriptions;
mod tasks;
