//! What the benchmark's binaries share.

mod job;

pub use job::*;
use rmcp::model::CallToolRequestParams;
use rmcp::{ServiceExt, tool, tool_router};
use tokio::io::{AsyncRead, AsyncWrite};

struct Silent;

#[tool_router(server_handler)]
impl Silent {
    #[tool]
    async fn hang(&self) -> String {
        std::future::pending().await
    }
}

/// An rmcp server whose tool never answers.
pub async fn rmcp_server(stream: impl AsyncRead + AsyncWrite + Send + 'static) {
    Silent.serve(stream).await.unwrap().waiting().await.unwrap();
}

/// An rmcp client that calls that tool and times out.
pub async fn rmcp_client(stream: impl AsyncRead + AsyncWrite + Send + 'static) {
    let client = ().serve(stream).await.unwrap();
    let call = client.call_tool(CallToolRequestParams::new("hang"));
    assert!(tokio::time::timeout(TIMEOUT, call).await.is_err());
}
