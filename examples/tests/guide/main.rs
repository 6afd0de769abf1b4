//! The code of `docs/guide.md`, before and after its repair, and that of the README and the other pages.

mod fixed;
mod flaky;
mod manual;
mod readme;

use std::cell::Cell;
use std::rc::Rc;

use sim_core::Node;
use sim_mcp::check::Checker;
use sim_mcp::client::{Client, Error};
use sim_mcp::server::Server;

async fn connect_to_blog() -> Result<Client, Error> {
    Checker::new().start();
    let saved = Rc::new(Cell::new(false));
    let is_saved = saved.clone();
    let server = Server::new()
        .tool("save", move |_| {
            saved.set(true);
            async { Ok("saved") }
        })
        .tool("publish", move |_| {
            let answer = if is_saved.get() { "published" } else { "no draft" };
            async move { Ok(answer) }
        });
    Node::start("blog", move || server.serve_http("0.0.0.0:8000"));
    Client::builder().connect("http://blog:8000/mcp").await
}

#[test]
fn the_guide_quotes_these_files() {
    let guide = include_str!("../../../docs/guide.md");
    let code = [include_str!("main.rs"), include_str!("flaky.rs"), include_str!("fixed.rs")];
    let saved = [
        include_str!("../regressions/guide/flaky.a_post_is_published.toml"),
        include_str!("../regressions/guide/fixed.a_post_is_published.toml"),
    ];
    let blocks = |opening| guide.split(opening).skip(1).filter_map(|rest| rest.split("```").next());
    assert_ne!(blocks("```rust\n").count(), 0);
    for block in blocks("```rust\n") {
        assert!(code.iter().any(|file| file.contains(block)), "no test holds:\n{block}");
    }
    let case = blocks("```toml\n").find(|block| block.contains("[[case]]"));
    assert_eq!([case, case], saved.map(Some));
}
