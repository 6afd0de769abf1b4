//! Ends a session from outside, as an operator or an expiry would.

use std::time::Duration;

use futures::{AsyncReadExt, AsyncWriteExt};
use sim_core::Node;
use sim_net::TcpStream;
use sim_net::tap::{self, ChannelKind};

use super::aim::Callback;
use crate::wire::{INJECTED_HEADER, Recorder, Transport, WrittenPiece};

/// Returns a callback that ends the session to which the message in `piece` belongs.
pub(super) fn end(piece: &WrittenPiece<'_>) -> Callback {
    let channel = piece.channel;
    let (ChannelKind::Tcp { port, .. }, Some(ask)) = (channel.kind, piece.http) else {
        return Box::new(move || tap::cut(channel, false));
    };
    let exchange = ask.index;
    Box::new(move || {
        let recorder = Recorder::shared();
        let history = recorder.borrow().history(Duration::ZERO);
        let exchange = &history.exchanges[exchange];
        let session = exchange.session.map(|session| &history[session]);
        let Some((session, key)) =
            session.and_then(|session| Some((session, session.key.as_ref()?)))
        else {
            let message = "a fault is to end a session, but its message belongs to none";
            return sim_core::Finding::unsupported(message).fail();
        };
        if session.transport == Transport::Sse {
            let stream = recorder.borrow().channel(history[session.exchanges[0]].connection);
            return tap::cut(stream, false);
        }
        let mut request =
            format!("DELETE {} HTTP/1.1\r\nmcp-session-id: {key}\r\n", exchange.target);
        for name in ["host", "authorization", "mcp-protocol-version"] {
            let value = exchange.request.header(name);
            request.extend(value.map(|value| format!("{name}: {value}\r\n")));
        }
        request += &format!("{INJECTED_HEADER}: end-session\r\nconnection: close\r\n\r\n");
        send(channel.server, port, request);
    })
}

/// Sends `request` from the server's own host, so that a server bound to loopback gets it too.
fn send(server: Node, port: u16, request: String) {
    let name = format!("fault-{}", server.name());
    let node = Node::find(&name).unwrap_or_else(|| Node::new(&name));
    sim_net::share_host(node, server);
    sim_net::link(node, server).allow(sim_net::Faults::none());
    node.spawn(async move {
        let mut stream = TcpStream::connect(format!("localhost:{port}")).await?;
        stream.write_all(request.as_bytes()).await?;
        stream.read(&mut [0; 1024]).await
    });
}
