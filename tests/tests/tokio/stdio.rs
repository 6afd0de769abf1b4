use rmcp::ServiceExt;
use rmcp::transport::{TokioChildProcess, stdio};
use sim_net::process;
use sim_tokio::Tokio;
use tokio::process::Command;

use crate::Fallible;
use crate::programs::{Client, Server, call};

async fn session() -> Fallible {
    let client = Client.serve(TokioChildProcess::new(Command::new("server"))?).await?;
    assert_eq!(call(&client, "work").await?, "sampled by echo");
    client.cancel().await?;
    Ok(())
}

#[sim_tokio::test(seeds = 12)]
async fn an_rmcp_client_spawns_two_rmcp_servers() -> Fallible {
    let server = Tokio::new(|| async {
        Server.serve(stdio()).await?.waiting().await?;
        Fallible::Ok(())
    });
    process::install("server", server);
    sim_tokio::spawn("client", async { tokio::try_join!(session(), session()) }).await??;
    Ok(())
}
