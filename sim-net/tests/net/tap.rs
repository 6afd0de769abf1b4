//! What taps see, and what their verdicts do.

use std::cell::RefCell;
use std::io::ErrorKind;
use std::rc::Rc;
use std::time::Duration;

use sim_core::{Node, time};
use sim_net::tap::{self, ChannelKind, Ending, Event, Piece, Side, Tap, Treatment, Valve};
use sim_net::{Fault, TcpStream};

use crate::support::*;

#[test]
fn a_tap_sees_the_life_of_a_connection() {
    calm(async {
        let recorder = Recorder::install();
        let Pair { client, server, node, .. } = pair().await;
        client.try_write(&vec![0; BUFFER + 1]).unwrap();
        client.shutdown();
        time::sleep(SECOND).await;
        while server.try_read(&mut vec![0; BUFFER]).unwrap() > 0 {}
        let events = recorder.take();
        use {Ending::Shutdown, Side::Client};
        const OFFSET: u64 = BUFFER as u64;
        let [
            Event::Resolving { node: asker, name, .. },
            Event::Connecting { channel, .. },
            Event::Opened { channel: opened, .. },
            Event::Blocked { from: Client, .. },
            Event::Closed { by: Client, how: Shutdown, injected: false, .. },
            Event::Delivered { from: Client, offset: OFFSET, .. },
            Event::Ended { from: Client, reset: false, .. },
            Event::Read { from: Client, offset: OFFSET, .. },
            Event::EndRead { channel: ended, from: Client, .. },
        ] = &events[..]
        else {
            panic!("{events:?}")
        };
        assert_eq!((*asker, &**name), (Node::current(), "server"));
        assert_eq!((channel.server, opened, ended), (node, channel, channel));
        assert!(matches!(channel.kind, ChannelKind::Tcp { port: 80, .. }));
    });
}

#[test]
fn a_tap_can_tell_injected_endings_from_others() {
    calm(async {
        let Pair { node, client: _client, server: _server, listener: _listener } = pair().await;
        let recorder = Recorder::install();
        node.crash();
        connect_error("server:80").await;
        sim_net::link(Node::current(), node).refuse();
        connect_error("server:80").await;
        let injected = |event| match event {
            Event::Closed { injected, .. } | Event::Refused { injected, .. } => Some(injected),
            _ => None,
        };
        assert_eq!(recorder.faults(), [Fault::Crash, Fault::Outage, Fault::Outage]);
        assert_eq!(
            Vec::from_iter(recorder.take().into_iter().filter_map(injected)),
            [true, false, true]
        );
    });
}

/// Writes "first" and, a second later, "second". Returns each read with its lateness, up to an end.
fn reads_under(verdict: Treatment) -> Vec<(Result<String, ErrorKind>, Duration)> {
    calm(async move {
        let Pair { client, server, .. } = pair().await;
        aim("first", verdict);
        let start = time::Instant::now() + LATENCY;
        sim_core::spawn(async move {
            send(&client, "first");
            time::sleep(SECOND).await;
            drop(client.try_write(b"second"));
            time::sleep(SECOND * 10).await;
        });
        let mut reads = Vec::new();
        loop {
            let read = receive(&server).await;
            let is_last =
                read.as_ref().is_ok_and(|text| text.is_empty() || text.ends_with("second"));
            reads.push((read.clone(), start.elapsed()));
            if is_last || read.is_err() {
                return reads;
            }
        }
    })
}

fn text(text: &str, milliseconds: u64) -> (Result<String, ErrorKind>, Duration) {
    (Ok(text.into()), Duration::from_millis(milliseconds))
}

#[test]
fn a_late_piece_holds_up_what_follows() {
    assert_eq!(
        reads_under(Treatment::Delay(SECOND / 2)),
        [text("first", 500), text("second", 1000)]
    );
    assert_eq!(reads_under(Treatment::Delay(SECOND * 2)), [text("firstsecond", 2000)]);
    assert_eq!(reads_under(Treatment::StopReading(SECOND * 2)), [text("firstsecond", 2000)]);
}

#[test]
fn a_split_piece_arrives_in_two_reads() {
    let reads = reads_under(Treatment::Split { at: 2, gap: SECOND / 10 });
    assert_eq!(reads, [text("fi", 0), text("rst", 100), text("second", 1000)]);
}

#[test]
fn a_merged_piece_waits_for_the_next_write_but_not_for_ever() {
    assert_eq!(reads_under(Treatment::Merge(SECOND * 5)), [text("firstsecond", 1000)]);
    assert_eq!(
        reads_under(Treatment::Merge(SECOND / 2)),
        [text("first", 500), text("second", 1000)]
    );
}

