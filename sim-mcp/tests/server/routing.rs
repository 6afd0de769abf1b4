//! Which stream a message takes, and what happens when that stream is not there.

use serde_json::{Value, json};
use sim_mcp::server::{NoStream, Replies, Routing, Server};

use crate::kit::*;

fn server_wide(no_stream: NoStream) -> Server {
    stock().routing(Routing::ServerWide).no_stream(no_stream)
}

#[test]
fn a_request_takes_the_stream_that_the_routing_names() {
    for routing in [Routing::CallStream, Routing::ServerWide] {
        calm(async {
            listen(stock().routing(routing).no_stream(NoStream::Drop)).await;
            let session = Session::open(V2025_11_25).await;
            let (mut older, mut newer) = (session.get().await, session.get().await);
            let mut reply = session.post(call(1, "sampling", json!({}))).await;
            let carrier = if routing == Routing::CallStream { &mut reply } else { &mut newer };
            let nested = carrier.next().await;
            assert_eq!(session.post(answer(&nested, sampled())).await.status, 202);
            assert_eq!(text(&reply.next().await), "n sampled");
            assert!(stays_pending(older.next()).await && stays_pending(newer.next()).await);
        });
    }
}

#[test]
fn with_no_stream_a_request_is_queued_dropped_or_failed() {
    for no_stream in [NoStream::Queue, NoStream::Drop, NoStream::Fail] {
        calm(async {
            listen(server_wide(no_stream)).await;
            let session = Session::open(V2025_11_25).await;
            let mut reply = session.post(call(1, "sampling", json!({}))).await;
            assert_eq!(stays_pending(reply.next()).await, no_stream != NoStream::Fail);
            let mut standalone = session.get().await;
            assert_eq!(stays_pending(standalone.next()).await, no_stream != NoStream::Queue);
        });
    }
}

#[test]
fn the_queue_is_bounded_and_forgets_what_was_unsubscribed() {
    calm(async {
        let handle = listen(server_wide(NoStream::Queue)).await;
        let session = Session::open(V2025_11_25).await;
        session.post(request(1, "resources/subscribe", json!({"uri": "a:"}))).await;
        handle.prompts_changed();
        (0..1023).for_each(|_| handle.resource_updated("a:"));
        let refused = session.post(call(2, "sampling", json!({}))).await.next().await;
        assert!(refused["error"]["message"].as_str().unwrap().contains("no standalone stream"));
        session.post(request(3, "resources/unsubscribe", json!({"uri": "a:"}))).await;
        let mut standalone = session.get().await;
        assert_eq!(standalone.next().await["method"], "notifications/prompts/list_changed");
        assert!(stays_pending(standalone.next()).await);
    });
}

#[test]
fn a_resumed_standalone_stream_gets_what_it_missed_and_then_what_waited() {
    calm(async {
        let handle = listen(stock()).await;
        let session = Session::open(V2025_11_25).await;
        let mut standalone = session.get().await;
        let cursor = standalone.event().await;
        handle.tools_changed();
        drop(standalone);
        settle().await;
        drop(session.get().await);
        settle().await;
        handle.prompts_changed();
        let mut resumed = session.resume(&cursor).await;
        assert_eq!(resumed.next().await["method"], "notifications/tools/list_changed");
        assert_eq!(resumed.next().await["method"], "notifications/prompts/list_changed");
    });
}

#[test]
fn a_request_for_a_stream_that_cannot_be_resumed_fails_at_once() {
    for (replies, fails) in [(Replies::Stream, true), (Replies::Resumable, false)] {
        calm(async {
            let server = Server::new().replies(replies).tool("late", |context| async move {
                settle().await;
                context.ask("roots", "roots/list", json!({})).await
            });
            let handle = listen(server).await;
            drop(Session::open(V2025_11_25).await.post(call(1, "late", json!({}))).await);
            settle().await;
            settle().await;
            assert_eq!(handle.handlers() == 0, fails);
        });
    }
}

#[test]
fn a_nested_request_is_cancelled_on_whichever_stream_is_left() {
    for call_stream_is_open in [true, false] {
        calm(async {
            listen(stock()).await;
            let session = Session::open(V2025_11_25).await;
            let standalone = session.get().await;
            let mut reply = session.post(call(1, "sampling", json!({}))).await;
            let nested = reply.next().await;
            if !call_stream_is_open {
                reply = standalone;
                settle().await;
            }
            session.post(cancel(1)).await;
            assert_eq!(reply.next().await["params"]["requestId"], nested["id"]);
            if call_stream_is_open {
                assert_eq!(reply.next().await, Value::Null);
            }
        });
    }
}
