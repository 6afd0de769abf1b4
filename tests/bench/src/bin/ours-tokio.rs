//! rmcp on `sim-tokio`, with a process for each seed.

use sim_bench::{job, rmcp_client, rmcp_server};
use tokio::net::{TcpListener, TcpStream};

fn main() {
    let (_, _, runs) = job();
    let summary = sim_tokio::sweep().seeds(1..runs + 1).run(|| async {
        sim_tokio::start("server", || async {
            let listener = TcpListener::bind("0.0.0.0:8000").await.unwrap();
            rmcp_server(listener.accept().await.unwrap().0).await;
        });
        sim_net::listening("server:8000").await.unwrap();
        let client = async { rmcp_client(TcpStream::connect("server:8000").await.unwrap()).await };
        sim_tokio::spawn("client", client).await
    });
    assert_eq!(summary.failed, 0, "{summary}");
}
