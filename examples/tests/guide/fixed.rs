use serde_json::{Value, json};
use sim_mcp::client::{Client, Error};

use crate::connect_to_blog;

async fn post(client: &Client) -> Result<Value, Error> {
    client.call_tool("save", json!({})).await?;
    client.call_tool("publish", json!({})).await
}

#[sim_core::test]
async fn a_post_is_published() -> Result<(), Error> {
    let client = connect_to_blog().await?;
    let result = post(&client).await?;
    assert_eq!(result["content"][0]["text"], "published");
    client.close().await
}
