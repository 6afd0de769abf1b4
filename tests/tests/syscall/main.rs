//! Real executables on the syscall host.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod calls;
mod files;
mod life;
mod network;
mod runtimes;
mod support;
mod threads;
