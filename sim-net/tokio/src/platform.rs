//! What stands in for the implementation on platforms that it does not support.

use std::any::TypeId;
use std::io;
use std::process::Termination;

use sim_core::Finding;
use sim_core::ext::{Isolation, Worker};
use sim_net::process::{ExitStatus, Process};

use crate::give_up;

const MESSAGE: &str = "sim-tokio needs Linux with dynamically linked glibc, on x86-64 or AArch64: \
                       run this test there, for instance in a container";

pub(crate) struct Forked;

impl Isolation for Forked {
    fn workers(
        &self,
        _count: usize,
        _serve: &(dyn Fn(&[u8]) -> Vec<u8> + Sync),
    ) -> io::Result<Vec<Box<dyn Worker>>> {
        Err(io::Error::new(io::ErrorKind::Unsupported, MESSAGE))
    }
}

pub(crate) fn isolate(body: impl FnOnce()) {
    body();
}

pub(crate) fn restart_main() {}

pub(crate) fn args() -> Option<Vec<String>> {
    None
}

pub(crate) async fn with_runtime<T>(_main: impl Future<Output = T>) -> T {
    give_up(Finding::unsupported(MESSAGE)).await
}

pub(crate) async fn run_process(
    _: Process,
    _: TypeId,
    _main: impl Future<Output: Termination>,
) -> ExitStatus {
    give_up(Finding::unsupported(MESSAGE)).await
}
