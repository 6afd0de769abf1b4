//! The server as a child process.

use std::cell::RefCell;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use futures::future::{Either, select};
use serde_json::{Value, json};
use sim_core::time::timeout;
use sim_net::Stream;
use sim_net::process::ExitStatus;

use super::instance::Instance;
use super::session::Session;
use crate::Revision;
use crate::message::{Malformed, Message, Payload, batch_elements, meta};
use crate::peer::{self, Route};
use crate::stdio::{Reader, Writer, writer};

/// How long running requests get to finish after the end of the input.
const GRACE: Duration = Duration::from_secs(1);

pub(super) async fn serve(instance: Rc<Instance>, stdin: Stream, stdout: Stream) -> ExitStatus {
    let (output, writing) = writer(stdout);
    let session = Session::open(&instance, output.clone());
    let serving = async {
        select(session.ended.wait(), pin!(read(&session, stdin, &output))).await;
        session.end();
        session.peer.idle().await;
        output.close();
    };
    // A failed write means that the client has left, which is how a stdio server is meant to end.
    if let Either::Left(((), writing)) = select(pin!(serving), pin!(writing)).await {
        let _ = writing.await;
    }
    session.end();
    ExitStatus::SUCCESS
}

async fn read(session: &Rc<Session>, input: Stream, output: &Rc<Writer>) {
    let mut reader = Reader::new(input);
    while let Some(line) = reader.line().await {
        let has_batches = session.revision() == Some(Revision::V2025_03_26);
        if let Some(elements) =
            line.as_deref().ok().filter(|_| has_batches).and_then(batch_elements)
        {
            serve_batch(session, elements, output);
            continue;
        }
        let unpack = |payload| session.unpack(payload).map_err(Malformed::from);
        match line.and_then(|line| Payload::parse(&line)).and_then(unpack) {
            Ok(messages) => messages.into_iter().for_each(|message| session.receive(message, None)),
            Err(malformed) => drop(output.line(refusal(malformed, session).to_string())),
        }
    }
    session.instance.listeners.end_all();
    let _ = timeout(GRACE, session.peer.idle()).await;
}

/// The error for an unreadable message. Before 2025-11-25 an id that is unknown must be null.
fn refusal(malformed: Malformed, session: &Session) -> Value {
    let mut response = json!(malformed.into_response());
    if session.revision().is_some_and(|revision| revision < Revision::V2025_11_25) {
        meta::object(&mut response).entry("id").or_insert(Value::Null);
    }
    response
}

fn serve_batch(
    session: &Rc<Session>,
    elements: Vec<Result<Message, Malformed>>,
    output: &Rc<Writer>,
) {
    let batch = Rc::new(Batch { output: output.clone(), responses: RefCell::default() });
    for element in elements {
        match element {
            Ok(message) => session.receive_by(message, batch.clone(), None),
            Err(malformed) => batch.responses.borrow_mut().push(refusal(malformed, session)),
        }
    }
}

/// The route for the requests of a batch. It collects their responses, and sends them as one array
/// when the last handler drops it.
struct Batch {
    output: Rc<Writer>,
    responses: RefCell<Vec<Value>>,
}

impl Route for Batch {
    fn send(&self, message: Message) -> Result<(), peer::Error> {
        if message.method().is_some() {
            return self.output.send(message);
        }
        self.responses.borrow_mut().push(json!(message));
        Ok(())
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        let responses = self.responses.take();
        if !responses.is_empty() {
            // If the pipe is closed, the client will time out.
            let _ = self.output.line(Value::from(responses).to_string());
        }
    }
}