#[test]
fn a_cut_falls_before_inside_or_after() {
    let reset = || (Err(ErrorKind::ConnectionReset), Duration::ZERO);
    assert_eq!(reads_under(Treatment::Reset { at: 0 }), [reset()]);
    assert_eq!(reads_under(Treatment::Reset { at: 2 }), [text("fi", 0), reset()]);
    assert_eq!(reads_under(Treatment::Reset { at: usize::MAX }), [text("first", 0), reset()]);
    assert_eq!(reads_under(Treatment::Close { at: 2 }), [text("fi", 0), text("", 0)]);
}

#[test]
fn after_a_clean_cut_a_write_meets_a_reset() {
    calm(async {
        let Pair { client, server: _server, .. } = pair().await;
        aim("cut", Treatment::Close { at: 0 });
        send(&client, "cut");
        assert_eq!(receive(&client).await, Ok("".into()));
        send(&client, "lost");
        time::sleep(SECOND).await;
        assert_eq!(client.try_write(b"x").unwrap_err().kind(), ErrorKind::BrokenPipe);
    });
}

#[test]
fn a_gate_holds_one_piece_of_a_write() {
    calm(async {
        let Pair { client, server, .. } = pair().await;
        let (gate, recorder) = (Valve::new(), Recorder::install());
        let hold = Treatment::Hold(gate.clone());
        let divide = move |_: &[u8]| vec![Piece::new(1), Piece::new(1).verdict(hold.clone())];
        tap::install(Rc::new(RefCell::new(Divide(divide))));
        send(&client, "abc");
        assert_eq!(receive(&server).await, Ok("a".into()));
        assert!(is_silent(&server).await);
        gate.release();
        assert_eq!(receive(&server).await, Ok("bc".into()));
        send(&client, "def");
        assert_eq!(receive(&server).await, Ok("def".into()));
        assert_eq!(recorder.faults(), [Fault::Hold]);
        assert!(recorder.take().iter().any(|event| matches!(event, Event::Repaired { .. })));
    });
}

#[test]
fn an_outage_cuts_and_then_refuses_or_delays() {
    for refuse in [true, false] {
        calm(async move {
            let Pair { client, server, listener: _listener, .. } = pair().await;
            aim("last", Treatment::Outage { duration: SECOND, refuse });
            send(&client, "last");
            assert_eq!(receive(&client).await, Err(ErrorKind::ConnectionReset));
            assert_eq!(receive(&server).await, Ok("last".into()));
            let (during, waited) = timed(TcpStream::connect("server:80")).await;
            assert_eq!((during.is_err(), waited < SECOND), (refuse, refuse));
            time::sleep(SECOND).await;
            assert!(TcpStream::connect("server:80").await.is_ok());
        });
    }
}

#[test]
fn a_stall_strikes_before_the_receiver_reads() {
    calm(async {
        let Pair { client, server, node, .. } = pair().await;
        aim("wait", Treatment::Stall(node, SECOND));
        let reading = node.spawn(async move { receive(&server).await });
        send(&client, "wait");
        assert_eq!(timed(reading).await.1, LATENCY + SECOND);
    });
}

#[test]
fn a_crash_is_followed_by_its_restart() {
    calm(async {
        let Pair { client, node, server: _server, .. } = pair().await;
        aim("die", Treatment::Crash { node, restart: Some(SECOND) });
        send(&client, "die");
        assert_eq!(receive(&client).await, Err(ErrorKind::ConnectionReset));
        assert!(!node.is_up());
        time::sleep(SECOND).await;
        assert!(node.is_up());
    });
}

#[test]
fn a_tap_may_cut_from_within_an_event() {
    struct CutOnDelivery;

    impl Tap for CutOnDelivery {
        fn event(&mut self, event: &Event) {
            if let Event::Delivered { channel, .. } = event {
                tap::cut(*channel, true);
            }
        }
    }

    calm(async {
        let Pair { client, server, .. } = pair().await;
        tap::install(Rc::new(RefCell::new(CutOnDelivery)));
        let recorder = Recorder::install();
        send(&client, "once");
        assert_eq!(receive(&client).await, Err(ErrorKind::ConnectionReset));
        assert_eq!(receive(&server).await, Ok("once".into()));
        assert!(matches!(
            recorder.take()[..],
            [Event::Delivered { .. }, Event::Injected { .. }, ..]
        ));
    });
}

#[test]
fn a_piece_shows_its_label() {
    let shown = format!("{:?}", Piece::new(3).label("GET /mcp"));
    assert_eq!(shown, r#"Piece { length: 3, label: Some("GET /mcp"), verdicts: [] }"#);
}
