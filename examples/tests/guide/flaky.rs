use serde_json::{Value, json};
use sim_mcp::client::{Client, Error};

use crate::connect_to_blog;

async fn post(client: &Client) -> Result<Value, Error> {
    let save = client.call_tool("save", json!({})).into_future();
    let publish = client.call_tool("publish", json!({})).into_future();
    Ok(futures::try_join!(save, publish)?.1)
}

#[sim_core::test(expect = "assertion")]
async fn a_post_is_published() -> Result<(), Error> {
    let client = connect_to_blog().await?;
    let result = post(&client).await?;
    assert_eq!(result["content"][0]["text"], "published");
    client.close().await
}
