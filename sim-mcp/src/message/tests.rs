use serde_json::json;

use super::*;

#[test]
fn every_kind_of_message_survives_the_wire() {
    let failure = RpcError::invalid_params("no").with_data(json!([1]));
    let messages = vec![
        Message::request(0, "ping", Value::Null),
        Message::request("0", "tools/call", json!({"name": "a\nb"})),
        Message::notification("notifications/initialized", Value::Null),
        Message::response(1, Ok(json!({}))),
        Message::response("1", Err(failure)),
        Malformed::new("unreadable").into_response(),
    ];
    assert_eq!(messages[0].to_json(), r#"{"jsonrpc":"2.0","id":0,"method":"ping"}"#);
    for message in &messages {
        assert_eq!(&Message::parse(message.to_json().as_bytes()).unwrap(), message);
        let payload = Payload::parse(message.to_json().as_bytes()).unwrap();
        assert_eq!(payload.messages(), payload.clone().into_messages());
    }
    let batch = Payload::parse(&serde_json::to_vec(&messages).unwrap()).unwrap();
    assert_eq!(batch.messages(), messages);
    assert_eq!(batch.into_messages(), messages);
}

#[test]
fn a_malformed_message_names_its_defect() {
    let deep = "[".repeat(200);
    for (text, defect) in [
        ("{", "not JSON"),
        (&deep, "recursion limit"),
        ("[]", "empty"),
        ("[1]", "JSON object"),
        (r#"{"method":"m"}"#, "jsonrpc"),
        (r#"{"jsonrpc":"2.0"}"#, "needs"),
        (r#"{"jsonrpc":"2.0","method":1}"#, "method"),
        (r#"{"jsonrpc":"2.0","method":"m","id":null}"#, "id"),
        (r#"{"jsonrpc":"2.0","method":"m","params":[]}"#, "params"),
        (r#"{"jsonrpc":"2.0","result":{}}"#, "id"),
        (r#"{"jsonrpc":"2.0","id":1,"result":1}"#, "result"),
        (r#"{"jsonrpc":"2.0","id":1,"result":{},"error":{}}"#, "both"),
        (r#"{"jsonrpc":"2.0","id":1,"error":{"code":1.5}}"#, "error.code"),
        (r#"{"jsonrpc":"2.0","id":1,"error":{"code":1}}"#, "error.message"),
    ] {
        let malformed = Payload::parse(text.as_bytes()).unwrap_err();
        assert!(malformed.to_string().contains(defect), "{text}: {malformed}");
        assert_eq!(malformed.id, None);
    }
    assert!(Message::parse(&vec![0; MAX_SIZE + 1]).unwrap_err().to_string().contains("64 MiB"));
}

#[test]
fn an_error_with_an_empty_message_says_so() {
    assert_eq!(RpcError::new(0, "").to_string(), "an error with no message (0)");
    assert_eq!(RpcError::new(1, "busy").to_string(), "busy (1)");
}

#[test]
fn a_malformed_request_keeps_its_id() {
    let malformed = Message::parse(br#"{"id":"a","method":"m"}"#).unwrap_err();
    assert_eq!(malformed.into_response().id(), Some(&"a".into()));
}

#[test]
fn numbers_and_strings_are_different_ids() {
    let ids = [Id::from(1), Id::from("1")];
    assert_eq!(ids.clone().map(|id| id.to_string()), ["1", "\"1\""]);
    assert_eq!(ids.map(Value::from), [json!(1), json!("1")]);
}
