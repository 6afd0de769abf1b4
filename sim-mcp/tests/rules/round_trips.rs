//! Multi round-trip requests.

use crate::messages::*;

/// A result that asks for the input `name`.
fn ask(id: i64, state: impl Into<Value>) -> Value {
    let inputs = json!({"name": {"method": "elicitation/create", "params": {}}});
    result_with(
        id,
        json!({"resultType": "input_required", "inputRequests": inputs, "requestState": state.into()}),
    )
}

/// The call `of` again under the id 9, with that input.
fn retry(of: i64, state: impl Into<Value>) -> Value {
    let answered = call(of).with("/params/inputResponses/name/action", "accept");
    answered.with("/id", 9).with("/params/requestState", state)
}

fn called() -> Script {
    Script::stdio(V2026_07_28).handshake().client(call(1))
}

#[test]
fn a_result_asks_only_for_what_it_may() {
    let empty = ask(1, Value::Null).with("/result/inputRequests", Value::Null);
    called().server(empty.clone()).breaks("mrtr-result-valid", "server");
    called().server(empty.with("/result/requestState", "s")).is_legal();
    let odd = ask(1, "s").with("/result/inputRequests/name/method", "ping");
    called().server(odd).breaks("mrtr-result-valid", "server");
    let bare = call(2).with_meta("clientCapabilities", json!({}));
    called().client(bare).server(ask(2, "s")).breaks("mrtr-result-valid", "server");
    called()
        .client(request(2, "tools/list", json!({})))
        .server(ask(2, "s"))
        .breaks("mrtr-result-valid", "server");
}

#[test]
fn a_retry_has_a_new_id_the_inputs_and_the_state() {
    let asked = called().server(ask(1, "s"));
    for flawed in [
        retry(1, "s").with("/id", 1),
        retry(1, "s").with("/params/inputResponses", json!({})),
        retry(1, "altered"),
        retry(1, Value::Null),
    ] {
        asked.clone().client(flawed).breaks("mrtr-retry-valid", "client");
    }
    called()
        .server(ask(1, Value::Null))
        .client(retry(1, "invented"))
        .breaks("mrtr-retry-valid", "client");
    asked.clone().wait(HOUR).is_legal();
    asked
        .client(retry(1, "s"))
        .server(ask(9, "t"))
        .client(retry(1, "t").with("/id", 10))
        .is_legal();
}

#[test]
fn a_broken_retry_may_be_sent_again() {
    let script = Script::http(V2026_07_28).handshake().post("a", call(1)).json("a", ask(1, "s"));
    script
        .post("b", retry(1, "s"))
        .stream("b")
        .cut()
        .post("c", retry(1, "s").with("/id", 10))
        .is_legal();
}

#[test]
fn state_and_inputs_stay_with_their_request() {
    let both = |second| called().client(call(2)).server(ask(1, "s")).server(ask(2, second));
    both("t").client(retry(2, "s")).breaks("mrtr-no-crosstalk", "client");
    both("s").client(retry(2, "s")).is_legal();
    called()
        .server(ask(1, Value::Null))
        .client(retry(3, Value::Null))
        .breaks("mrtr-no-crosstalk", "client");
}
