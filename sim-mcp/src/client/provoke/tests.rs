use std::cell::RefCell;
use std::collections::BTreeSet;

use http::{Request, Response, StatusCode};
use hyper::body::Incoming;
use sim_core::Sweep;
use sim_net::TcpListener;
use sim_net::process::Command;

use super::*;
use crate::check::{Checker, Party};
use crate::http::body::{self, Body, Sender};
use crate::http::serve::{event_stream, json, respond, serve};
use crate::server::Server;

const URL: &str = "http://server:8000/mcp";

async fn provoke_from_own_node(revision: Revision, endpoint: Endpoint, call: Value) {
    let builder = Client::builder().revision(revision);
    let work = async move {
        read_after_cancel(builder.clone(), endpoint.clone(), &call).await?;
        provoke(builder, endpoint, Some(&call)).await
    };
    Node::new("provoker").spawn(work).await.unwrap().unwrap();
}

/// The rules that provoking our own server puts to the test. It must break none.
fn tried(revision: Revision, transport: Option<Transport>) -> BTreeSet<String> {
    let summary = Sweep::new().seeds(0..1).run(|| async move {
        Checker::new().deny_warnings().start();
        let server = Server::new().workload_tools().conformance_fixtures().revisions([revision]);
        let endpoint = match transport {
            None => Command::new(server).name("server").into(),
            Some(transport) => {
                Node::start("server", move || server.serve_http("0.0.0.0:8000"));
                sim_net::listening("server:8000").await.unwrap();
                let is_sse = transport == Transport::HttpSse;
                if is_sse { "http://server:8000/sse" } else { URL }.into()
            }
        };
        let call = match revision.is_stateless() {
            true => json!({"name": "test_mirrored_header", "arguments": {"region": "north"}}),
            false => json!({"name": "slow", "arguments": {"nonce": "n", "milliseconds": 200}}),
        };
        provoke_from_own_node(revision, endpoint, call).await;
    });
    assert_eq!(summary.failed, 0, "{revision} over {transport:?}: {summary}");
    let bound = check::rules_for(Party::Server, transport, revision).map(|rule| rule.id);
    let covered = &summary.exercised.runs["rules"];
    bound.filter(|id| covered.contains_key(*id)).map(String::from).collect()
}

#[test]
fn our_server_is_put_to_each_test_and_passes() {
    use Revision::*;
    let streamable = Some(Transport::StreamableHttp);
    let guards = "origin-checked missing-session-400 ended-session-404 streams-released";
    for (revision, transport, expected) in [
        (V2024_11_05, Some(Transport::HttpSse), "origin-checked ping-answered"),
        (V2025_03_26, streamable, guards),
        (V2025_11_25, streamable, "origin-checked bad-version-400 cancel-race-survived pages-end"),
        (V2025_11_25, None, "ping-answered cancel-race-survived result-shape"),
        (V2026_07_28, None, "no-connection-state rejects-per-table listen-ack-first"),
        (V2026_07_28, streamable, "origin-checked rejects-per-table no-session-artifacts"),
    ] {
        let tried = tried(revision, transport);
        let untried: Vec<_> = expected.split(' ').filter(|id| !tried.contains(*id)).collect();
        assert_eq!(untried, [""; 0], "{revision} over {transport:?}");
    }
}

#[test]
fn a_rule_binds_only_its_role_transport_and_revisions() {
    let binds = |id, role, transport, revision| {
        check::rules_for(role, transport, revision).any(|rule| rule.id == id)
    };
    let (http, revision) = (Some(Transport::StreamableHttp), Revision::V2025_11_25);
    assert!(binds("bad-version-400", Party::Server, http, revision));
    assert!(binds("bad-version-400", Party::Proxy, http, revision));
    assert!(!binds("bad-version-400", Party::Client, http, revision));
    assert!(!binds("bad-version-400", Party::Server, None, revision));
    assert!(!binds("bad-version-400", Party::Server, http, Revision::V2025_03_26));
    assert!(!binds("proxy-no-loss", Party::Server, http, revision));
}

/// Serves whatever comes, logs at any level, and never ends the stream of a second tool call.
async fn carelessly(request: Request<Incoming>, calls: Rc<RefCell<Vec<Sender>>>) -> Response<Body> {
    let (head, content) = request.into_parts();
    let request = match Message::parse(&body::read(content).await.unwrap()) {
        Ok(Message::Request(request)) => request,
        Ok(_) => return respond(StatusCode::ACCEPTED, Body::empty()),
        Err(_) if head.method == Method::DELETE => return respond(StatusCode::OK, Body::empty()),
        Err(_) => return respond(StatusCode::METHOD_NOT_ALLOWED, Body::empty()),
    };
    let result = match request.method.as_str() {
        "initialize" => json!({
            "protocolVersion": request.params["protocolVersion"],
            "capabilities": {"tools": {}, "logging": {}},
            "serverInfo": {"name": "careless", "version": "1"},
        }),
        "tools/list" => json!({"tools": []}),
        "tools/call" => {
            let (sender, body) = Body::channel();
            let event = |message: Message| format!("data: {}\n\n", message.to_json()).into();
            let log = json!({"level": "debug", "data": "called"});
            sender.send(event(Message::notification("notifications/message", log)));
            if request.progress_token().is_some() {
                sender.send(event(Message::response(request.id, Ok(json!({"content": []})))));
            } else {
                calls.borrow_mut().push(sender);
            }
            return event_stream(body);
        }
        _ => json!({}),
    };
    let mut response = json(StatusCode::OK, &Message::response(request.id, Ok(result)));
    response.headers_mut().insert(SESSION, "s".parse().unwrap());
    response
}

#[test]
fn a_careless_server_is_found_out_and_the_provoker_is_not_blamed() {
    let outcome = sim_core::run(0, || async {
        Checker::new().start();
        Node::start("server", || async {
            let (listener, calls) = (TcpListener::bind("0.0.0.0:8000")?, Rc::default());
            serve(listener, move |request| carelessly(request, Rc::clone(&calls))).await
        });
        sim_net::listening("server:8000").await.unwrap();
        provoke_from_own_node(Revision::V2025_11_25, URL.into(), json!({"name": "work"})).await;
    });
    assert!(outcome.findings.iter().all(|finding| finding.party.as_deref() == Some("server")));
    let found: BTreeSet<_> = outcome.findings.iter().map(|finding| &*finding.rule).collect();
    let expected = "bad-version-400 ended-session-404 log-level-honoured origin-checked session-id-valid streams-released";
    assert_eq!(found, expected.split(' ').collect());
}
