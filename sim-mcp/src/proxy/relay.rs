//! A stdio front. It has one client, so messages pass with their ids as they are.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use futures::AsyncWriteExt;
use futures::future::join;
use sim_net::Stream;
use sim_net::process::{ExitStatus, Process};

use super::{Proxy, failure};
use crate::Transport;
use crate::client::Error;
use crate::client::link::{self, Event, Link};
use crate::client::wait::Flag;
use crate::message::{Id, Message};
use crate::peer::{CANCELLED, Route};
use crate::stdio::{self, Reader, Writer};

struct Relay {
    output: Rc<Writer>,
    waiting: RefCell<BTreeSet<Id>>,
    /// The upstream session is over. The exit tells the client, which alone can open another.
    lost: Flag,
}

pub(super) async fn run(proxy: Proxy, mut process: Process) -> ExitStatus {
    let (output, writing) = stdio::writer(process.stdout);
    let relay = Rc::new(Relay { output, waiting: RefCell::default(), lost: Flag::default() });
    let link = match open(&proxy, relay.clone()).await {
        Ok(link) => link,
        Err(error) => {
            let _ = process.stderr.write_all(format!("{error}\n").as_bytes()).await;
            return ExitStatus::Code(if matches!(error, Error::Invalid(_)) { 2 } else { 1 });
        }
    };
    let serving = async {
        relay.lost.unless(relay.read(process.stdin, &link)).await;
        // There is nobody to tell if this fails: the client has left, or is about to see the exit.
        let _ = link.clone().close().await;
        relay.handle(Event::Lost(Error::Closed));
    };
    let _ = join(serving, writing).await;
    ExitStatus::SUCCESS
}

async fn open(proxy: &Proxy, relay: Rc<Relay>) -> Result<Rc<dyn Link>, Error> {
    proxy.validate(false).map_err(Error::Invalid)?;
    let transport = proxy.transport.unwrap_or(Transport::StreamableHttp);
    let sink = Box::new(move |event| relay.handle(event));
    link::open(&proxy.upstream, transport, &proxy.link, sink).await
}

impl Relay {
    async fn read(&self, input: Stream, link: &Rc<dyn Link>) {
        let mut lines = Reader::new(input);
        while let Some(line) = lines.next().await {
            match line {
                Ok(payload) => payload.into_messages().into_iter().for_each(|m| self.pass(m, link)),
                Err(malformed) => self.write(malformed.into_response()),
            }
        }
    }

    fn pass(&self, message: Message, link: &Rc<dyn Link>) {
        if let Message::Request(request) = &message {
            self.waiting.borrow_mut().insert(request.id.clone());
        } else if message.method() == Some(CANCELLED)
            && let Some(id) = Id::from_value(&message.params()["requestId"])
        {
            self.waiting.borrow_mut().remove(&id);
        }
        drop(link.clone().send(message));
    }

    fn handle(&self, event: Event) {
        match event {
            Event::Message(message) => {
                if let (Message::Response(_), Some(id)) = (&message, message.id()) {
                    self.waiting.borrow_mut().remove(id);
                }
                self.write(message);
            }
            Event::Failed(id, cause) => self.handle(Event::Message(failure(id, cause))),
            Event::Expired => self.handle(Event::Lost(Error::SessionExpired)),
            Event::Lost(cause) => {
                self.waiting.take().into_iter().for_each(|id| self.write(failure(id, &cause)));
                self.lost.raise();
                self.output.close();
            }
        }
    }

    fn write(&self, message: Message) {
        // Once the output is closed, every request has had its answer.
        let _ = self.output.send(message);
    }
}
