//! Our own client as a [`Driver`].

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use serde_json::Value;
use sim_core::time::sleep;

use super::deploy::Stage;
use super::{Driver, DriverRequest, Error, Remote, Upstream};
use crate::client::{self, Client};
use crate::fixtures::ELICITATION;
use crate::workload::Workload;

/// How long to delay the answer to an elicitation, by the nonce in its message.
type Delays = Rc<RefCell<BTreeMap<String, Duration>>>;

struct Native {
    client: Client,
    delays: Delays,
}

/// The options of our client for a run of `workload`.
pub(super) fn builder(stage: &Stage, workload: &Workload) -> client::Builder {
    // Each call has a timeout of its own, so this one is for connecting.
    let timeout = stage.harness.timeout.saturating_add(stage.startup());
    let mut builder = stage.harness.client.clone().timeout(timeout);
    if !workload.ids.is_empty() {
        builder = builder.ids(workload.ids.iter().cloned());
    }
    if workload.client != client::Habits::default() {
        builder = builder.habits(workload.client);
    }
    builder
}

/// The main future of the built-in client's node.
pub(super) fn serve(stage: &Stage, workload: &Workload, remote: Remote) -> impl Future + use<> {
    let builder = builder(stage, workload);
    remote.serve(move |upstream| Native::connect(builder.clone(), upstream))
}

impl Native {
    async fn connect(mut builder: client::Builder, upstream: Upstream) -> Result<Native, Error> {
        if let Some(revision) = upstream.revision() {
            builder = builder.revision(revision);
        }
        if let Some(transport) = upstream.transport() {
            builder = builder.transport(transport);
        }
        let delays = Delays::default();
        let (prompt, answer_delays) = (Rc::new(builder.clone()), delays.clone());
        let builder = builder.on_request(ELICITATION, move |params| {
            let nonce = params["message"].as_str().unwrap_or_default();
            let (prompt, delay) = (prompt.clone(), answer_delays.borrow().get(nonce).copied());
            async move {
                if let Some(delay) = delay {
                    sleep(delay).await;
                }
                prompt.answer(ELICITATION, params).await
            }
        });
        Ok(Native { client: builder.connect(&upstream).await?, delays })
    }
}

impl Driver for Native {
    async fn request(&self, request: DriverRequest) -> Result<Value, Error> {
        let DriverRequest { method, params, timeout, takes, is_task, cancelled } = request;
        if let Some(nonce) = params["arguments"]["nonce"].as_str().filter(|_| !takes.is_zero()) {
            self.delays.borrow_mut().insert(nonce.into(), takes);
        }
        let is_tool = method == "tools/call";
        let call = self
            .client
            .request(method, params)
            .timeout(timeout)
            .as_task(is_task)
            .cancel_on(cancelled);
        Ok(if is_tool { call.on_progress(drop) } else { call }.await?)
    }

    async fn close(&self) -> Result<(), Error> {
        Ok(self.client.close().await?)
    }

    async fn subscribe(&self, uri: &str) -> Result<(), Error> {
        self.client.watch_lists().await?;
        Ok(self.client.subscribe(uri).await?)
    }

    fn pause_reading(&self, duration: Duration) {
        self.client.pause_reading(duration);
    }
}

impl From<client::Error> for Error {
    fn from(error: client::Error) -> Error {
        match error {
            client::Error::Timeout(_) => Error::TimedOut,
            client::Error::Cancelled => Error::Cancelled,
            error => Error::failed(error),
        }
    }
}
