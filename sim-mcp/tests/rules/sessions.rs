//! Session ids and the version header.

use crate::messages::*;

fn session() -> Script {
    Script::http(V2025_11_25).handshake()
}

fn issue(script: Script, id: &str) -> Script {
    script.post("a", initialize(V2025_11_25)).json("a", welcome(V2025_11_25)).header(SESSION, id)
}

#[test]
fn a_session_id_is_visible_ascii_and_unique() {
    issue(Script::http(V2025_11_25), "two words").breaks("session-id-valid", "server");
    issue(issue(Script::http(V2025_11_25), "1").over_http("other", "server", V2025_11_25), "1")
        .warns("session-id-valid", "server");
    session().post("a", call(1)).json("a", result(1)).header(SESSION, "s1").is_legal();
}

#[test]
fn a_server_need_not_have_sessions() {
    let script = Script::http(V2025_03_26)
        .post("a", initialize(V2025_03_26))
        .json("a", welcome(V2025_03_26))
        .client(initialized());
    script.post("b", call(1)).json("b", result(1)).is_legal();
}

#[test]
fn the_session_id_is_echoed() {
    session().post("a", call(1)).without(SESSION).breaks("session-id-echoed", "client");
    session().get("g").without(SESSION).breaks("session-id-echoed", "client");
    let script = Script::http(V2025_11_25).post("a", initialize(V2025_11_25)).post("b", ping(1));
    script.json("a", welcome(V2025_11_25)).header(SESSION, "s1").status("b", 400).is_legal();
    session().handshake().is_legal();
}

#[test]
fn a_missing_session_id_gets_400() {
    let script = session().ignoring("session-id-echoed").post("a", call(1)).without(SESSION);
    script.clone().status("a", 404).warns("missing-session-400", "server");
    script.status("a", 400).is_legal();
    session().over_http("other", "server", V2026_07_28).handshake().is_legal();
}

#[test]
fn an_ended_session_gets_404_for_good() {
    let deleted = session().delete("d").status("d", 200).post("a", call(1));
    deleted.clone().json("a", result(1)).breaks("ended-session-404", "server");
    deleted.clone().status("a", 400).breaks("ended-session-404", "server");
    deleted.status("a", 404).is_legal();
    let expired = session().post("a", call(1)).status("a", 404);
    expired.get("g").stream("g").breaks("ended-session-404", "server");
}

#[test]
fn what_was_admitted_before_the_end_may_finish() {
    session().post("a", call(1)).delete("d").status("d", 200).json("a", result(1)).is_legal();
    session().delete("d").status("d", 405).post("a", call(1)).json("a", result(1)).is_legal();
}

#[test]
fn a_404_leads_to_a_fresh_initialize() {
    let gone = session().post("a", call(1)).status("a", 404);
    gone.clone().post("b", call(2)).breaks("reinitialize-after-404", "client");
    gone.clone()
        .post("b", initialize(V2025_11_25))
        .ignoring("id-never-reused")
        .breaks("reinitialize-after-404", "client");
    gone.clone()
        .at_once()
        .post("b", call(2))
        .handshake()
        .status("b", 404)
        .post("c", call(3))
        .is_legal();
    gone.delete("d").status("d", 404).exit("client", 0).is_legal();
}

#[test]
fn a_client_whose_fresh_initialize_failed_may_name_the_old_session_until_its_next_404() {
    let gone = session().ignoring("id-never-reused").post("a", call(1)).status("a", 404);
    let trying = gone.post("i", initialize(V2025_11_25)).without(SESSION);
    trying.clone().post("b", call(2)).breaks("reinitialize-after-404", "client");
    let gone_again = trying.cut().post("b", call(2)).status("b", 404);
    gone_again.is_legal();
    gone_again.post("c", call(3)).breaks("reinitialize-after-404", "client");
}

#[test]
fn a_client_that_is_done_sends_delete() {
    session().exit("client", 0).warns("delete-when-done", "client");
    session().delete("d").status("d", 405).exit("client", 0).is_legal();
    session().crash("client").is_legal();
}

#[test]
fn later_requests_name_the_agreed_version() {
    session().post("a", call(1)).without(VERSION).breaks("version-header-sent", "client");
    session()
        .post("a", call(1))
        .header(VERSION, V2025_06_18.as_str())
        .warns("version-header-sent", "client");
    Script::http(V2025_03_26).handshake().post("a", call(1)).without(VERSION).is_legal();
}

#[test]
fn an_unknown_version_gets_400() {
    let naming = |version| {
        session().ignoring("version-header-sent").post("a", call(1)).header(VERSION, version)
    };
    naming("1999-01-01").json("a", result(1)).breaks("bad-version-400", "server");
    naming("latest").json("a", result(1)).breaks("bad-version-400", "server");
    naming("latest").status("a", 400).is_legal();
    naming(V2025_06_18.as_str()).json("a", result(1)).is_legal();
}

#[test]
fn a_client_that_closes_sends_delete() {
    let connected = Script::http(V2025_11_25)
        .ignoring("back-to-baseline")
        .calls(NotedCall::connect)
        .handshake();
    let closing = connected.returns(NotedCall::succeeded).calls(NotedCall::close);
    closing.clone().returns(NotedCall::succeeded).wait(MINUTE).warns("delete-when-done", "client");
    closing.delete("d").returns(NotedCall::succeeded).wait(MINUTE).is_legal();
}

#[test]
fn a_program_may_try_one_session_and_then_open_another() {
    let bare = |script: Script, message| {
        script.post("a", message).without(SESSION).without(VERSION).status("a", 400)
    };
    bare(session(), ping(7)).handshake().is_legal();
    let forgetful = bare(session(), ping(7)).post("b", call(1)).handshake();
    forgetful.ignoring("version-header-sent").breaks("session-id-echoed", "client");
}
