//! Ending a client.

use futures::future::{join, pending};
use serde_json::Value;
use sim_core::Node;
use sim_core::time::{Instant, sleep, timeout};
use sim_mcp::client::{Client, Error};
use sim_net::process::{Command, ExitStatus, Process, Program};

use crate::script::{self, Reply, silence, status, usual};
use crate::world::*;

#[test]
fn closing_fails_open_calls_and_releases_the_server() {
    every_way(async |way| {
        let server = server();
        let client = way.connect(&server).await;
        let close = async {
            sleep(millis(50)).await;
            client.close().await
        };
        let call = client.call_tool("silent", taking(100_000)).into_future();
        assert_eq!(join(call, close).await, (Err(Error::Closed), Ok(())));
        assert_eq!(client.close().await, Ok(()));
        assert_eq!(client.notify("a", Value::Null).await, Err(Error::Closed));
        sleep(millis(2000)).await;
        let handle = server.handle();
        assert_eq!((handle.streams(), handle.handlers()), (0, 0));
        if !way.revision.is_stateless() {
            assert_eq!(handle.sessions().len(), 0);
        }
    });
}

#[test]
fn dropping_the_last_clone_closes() {
    calm(async {
        let server = server();
        start_server("server", &server);
        let client = connect(SESSIONS, SERVER).await;
        drop(client.clone());
        assert_echoes(&client).await;
        drop(client);
        sleep(millis(10)).await;
        assert_eq!(server.handle().sessions().len(), 0);
    });
}

#[test]
fn close_reports_how_the_delete_fared_within_its_timeout() {
    let replies: [(fn() -> Reply, _); 5] = [
        (|| status(204), Ok(())),
        (|| status(404), Ok(())),
        (|| status(405), Ok(())),
        (|| status(500), Err("HTTP status 500: ".to_owned())),
        (silence, Err("timed out after 2s".to_owned())),
    ];
    for (reply, expected) in replies {
        calm(async move {
            script::serve(
                move |seen, _| if seen.name() == "delete" { reply() } else { usual(seen) },
            );
            let builder = Client::builder().revision(SESSIONS).close_timeout(millis(2000));
            let closed = builder.connect(SERVER).await.unwrap().close().await;
            assert_eq!(closed.map_err(|error| error.to_string()), expected);
        });
    }
}

#[test]
fn the_delete_follows_a_cancellation_even_one_that_hangs() {
    calm(async {
        let log = script::serve(|seen, _| match seen.name() {
            "ping" | "notifications/cancelled" => silence(),
            _ => usual(seen),
        });
        let client = connect(SESSIONS, SERVER).await;
        let call = client.request("ping", Value::Null).into_future();
        assert!(timeout(millis(50), call).await.is_err());
        assert_eq!(client.close().await, Ok(()));
        assert!(log.names().ends_with(&["notifications/cancelled".into(), "delete".into()]));
    });
}

#[test]
fn a_process_that_will_not_leave_is_terminated_and_then_killed() {
    for (ignores_signals, seconds) in [(false, 2), (true, 4)] {
        calm(async move {
            let stubborn = move |process: Process| async move {
                if ignores_signals {
                    process.signals.catch();
                }
                server().run(process).await;
                pending::<ExitStatus>().await
            };
            let client = connect(SESSIONS, Command::new(stubborn).name("server")).await;
            let started = Instant::now();
            assert_eq!(client.close().await, Ok(()));
            assert_eq!(started.elapsed().as_secs(), seconds);
            assert!(!Node::find("server").unwrap().is_up());
        });
    }
}

#[test]
fn a_process_that_only_closes_its_output_is_stopped() {
    calm(async {
        let mute = Command::new(async |process: Process| {
            process.stdout.shutdown();
            pending::<ExitStatus>().await
        });
        let connecting = Client::builder().revision(SESSIONS).connect(mute.name("server"));
        assert!(matches!(connecting.await, Err(Error::Io { .. })));
        sleep(millis(5000)).await;
        assert!(!Node::find("server").unwrap().is_up());
    });
}
