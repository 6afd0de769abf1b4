//! What a guest has open, and what it is waiting for.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::io::ErrorKind;
use std::rc::Rc;
use std::task::{Context, Poll};

use futures::future::LocalBoxFuture;
use futures::{AsyncReadExt, FutureExt};
use sim_net::{Stream, TcpListener, TcpSocket};

use crate::protocol::{Bytes, Event, Handle, MOST_BYTES, Reply, errno_name};

pub(super) enum Resource {
    /// A connection, or the reading end of a pipe.
    Stream(Rc<Stream>),
    /// The writing end of a pipe.
    Sink(Rc<Stream>),
    /// Bound, and neither listening nor connected.
    Socket(Rc<TcpSocket>),
    Listener(Rc<TcpListener>),
}

/// What a handle waits for. It has at most one pending wait of each kind.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Interest {
    Input,
    Room,
}

/// An event for the guest, with the new connection and its handle if the event opens one.
pub(super) type Outcome = (Event, Option<(Handle, Stream)>);

#[derive(Default)]
pub(super) struct Handles {
    open: BTreeMap<Handle, Resource>,
    awaited: BTreeMap<(Handle, Interest), LocalBoxFuture<'static, Outcome>>,
}

impl Handles {
    pub(super) fn insert(&mut self, id: Handle, resource: Resource) {
        self.open.insert(id, resource);
    }

    pub(super) fn get(&self, id: Handle) -> Option<&Resource> {
        self.open.get(&id)
    }

    pub(super) fn stream(&self, id: Handle) -> Option<Rc<Stream>> {
        match self.get(id)? {
            Resource::Stream(stream) | Resource::Sink(stream) => Some(Rc::clone(stream)),
            Resource::Socket(_) | Resource::Listener(_) => None,
        }
    }

    pub(super) fn close(&mut self, id: Handle) {
        self.awaited.remove(&(id, Interest::Input));
        self.awaited.remove(&(id, Interest::Room));
        self.open.remove(&id);
    }

    /// Polls `outcome` in every wait from now on, until it is ready.
    pub(super) fn expect(
        &mut self,
        id: Handle,
        interest: Interest,
        outcome: impl Future<Output = Outcome> + 'static,
    ) {
        self.awaited.entry((id, interest)).or_insert_with(|| outcome.boxed_local());
    }

    pub(super) fn collect(&mut self, context: &mut Context<'_>, events: &mut Vec<Event>) {
        self.awaited.retain(|_, outcome| {
            let Poll::Ready((event, connection)) = outcome.poll_unpin(context) else { return true };
            events.push(event);
            self.open.extend(connection.map(|(id, it)| (id, Resource::Stream(Rc::new(it)))));
            false
        });
    }

    pub(super) fn read(&mut self, id: Handle) {
        // An event loop also watches the writing end of a pipe, which never has input.
        let Some(Resource::Stream(stream)) = self.get(id) else { return };
        let stream = Rc::clone(stream);
        self.expect(id, Interest::Input, async move {
            poll_fn(|context| stream.poll_readable(context)).await;
            let mut data = vec![0; stream.readiness().available.clamp(1, MOST_BYTES)];
            let event = match (&*stream).read(&mut data).await {
                Ok(0) => Event::End { id },
                Ok(length) => {
                    data.truncate(length);
                    Event::Data { id, data: Bytes(data) }
                }
                Err(error) => Event::Failed { id, error: errno_name(&error) },
            };
            (event, None)
        });
    }

    pub(super) fn write(&mut self, id: Handle, data: &[u8]) -> Reply {
        let Some(stream) = self.stream(id) else { return Reply::Error("EPIPE") };
        let written = match stream.try_write(data) {
            Ok(written) => written,
            Err(error) if error.kind() == ErrorKind::WouldBlock => 0,
            Err(error) => return Reply::Error(errno_name(&error)),
        };
        if written < data.len() {
            self.expect(id, Interest::Room, async move {
                poll_fn(|context| stream.poll_writable(context)).await;
                (Event::Writable { id }, None)
            });
        }
        Reply::Written(written)
    }
}
