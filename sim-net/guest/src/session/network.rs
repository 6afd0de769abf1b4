//! Listening, connecting and looking up names for a guest.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;

use sim_net::{BindOptions, TcpSocket, TcpStream, lookup_host};

use super::handles::{Handles, Interest, Resource};
use super::outside;
use crate::protocol::{Bind, Event, Handle, Reply, errno_name};

pub(super) fn bind(handles: &mut Handles, bind: Bind) -> Reply {
    let Bind { id, host, port, reuse_address, reuse_port, ipv6_only } = bind;
    let mut options = BindOptions::default();
    options.reuse_address = reuse_address;
    options.reuse_port = reuse_port;
    options.ipv6_only = ipv6_only;
    let bound = match host.parse() {
        Ok(address) => TcpSocket::bind(SocketAddr::new(address, port), options),
        Err(_) => TcpSocket::bind(format_args!("{host}:{port}"), options),
    };
    match bound {
        Ok(socket) => {
            let local = socket.local_addr().into();
            handles.insert(id, Resource::Socket(Rc::new(socket)));
            Reply::Local(local)
        }
        Err(error) => Reply::Error(errno_name(&error)),
    }
}

pub(super) fn listen(handles: &mut Handles, id: Handle) -> Reply {
    let Some(Resource::Socket(socket)) = handles.get(id) else { return Reply::Error("EINVAL") };
    match socket.listen() {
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
    let bound = match handles.get(id) {
        Some(Resource::Socket(socket)) => Some(Rc::clone(socket)),
        _ => None,
    };
    handles.expect(id, Interest::Room, async move {
        match dial(bound.as_deref(), &host, port).await {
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

async fn dial(bound: Option<&TcpSocket>, host: &str, port: u16) -> io::Result<TcpStream> {
    let address = *addresses(host).await?.first().ok_or(ErrorKind::NotFound)?;
    let address = SocketAddr::new(address, port);
    let stream = match bound {
        Some(socket) => socket.start_connect(address)?,
        None => TcpStream::start_connect(address)?,
    };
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
