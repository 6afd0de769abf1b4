//! Scripted faults between two nodes.

use std::io::ErrorKind;

use sim_core::{Node, spawn, time};
use sim_net::{Fault, TcpStream, link, lookup_host};

use crate::support::*;

#[test]
fn latency_and_slow_dns_are_set_per_direction() {
    calm(async {
        let Pair { client, server, node, .. } = pair().await;
        let outward = link(Node::current(), node).one_way().latency(SECOND).slow_dns(SECOND);
        send(&client, "out");
        send(&server, "back");
        assert_eq!(timed(receive(&client)).await.1, LATENCY);
        assert_eq!(timed(receive(&server)).await.1, SECOND - LATENCY);
        assert_eq!(timed(lookup_host("server")).await.1, SECOND + LATENCY);
        outward.repair();
        assert_eq!(timed(lookup_host("server")).await.1, LATENCY);
    });
}

#[test]
fn lowering_the_latency_does_not_reorder_bytes() {
    calm(async {
        let Pair { client, server, node, .. } = pair().await;
        let link = link(Node::current(), node).latency(SECOND);
        send(&client, "a");
        link.latency(LATENCY);
        send(&client, "b");
        assert_eq!(timed(receive(&server)).await, (Ok("ab".into()), SECOND));
    });
}

#[test]
fn a_hold_keeps_bytes_but_lets_handshakes_through() {
    calm(async {
        let Pair { client, server, node, listener: _listener } = pair().await;
        send(&client, "in flight");
        drop(client);
        let link = link(Node::current(), node).hold();
        assert!(TcpStream::connect("server:80").await.is_ok());
        assert!(is_silent(&server).await);
        link.release();
        assert_eq!(receive(&server).await, Ok("in flight".into()));
        assert_eq!(receive(&server).await, Ok("".into()));
    });
}

#[test]
fn a_one_way_partition_stops_one_direction_and_all_handshakes() {
    calm(async {
        let Pair { client, server, node, listener: _listener } = pair().await;
        let link = link(node, Node::current()).one_way().partition();
        let connecting = spawn(TcpStream::connect("server:80"));
        send(&client, "out");
        send(&server, "back");
        assert_eq!(receive(&server).await, Ok("out".into()));
        assert!(is_silent(&client).await && !connecting.is_finished());
        link.repair();
        assert_eq!(receive(&client).await, Ok("back".into()));
        assert!(connecting.await.unwrap().is_ok());
    });
}

#[test]
fn a_black_hole_outlasts_its_repair() {
    calm(async {
        let Pair { client, server, node, listener: _listener } = pair().await;
        let link = link(Node::current(), node).black_hole();
        let connecting = spawn(TcpStream::connect("server:80"));
        time::sleep(SECOND).await;
        link.repair();
        send(&client, "lost");
        drop(client);
        assert!(is_silent(&server).await && !connecting.is_finished());
        assert!(TcpStream::connect("server:80").await.is_ok());
    });
}

#[test]
fn a_refusing_link_spares_open_connections() {
    calm(async {
        let Pair { client, server, node, listener: _listener } = pair().await;
        let link = link(Node::current(), node).refuse();
        assert_eq!(connect_error("server:80").await, ErrorKind::ConnectionRefused);
        send(&client, "still");
        assert_eq!(receive(&server).await, Ok("still".into()));
        link.repair();
        assert!(TcpStream::connect("server:80").await.is_ok());
    });
}

#[test]
fn a_cut_resets_both_ends_of_that_link_only() {
    calm(async {
        let Pair { client, server, node, .. } = pair().await;
        let (recorder, other) = (Recorder::install(), Node::new("other"));
        let _listener = bind_on(other, "0.0.0.0:80").await;
        let bystander = TcpStream::connect("other:80").await.unwrap();
        send(&client, "lost");
        link(Node::current(), node).cut();
        assert_eq!(receive(&server).await, Err(ErrorKind::ConnectionReset));
        assert_eq!(client.try_write(b"x").unwrap_err().kind(), ErrorKind::ConnectionReset);
        assert!(is_silent(&bystander).await);
        assert_eq!(recorder.faults(), [Fault::Reset]);
    });
}
