//! The client and the proxy, against the reference server and against scripted peers.

mod bridges;
mod calls;
mod closing;
mod habits;
mod negotiation;
mod proxy;
mod recovery;
mod redirects;
mod script;
mod sweeps;
mod world;
