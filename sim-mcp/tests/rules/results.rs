//! The shapes of results, tools' own schemas, and pages.

use crate::messages::*;

fn answered(revision: sim_mcp::Revision, method: &str, result: Value) -> Script {
    let script = Script::stdio(revision).judging_shapes().handshake();
    script.client(request(1, method, json!({"name": "work"}))).server(result_with(1, result))
}

fn with_block(block: Value) -> Value {
    json!({"content": [{"type": "text", "text": "first"}, block]})
}

#[test]
fn a_result_that_lacks_a_member_or_has_the_wrong_type_is_named_with_its_place() {
    let tool = |schema| json!({"tools": [{"name": "work", "inputSchema": schema}]});
    let message = json!({"role": "system", "content": {"type": "text", "text": ""}});
    for (method, result, problem) in [
        ("tools/call", json!({"text": "x"}), "result.content is missing"),
        ("tools/call", json!({"content": "x"}), r#"result.content is "x", not an array"#),
        ("tools/call", json!({"content": ["x"]}), r#"result.content[0] is "x", not an object"#),
        (
            "tools/call",
            with_block(json!({"type": "text", "text": 1})),
            "[1].text is 1, not a string",
        ),
        ("tools/call", with_block(json!({"type": "json"})), "no type of content"),
        ("tools/call", with_block(json!({"type": "image", "data": ""})), "mimeType is missing"),
        ("tools/call", json!({"content": [], "isError": "yes"}), "not true or false"),
        (
            "tools/call",
            json!({"content": [], "isError": null, "structuredContent": []}),
            "not an object",
        ),
        ("tools/list", json!({"items": []}), "result.tools is missing"),
        ("tools/list", tool(json!({"type": "string"})), r#"type is "string", not "object""#),
        (
            "resources/list",
            json!({"resources": [{"uri": "a:", "name": "a", "size": "1"}]}),
            "not a number",
        ),
        ("resources/templates/list", json!({"resourceTemplates": [{"name": "a"}]}), "uriTemplate"),
        ("resources/read", json!({"contents": [{"uri": "a:"}]}), "contents[0].text is missing"),
        ("prompts/list", json!({"prompts": [], "nextCursor": 2}), "nextCursor is 2"),
        ("prompts/get", json!({"messages": [message]}), r#"not "user" or "assistant""#),
        ("completion/complete", json!({"completion": {}}), "values is missing"),
    ] {
        let script = answered(V2025_11_25, method, result);
        let message = &script.findings()[0].message;
        assert!(message.contains(problem), "{message}");
        script.breaks("result-shape", "server");
    }
    let nameless = result_with(0, json!({"protocolVersion": V2025_11_25, "capabilities": {}}));
    Script::stdio(V2025_11_25)
        .judging_shapes()
        .greet(initialize(V2025_11_25), nameless)
        .breaks("result-shape", "server");
}

#[test]
fn a_shape_depends_on_the_revision() {
    let link = with_block(json!({"type": "resource_link", "uri": "a:", "name": "a"}));
    answered(V2025_06_18, "tools/call", link.clone()).is_legal();
    answered(V2025_03_26, "tools/call", link).warns("result-shape", "server");
    for structured in [json!([1]), Value::Null] {
        answered(
            V2026_07_28,
            "tools/call",
            json!({"content": [], "structuredContent": structured}),
        )
        .is_legal();
    }
    answered(V2025_11_25, "tools/list", json!({"tools": [], "nextCursor": null}))
        .warns("result-shape", "server");
}

#[test]
fn further_members_blobs_tasks_and_questions_are_in_shape() {
    let blob = json!({"type": "resource", "resource": {"uri": "a:", "blob": ""}, "more": 1});
    answered(V2024_11_05, "tools/call", with_block(blob)).is_legal();
    answered(
        V2026_07_28,
        "tools/call",
        json!({"resultType": "input_required", "requestState": "s"}),
    )
    .is_legal();
    let script = crate::tasks::declared().judging_shapes();
    let as_task = script.client(call(1).with("/params/task", json!({})));
    as_task.server(result_with(1, json!({"task": crate::tasks::about("working")}))).is_legal();
}

#[test]
fn a_clients_results_have_shapes_too() {
    let sampled = |revision, content| {
        let answer = json!({"role": "assistant", "model": "m", "content": content});
        let script = Script::stdio(revision).judging_shapes().handshake();
        script.server(sample(1)).client(result_with(1, answer))
    };
    let blocks = json!([{"type": "text", "text": ""}, {"type": "tool_use"}]);
    sampled(V2025_11_25, blocks.clone()).is_legal();
    sampled(V2025_06_18, blocks).breaks("result-shape", "client");
    sampled(V2025_11_25, json!("text")).breaks("result-shape", "client");
}

fn listing(script: Script, id: i64, schema: &Value) -> Script {
    let tools = json!({"tools": [{"name": "work", "outputSchema": schema}]});
    script.client(request(id, "tools/list", json!({}))).server(result_with(id, tools))
}

#[test]
fn structured_content_fits_the_listed_schema() {
    let count = json!({"type": "integer"});
    let schema = json!({"type": "object", "properties": {"n": count}, "required": ["n"]});
    let listed = || listing(Script::stdio(V2025_11_25).handshake(), 1, &schema);
    let returns = |script: Script, result| script.client(call(5)).server(result_with(5, result));
    let wrong = json!({"structuredContent": {"n": "one"}});
    returns(listed(), wrong.clone()).breaks("output-schema", "server");
    let message = &returns(listed(), wrong.clone()).findings()[0].message;
    assert!(message.contains(r#"structuredContent/n: "one""#), "{message}");
    returns(listed(), json!({"content": []})).breaks("output-schema", "server");
    returns(listed(), json!({"structuredContent": {"n": 1}})).is_legal();
    returns(listed(), json!({"isError": true})).is_legal();
    returns(listing(listed(), 2, &json!({"type": "object"})), wrong.clone()).is_legal();
    let remote = json!({"$ref": "https://schemas.invalid/count"});
    returns(listing(Script::stdio(V2025_11_25).handshake(), 1, &remote), wrong)
        .warns("output-schema", "server");
}

/// Lists tools, where each page is the cursor asked for, the one tool on it, and the next cursor.
fn paged(pages: &[(Option<&str>, &str, Option<&str>)]) -> Script {
    (1..).zip(pages).fold(
        Script::stdio(V2025_11_25).handshake(),
        |script, (id, (cursor, tool, next))| {
            let page = json!({"tools": [{"name": tool}], "nextCursor": next});
            let asked = request(id, "tools/list", json!({"cursor": cursor}));
            script.client(asked).server(result_with(id, page))
        },
    )
}

#[test]
fn the_pages_of_a_list_come_to_an_end() {
    let (x, y) = (Some("x"), Some("y"));
    paged(&[(None, "a", x), (x, "a", x)]).breaks("pages-end", "server");
    paged(&[(None, "a", x), (x, "b", y), (y, "a", x)]).breaks("pages-end", "server");
    paged(&[(None, "a", x), (x, "b", x), (x, "c", None)]).is_legal();
    paged(&[(None, "a", x), (None, "a", x), (x, "b", y), (x, "b", y), (y, "c", None)]).is_legal();
}

#[test]
fn the_pages_of_a_list_have_one_cache_scope() {
    let first = cacheable(1, json!({"tools": [], "nextCursor": "x"}));
    let script = Script::stdio(V2026_07_28).handshake().client(request(1, "tools/list", json!({})));
    let script = script.server(first).client(request(2, "tools/list", json!({"cursor": "x"})));
    let second = cacheable(2, json!({"tools": []}));
    script.clone().server(second.clone()).is_legal();
    script
        .server(second.with("/result/cacheScope", "private"))
        .breaks("pages-share-scope", "server");
}
