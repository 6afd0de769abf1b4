//! hyper on the simulated network.

use std::convert::Infallible;

use hyper::rt::Executor as _;
use hyper::server::conn::http1::Builder;
use hyper::service::service_fn;
use hyper::{Request, Response};
use sim_net::hyper::{Executor, Io, Timer};

use crate::support::*;

async fn serve(stream: sim_net::TcpStream) -> hyper::Result<()> {
    let service = service_fn(|request: Request<_>| async move {
        let response = Response::builder().header("path", request.uri().path());
        Ok::<_, Infallible>(response.body(String::new()).unwrap())
    });
    let mut builder = Builder::new();
    builder.auto_date_header(false).timer(Timer).header_read_timeout(SECOND * 30);
    builder.serve_connection(Io::new(stream), service).await
}

#[sim_core::test(seeds = 30)]
async fn a_request_gets_its_response() {
    let Pair { client, server, node, .. } = pair().await;
    let serving = node.spawn(serve(server));
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(Io::new(client)).await.unwrap();
    Executor.execute(connection);
    let request = Request::get("/mcp").body(String::new()).unwrap();
    assert_eq!(sender.send_request(request).await.unwrap().headers()["path"], "/mcp");
    drop(sender);
    serving.await.unwrap().unwrap();
}

#[test]
fn hyper_times_out_on_the_simulated_clock() {
    calm(async {
        let Pair { client, server, .. } = pair().await;
        send(&client, "GET / HT");
        let (result, elapsed) = timed(serve(server)).await;
        assert_eq!((result.unwrap_err().is_timeout(), elapsed), (true, SECOND * 30));
    });
}
