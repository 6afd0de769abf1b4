//! Tools, resources and prompts that a user adds.

use serde_json::{Value, json};
use sim_mcp::server::Server;

use crate::kit::*;

#[test]
fn lists_are_paged_and_a_name_is_listed_once() {
    calm(async {
        let server =
            ["c", "a", "b", "a"].iter().enumerate().fold(Server::new(), |server, (index, name)| {
                server.tool(*name, move |_| async move { Ok(index) })
            });
        let mut client = Stdio::connect(server.page_size(2), V2025_11_25).await;
        let list = |cursor: &Value| request(1, "tools/list", json!({"cursor": cursor}));
        let entry = |name| json!({"name": name, "inputSchema": {"type": "object"}});
        let first = &client.ask(list(&Value::Null)).await["result"];
        assert_eq!(first["tools"], json!([entry("c"), entry("a")]));
        let second = &client.ask(list(&first["nextCursor"])).await["result"];
        assert_eq!(*second, json!({"tools": [entry("b")]}));
        assert_eq!(client.ask(list(&json!("z"))).await["error"]["code"], -32602);
        assert_eq!(text(&client.ask(call(2, "a", json!({}))).await), "3");
        assert_eq!(client.ask(call(3, "z", json!({}))).await["error"]["code"], -32602);
    });
}

#[test]
#[should_panic(expected = "a listing must be a string")]
fn a_listing_needs_a_name() {
    drop(Server::new().tool(json!({"title": "Nameless"}), |_| async { Ok("") }));
}

#[test]
fn a_template_gives_its_variables_to_the_handler() {
    calm(async {
        let server = Server::new()
            .resource("notes://ann/1.txt", |_| async { Ok("exact") })
            .resource("notes://{user}/{id}", |context| async move {
                Ok(context.arguments().to_string())
            });
        let mut client = Stdio::connect(server, V2025_11_25).await;
        let read = |uri| request(1, "resources/read", json!({"uri": uri}));
        for (uri, text) in
            [("notes://ann/1.txt", "exact"), ("notes://bo/2", r#"{"id":"2","user":"bo"}"#)]
        {
            let contents = &client.ask(read(uri)).await["result"]["contents"][0];
            assert_eq!(contents["uri"], uri);
            assert_eq!(contents["text"].as_str().unwrap().len(), text.len(), "{contents}");
        }
        for uri in ["notes://bo/2/3", "notes://bo/", "other://bo/2"] {
            assert_eq!(client.ask(read(uri)).await["error"]["code"], -32002);
            assert_eq!(client.ask(stateless(read(uri))).await["error"]["code"], -32602);
        }
        let listed = client.ask(request(2, "resources/templates/list", json!({}))).await;
        assert_eq!(listed["result"]["resourceTemplates"][0]["uriTemplate"], "notes://{user}/{id}");
    });
}

#[test]
fn a_prompt_needs_its_required_arguments() {
    calm(async {
        let mut client = Stdio::connect(stock(), V2025_11_25).await;
        let get = |name, arguments| {
            request(1, "prompts/get", json!({"name": name, "arguments": arguments}))
        };
        let name = "test_prompt_with_arguments";
        let result = &client.ask(get(name, json!({"arg1": "x", "arg2": "y"}))).await["result"];
        assert!(result["messages"][0]["content"]["text"].as_str().unwrap().contains("arg2='y'"));
        let error = &client.ask(get(name, json!({"arg1": "x"}))).await["error"];
        assert!(error["message"].as_str().unwrap().contains("arg2"));
        assert_eq!(client.ask(get("nothing", json!({}))).await["error"]["code"], -32602);
    });
}

#[test]
fn completions_are_cut_to_a_hundred() {
    calm(async {
        let server = Server::new().completions(|params| {
            (0..150)
                .map(|n| format!("{}{n}", params["argument"]["value"].as_str().unwrap()))
                .collect()
        });
        let complete = request(1, "completion/complete", json!({"argument": {"value": "p"}}));
        let response = Stdio::connect(server, V2025_11_25).await.ask(complete).await;
        let completion = &response["result"]["completion"];
        assert_eq!(
            (&completion["values"][99], &completion["values"][100]),
            (&json!("p99"), &Value::Null)
        );
        assert_eq!((&completion["total"], &completion["hasMore"]), (&json!(150), &json!(true)));
    });
}

#[test]
fn servers_and_contexts_describe_themselves() {
    calm(async {
        let server =
            Server::new().tool("show", |context| async move { Ok(format!("{context:?}")) });
        assert!(format!("{server:?}").contains("no_stream: Queue"));
        let response =
            Stdio::connect(server, V2025_11_25).await.ask(call(1, "show", json!({}))).await;
        assert!(text(&response).contains("tools/call"));
    });
}
