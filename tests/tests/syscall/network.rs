//! The simulated network, and nothing but that.

use std::io::ErrorKind;
use std::os::unix::net::UnixListener;

use futures::AsyncWriteExt;
use sim_core::{Node, block_on};
use sim_net::TcpListener;

use crate::support::{calmly, habit, printed};

#[test]
fn a_node_is_reached_by_its_name() {
    let program = habit(&["dial", "server"]);
    let reply = block_on(async {
        Node::new("server").spawn(async {
            let listener = TcpListener::bind("[::]:80").unwrap();
            listener.accept().await.0.write_all(b"hello").await.unwrap();
        });
        printed(&program).await
    });
    assert_eq!(reply.unwrap(), "hello\n");
}

#[test]
fn a_host_outside_the_simulation_is_refused_with_a_warning() {
    for (host, said) in [("example.test", "not known"), ("192.0.2.1", "No route to host")] {
        let program = habit(&["dial", host]);
        let outcome =
            sim_core::run(0, || async { assert!(printed(&program).await.contains(said)) });
        assert_eq!(Vec::from_iter(outcome.findings.iter().map(|it| &it.rule)), ["outside-host"]);
    }
}

#[test]
fn a_real_unix_socket_is_out_of_reach() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("socket");
    let listener = UnixListener::bind(&path).unwrap();
    assert_eq!(calmly(&habit(&["dial_unix", path.to_str().unwrap()])), "Connection refused\n");
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}
