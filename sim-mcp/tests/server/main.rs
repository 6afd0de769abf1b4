//! The reference server, driven by hand-made messages so that no client hides what it says.

mod catalog;
mod faults;
mod habits;
mod handshake;
mod http;
mod kit;
mod routing;
mod stateless;
mod streams;
mod tools;
