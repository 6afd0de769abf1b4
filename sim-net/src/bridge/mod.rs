//! Real sockets, real stdio and real processes, spliced into a simulation.
//!
//! Each function here paces the run by the real clock, and runs its tasks on the current node.
//! Taps and faults act on the simulated leg as on any other. The real side's timing is not ours,
//! so such a run does not replay exactly.
//!
//! ```no_run
//! # async fn serve() -> std::io::Result<()> {
//! // Real clients of this port reach the simulated node `server`.
//! let address = sim_net::bridge::listen("127.0.0.1:0".parse().unwrap(), "server:8000")?;
//! println!("listening on {address}");
//! # Ok(())
//! # }
//! ```

mod live;
mod reactor;
mod socket;
mod splice;

use std::io;
use std::pin::pin;

use futures::future::{self, Either};

pub use self::live::Live;
pub use self::reactor::pace;
pub use self::socket::{forward, listen};
use self::splice::{Real, copy_in, copy_out};
use crate::process::{Command, ExitStatus};

/// Runs a command as a child whose standard streams are this process's real ones, until it ends.
///
/// # Errors
///
/// If the real streams cannot be opened.
pub async fn stdio(command: &Command) -> io::Result<ExitStatus> {
    pace();
    let (input, output) = (Real::shared(io::stdin())?, Real::shared(io::stdout())?);
    let errors = Real::shared(io::stderr())?;
    let mut child = command.clone().pipe_stderr().spawn();
    let [stdin, stdout, stderr] = [&mut child.stdin, &mut child.stdout, &mut child.stderr]
        .map(|pipe| pipe.take().expect("all three are piped"));
    // A copy that fails closes its pipe, which is how the program learns of it.
    let feeding = pin!(async move { drop(copy_in(&input, &stdin).await) });
    let draining = pin!(future::join3(
        async move { drop(copy_out(&stdout, &output).await) },
        async move { drop(copy_out(&stderr, &errors).await) },
        child.wait(),
    ));
    let ((), (), status) = match future::select(draining, feeding).await {
        Either::Left((drained, _)) => drained,
        Either::Right(((), draining)) => draining.await,
    };
    Ok(status)
}
