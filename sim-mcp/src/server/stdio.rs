//! The server as a child process.

use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use futures::future::{Either, select};
use sim_core::time::timeout;
use sim_net::Stream;
use sim_net::process::ExitStatus;

use super::instance::Instance;
use super::session::Session;
use crate::message::Malformed;
use crate::peer::Route;
use crate::stdio::{Reader, writer};

/// How long running requests get to finish after the end of the input.
const GRACE: Duration = Duration::from_secs(1);

pub(super) async fn serve(instance: Rc<Instance>, stdin: Stream, stdout: Stream) -> ExitStatus {
    let (output, writing) = writer(stdout);
    let session = Session::open(&instance, output.clone());
    let serving = async {
        select(session.ended.wait(), pin!(read(&session, stdin))).await;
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

async fn read(session: &Rc<Session>, input: Stream) {
    let mut reader = Reader::new(input);
    while let Some(line) = reader.next().await {
        let unpack = |payload| session.unpack(payload).map_err(Malformed::from);
        match line.and_then(unpack) {
            Ok(messages) => messages.into_iter().for_each(|message| session.receive(message, None)),
            Err(malformed) => drop(Route::send(&*session.wide, malformed.into_response())),
        }
    }
    session.instance.listeners.end_all();
    let _ = timeout(GRACE, session.peer.idle()).await;
}
