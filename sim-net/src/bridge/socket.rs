//! Splicing real TCP connections to simulated ones.

use std::io::{self, ErrorKind};
use std::net::{self, SocketAddr};
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use futures::future::{self, Either};
use rustix::event::PollFlags;
use rustix::io::FdFlags;
use rustix::net::{Shutdown, sockopt};
use sim_core::{spawn, time};

use super::reactor::pace;
use super::splice::{Real, copy_in, copy_out};
use crate::{Stream, TcpListener, TcpStream, dns};

/// How long to rest when accepting fails, as it does while descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
/// A loopback handshake is immediate, unless the listener's backlog is full.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);

/// Listens on a real address, and joins each connection to a simulated one from the current node
/// to `target`, a `"host:port"`. Returns the real address, with its port chosen if that was 0.
///
/// A connection that the target refuses is reset, since the real one has been accepted by then.
///
/// # Errors
///
/// If `target` is malformed, or the real address cannot be bound.
pub fn listen(real: SocketAddr, target: &str) -> io::Result<SocketAddr> {
    dns::split(target)?;
    let listener = net::TcpListener::bind(real).map_err(|error| {
        io::Error::new(error.kind(), format!("cannot listen on {real}: {error}"))
    })?;
    let (address, target) = (listener.local_addr()?, Rc::<str>::from(target));
    let listener = Real::new(listener)?;
    pace();
    spawn(async move {
        loop {
            match accept(&listener).await {
                Ok(real) => drop(spawn(join_to_target(real, Rc::clone(&target)))),
                Err(_) => time::sleep(ACCEPT_PAUSE).await,
            }
        }
    });
    Ok(address)
}

async fn accept(listener: &Real) -> io::Result<Real> {
    let accepted = listener.when_ready(PollFlags::IN, |real| rustix::net::accept(real)).await?;
    rustix::io::fcntl_setfd(&accepted, FdFlags::CLOEXEC)?;
    Real::new(accepted)
}

async fn join_to_target(real: Real, target: Rc<str>) {
    match TcpStream::connect(target).await {
        Ok(simulated) => splice(real, simulated.into()).await,
        Err(_) => reset_on_close(&real),
    }
}

/// Listens at a simulated `"host:port"` on the current node, and joins each connection to a real
/// one to `real`. One that the real side refuses is reset.
///
/// # Errors
///
/// `InvalidInput` unless `real` is a loopback address, and those of [`TcpListener::bind`].
pub fn forward(simulated: &str, real: SocketAddr) -> io::Result<()> {
    if !real.ip().is_loopback() {
        let message = format!("cannot forward to {real}: it is not a loopback address");
        return Err(io::Error::new(ErrorKind::InvalidInput, message));
    }
    let listener = TcpListener::bind(simulated)?;
    pace();
    spawn(async move {
        loop {
            let (simulated, _) = listener.accept().await;
            match net::TcpStream::connect_timeout(&real, CONNECT_TIMEOUT).and_then(Real::new) {
                Ok(real) => drop(spawn(splice(real, simulated.into()))),
                Err(_) => simulated.reset(),
            }
        }
    });
    Ok(())
}

/// Passes bytes, half-closes and resets both ways, until both directions have ended.
async fn splice(real: Real, simulated: Stream) {
    // Disable Nagle's algorithm, so that only the simulation splits and merges writes. This fails
    // only on a broken socket.
    let _ = sockopt::set_tcp_nodelay(&real.descriptor, true);
    let inward = pin!(async { copy_in(&real, &simulated).await.map(|()| simulated.shutdown()) });
    let outward = pin!(async {
        copy_out(&simulated, &real).await?;
        io::Result::Ok(rustix::net::shutdown(&real.descriptor, Shutdown::Write)?)
    });
    let result = match future::select(inward, outward).await {
        // What came before a simulated reset is still passed on.
        Either::Left((result, outward)) if simulated.readiness().error.is_some() => {
            outward.await.and(result)
        }
        Either::Left((Ok(()), outward)) => outward.await,
        Either::Right((Ok(()), inward)) => inward.await,
        Either::Left((failed, _)) | Either::Right((failed, _)) => failed,
    };
    if result.is_err() {
        simulated.reset();
        reset_on_close(&real);
    }
}

fn reset_on_close(real: &Real) {
    // This fails only on a socket that is reset already.
    let _ = sockopt::set_socket_linger(&real.descriptor, Some(Duration::ZERO));
}
