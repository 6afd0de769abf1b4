//! Listening, connecting and looking up names for a guest.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;

use sim_net::{TcpListener, TcpStream, lookup_host};

use super::handles::{Handles, Interest, Resource};
use super::outside;
use crate::protocol::{Event, Handle, Reply, errno_name};

pub(super) fn listen(handles: &mut Handles, id: Handle, host: &str, port: u16) -> Reply {
    let bound = match host.parse() {
        Ok(address) => TcpListener::bind(SocketAddr::new(address, port)),
        Err(_) => TcpListener::bind(format_args!("{host}:{port}")),
    };
    match bound {
        Ok(listener) => {
            let local = listener.local_addr().into();
            handles.insert(id, Resource::Listener(Rc::new(listener)));
            Reply::Local(local)
        }
        Err(error) => Reply::Error(errno_name(&error)),
    }
}

pub(super) fn accept(handles: &mut Handles, id: Handle, r#as: Handle) {
    let Some(Resource::Listener(listener)) = handles.get(id) else { return };
    let listener = Rc::clone(listener);
    handles.expect(id, Interest::Input, async move {
        let (stream, peer) = listener.accept().await;
        let (local, peer) = (stream.local_addr().into(), peer.into());
        (Event::Accepted { id, r#as, local, peer }, Some((r#as, stream.into())))
    });
}

pub(super) fn connect(handles: &mut Handles, id: Handle, host: String, port: u16) {
    handles.expect(id, Interest::Room, async move {
        match dial(&host, port).await {
            Ok(stream) => {
                let (local, peer) = (stream.local_addr().into(), stream.peer_addr().into());
                (Event::Connected { id, local, peer }, Some((id, stream.into())))
            }
            Err(error) => (failure(id, &host, &error), None),
        }
    });
}

pub(super) fn resolve(handles: &mut Handles, id: Handle, host: String) {
    handles.expect(id, Interest::Input, async move {
        match addresses(&host).await {
            Ok(addresses) => (Event::Resolved { id, addresses }, None),
            Err(error) => (failure(id, &host, &error), None),
        }
    });
}

async fn addresses(host: &str) -> io::Result<Vec<IpAddr>> {
    match host.parse() {
        Ok(address) => Ok(vec![address]),
        Err(_) => lookup_host(host).await,
    }
}

async fn dial(host: &str, port: u16) -> io::Result<TcpStream> {
    let address = *addresses(host).await?.first().ok_or(ErrorKind::NotFound)?;
    let stream = TcpStream::start_connect(SocketAddr::new(address, port))?;
    poll_fn(|context| stream.poll_connected(context)).await?;
    Ok(stream)
}

fn failure(id: Handle, host: &str, error: &io::Error) -> Event {
    if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::HostUnreachable) {
        outside::report_host(host);
    }
    let is_unknown = error.kind() == ErrorKind::NotFound;
    Event::Failed { id, error: if is_unknown { "ENOTFOUND" } else { errno_name(error) } }
}
