//! The checker, the faults and the transcript, on our own client, proxy and server.

mod calls;
mod faults;
mod foreign;
mod programs;
mod reports;
mod settings;
mod stack;
mod sweep;
