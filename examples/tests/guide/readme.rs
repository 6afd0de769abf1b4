//! The test on the README's first screen.

/// Stands for the reader's own crate.
mod my_crate {
    use rmcp::{ServerHandler, ServiceExt, tool, tool_handler, tool_router};

    struct Greeter;

    #[tool_router]
    impl Greeter {
        #[tool]
        async fn greet(&self) -> String {
            "hello".into()
        }
    }

    #[tool_handler]
    impl ServerHandler for Greeter {}

    pub(super) async fn serve() -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        Greeter.serve(rmcp::transport::stdio()).await?.waiting().await?;
        Ok(())
    }
}

use sim_mcp::prelude::*;
use sim_tokio::Tokio;

#[sim_tokio::test]
async fn my_server(#[strategy = Workload::surveyed()] workload: Workload) {
    let server = Service::stdio(Tokio::new(my_crate::serve));
    Harness::new(server).survey(Tools::all()).run(&workload).await;
}

#[test]
fn the_readme_quotes_this_file() {
    let (_, rest) = include_str!("../../../README.md").split_once("```rust\n").unwrap();
    assert!(include_str!("readme.rs").contains(rest.split("```").next().unwrap()));
}
