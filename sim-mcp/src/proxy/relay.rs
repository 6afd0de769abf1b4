//! A stdio front. It has one client, so messages pass with their ids as they are.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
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
use crate::message::{Id, Message, Response, meta};
use crate::peer::{CANCELLED, PROGRESS, Route};
use crate::stdio::{self, Reader, Writer};

/// The link, or why it could not be opened.
type Upstream = Result<Rc<dyn Link>, Error>;

struct Relay {
    output: Rc<Writer>,
    /// The open requests and their progress tokens. A request that was failed here may yet run
    /// upstream, and the client must hear no more of it.
    waiting: RefCell<BTreeMap<Id, Option<Id>>>,
    tokens: RefCell<BTreeSet<Id>>,
    /// The upstream session is over. The exit tells the client, which alone can open another.
    lost: Flag,
}

pub(super) async fn run(proxy: Proxy, mut process: Process) -> ExitStatus {
    let (output, writing) = stdio::writer(process.stdout);
    let (waiting, tokens, lost) = Default::default();
    let relay = Rc::new(Relay { output, waiting, tokens, lost });
    let upstream = open(&proxy, relay.clone()).await;
    if let Err(Error::Invalid(reason)) = &upstream {
        let _ = process.stderr.write_all(format!("{reason}\n").as_bytes()).await;
        return ExitStatus::Code(2);
    }
    let serving = async {
        relay.lost.unless(relay.read(process.stdin, &upstream)).await;
        if let Ok(link) = upstream {
            // If this fails, the client has left, or is about to see the exit.
            let _ = link.close().await;
        }
        relay.handle(Event::Lost(Error::Closed));
    };
    let _ = join(serving, writing).await;
    ExitStatus::SUCCESS
}

async fn open(proxy: &Proxy, relay: Rc<Relay>) -> Upstream {
    proxy.validate(false).map_err(Error::Invalid)?;
    let transport = proxy.transport.unwrap_or(Transport::StreamableHttp);
    let sink = Box::new(move |event| relay.handle(event));
    link::open(&proxy.upstream, transport, &proxy.link, sink).await
}

impl Relay {
    async fn read(&self, input: Stream, upstream: &Upstream) {
        let mut lines = Reader::new(input);
        while let Some(line) = lines.next().await {
            match line {
                Ok(payload) => {
                    for message in payload.into_messages() {
                        self.pass(message, upstream);
                    }
                }
                Err(malformed) => self.write(malformed.into_response()),
            }
        }
    }

    fn pass(&self, message: Message, upstream: &Upstream) {
        if let Message::Request(request) = &message {
            self.waiting.borrow_mut().insert(request.id.clone(), request.progress_token());
            self.tokens.borrow_mut().extend(request.progress_token());
        } else if message.method() == Some(CANCELLED)
            && let Some(id) = Id::from_value(&message.params()["requestId"])
        {
            self.finish(&id);
        }
        match (upstream, message) {
            (Ok(link), message) => drop(link.clone().send(message)),
            (Err(cause), Message::Request(request)) => self.deliver(failure(request.id, cause)),
            (Err(_), _) => {}
        }
    }

    /// Forgets a request, and returns whether it was open.
    fn finish(&self, id: &Id) -> bool {
        let token = self.waiting.borrow_mut().remove(id);
        if let Some(Some(token)) = &token {
            self.tokens.borrow_mut().remove(token);
        }
        token.is_some()
    }

    fn handle(&self, event: Event) {
        match event {
            Event::Message(message) => self.deliver(message),
            Event::Failed(id, cause) => self.deliver(failure(id, cause)),
            Event::Expired => self.handle(Event::Lost(Error::SessionExpired)),
            Event::Lost(cause) => {
                self.waiting.take().into_keys().for_each(|id| self.write(failure(id, &cause)));
                self.lost.raise();
                self.output.close();
            }
        }
    }

    fn deliver(&self, message: Message) {
        let is_awaited = match &message {
            Message::Response(Response { id: Some(id), .. }) => self.finish(id),
            _ if message.method() == Some(PROGRESS) => {
                let token = Id::from_value(&message.params()[meta::PROGRESS_TOKEN]);
                token.is_some_and(|token| self.tokens.borrow().contains(&token))
            }
            _ => true,
        };
        if is_awaited {
            self.write(message);
        }
    }

    fn write(&self, message: Message) {
        // Once the output is closed, every request has had its answer.
        let _ = self.output.send(message);
    }
}
