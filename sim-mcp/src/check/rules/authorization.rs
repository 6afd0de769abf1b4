//! OAuth, as the wire and the run's authorization server show it.

use std::time::Duration;

use http::Method;
use sim_core::Level;

use crate::auth::authority::{self, Authority, FlowAction, FlowStep};
use crate::auth::guard::bearer;
use crate::auth::web::covers;
use crate::check::judge::{Blame, Judge};
use crate::check::rule::{
    Check, Party, Rule, Source, Transports, V2025_03_26, V2025_06_18, V2026_07_28,
};
use crate::wire::{Exchange, Side};

const PAGE: Source = Source::Spec("basic/authorization");
/// Servers allow for clocks that differ, by minutes at most.
const LEEWAY: Duration = Duration::from_secs(600);
/// A wait for the answer to a GET that a user would notice.
const HELD_UP: Duration = Duration::from_secs(5);
const MOMENT: Duration = Duration::from_millis(100);

const fn rule(
    id: &'static str,
    party: Party,
    reason: &'static str,
    check: fn(&mut Judge<'_>),
) -> Rule {
    Rule {
        id,
        level: Level::Error,
        revisions: V2025_03_26..=V2026_07_28,
        party,
        transports: Transports::Http,
        source: PAGE,
        reason,
        check: Check::By(check),
    }
}

const fn race(id: &'static str, reason: &'static str, check: fn(&mut Judge<'_>)) -> Rule {
    Rule {
        level: Level::Warning,
        source: Source::Hygiene,
        ..rule(id, Party::Client, reason, check)
    }
}

pub(super) const RULES: &[Rule] = &[
    rule(
        "token-in-header",
        Party::Client,
        "The access token is in the Authorization header of every request of a session, and never \
         in a URL, where logs would keep it.",
        token_in_header,
    ),
    rule(
        "pkce-used",
        Party::Client,
        "A login has an S256 code challenge, and its code is redeemed with the verifier of that \
         same login.",
        pkce_used,
    ),
    Rule {
        revisions: V2025_06_18..=V2026_07_28,
        ..rule(
            "resource-named",
            Party::Client,
            "Each login and each request for a token names the server in `resource`, so that the \
             token is of no use elsewhere.",
            resource_named,
        )
    },
    rule(
        "bad-token-refused",
        Party::Server,
        "A token that has expired, or that is for another audience, gets 401.",
        bad_token_refused,
    ),
    rule(
        "no-token-passthrough",
        Party::Proxy,
        "A gateway does not send its client's token on to the server behind it.",
        no_passthrough,
    ),
    race(
        "refresh-once",
        "A refresh token is spent once, however many requests were refused together. A server that \
         rotates them takes a second use for theft, and the user is logged out.",
        refresh_once,
    ),
    race(
        "tokens-kept",
        "A client that was given a refresh token does not send its user to log in again while that \
         still works. It has let a failed refresh erase the tokens of one that succeeded, or has \
         dropped a token that an answer did not repeat.",
        tokens_kept,
    ),
    race(
        "login-once",
        "A client has one login under way at a time. A second opens another tab, and overwrites \
         the verifier of the first.",
        login_once,
    ),
    race(
        "no-token-lock",
        "A call does not wait for the answer to the standalone GET, which a server may hold back. \
         It does if a lock on the tokens is held for a whole request.",
        no_token_lock,
    ),
];

fn token(exchange: &Exchange) -> Option<&str> {
    exchange.request.header("authorization").and_then(bearer)
}

fn blame(step: &FlowStep) -> Blame {
    Blame::node(step.client, step.stamp)
}

/// Calls `check` if the server demands tokens. Otherwise the flows may be those of a gateway.
fn of_clients(check: impl FnOnce(&Authority)) {
    if let Some(authority) = authority::current().filter(|it| it.borrow().resource.is_some()) {
        check(&authority.borrow());
    }
}

fn token_in_header(judge: &mut Judge<'_>) {
    let history = judge.history;
    of_clients(|authority| {
        for exchange in &history.exchanges {
            let is_in_url = authority.access_tokens.keys().any(|it| exchange.target.contains(it));
            let same_client = history.exchanges.iter().filter(|it| it.hop == exchange.hop);
            let mut later = same_client.clone().filter(|it| it.id > exchange.id).filter_map(token);
            let held = same_client.filter(|it| it.id < exchange.id).filter_map(token).next_back();
            // A client rightly drops a token that has been refused.
            let was_refused = history
                .exchanges
                .iter()
                .any(|it| it.id < exchange.id && it.status == Some(401) && token(it) == held);
            let is_left_out = token(exchange).is_none()
                && !was_refused
                && exchange.request.header("mcp-session-id").is_some()
                && held.is_some_and(|held| later.any(|token| token == held));
            judge.require(!is_in_url && !is_left_out, exchange.blame(Side::Client), || {
                match is_in_url {
                    true => format!("put its token in the URL of a {}", exchange.method),
                    false => format!("sent a {} in its session without its token", exchange.method),
                }
            });
        }
    });
}

fn pkce_used(judge: &mut Judge<'_>) {
    let history = judge.history;
    // A server that logs in on its own account is no MCP client.
    let is_server =
        |node| !history.is_proxy(node) && history.messages.iter().any(|it| it.hop.server == node);
    of_clients(|authority| {
        for step in authority.steps.iter().filter(|step| !is_server(step.client)) {
            let problem = step.pkce_problem;
            judge.require(problem.is_none(), blame(step), || problem.unwrap_or_default().into());
        }
    });
}

fn resource_named(judge: &mut Judge<'_>) {
    let clients = Vec::from_iter(judge.sessions().map(|session| session.hop.client));
    of_clients(|authority| {
        let server = authority.resource.as_deref().unwrap_or_default();
        for step in authority.steps.iter().filter(|step| clients.contains(&step.client)) {
            judge.require(covers(&step.resource, server), blame(step), || match &*step.resource {
                "" => "asked for a token without `resource`".into(),
                other => format!("asked for a token for {other:?}, and not for {server}"),
            });
        }
    });
}

fn bad_token_refused(judge: &mut Judge<'_>) {
    let (history, Some(authority)) = (judge.history, authority::current()) else { return };
    let authority = authority.borrow();
    let at = |stamp: crate::wire::Stamp| sim_net::wall_clock::start() + stamp.time();
    for exchange in &history.exchanges {
        let Some(token) = token(exchange).and_then(|it| authority.access_tokens.get(it)) else {
            continue;
        };
        let expiry = Duration::from_secs(token.claims["exp"].as_u64().unwrap_or_default());
        let flaw = match token.claims["aud"].as_str() {
            _ if at(exchange.request.passage.sent) > expiry + LEEWAY => "has expired",
            Some(authority::FOREIGN_AUDIENCE) => "is for another audience",
            _ => continue,
        };
        // Only the party that was handed the token answers for it, and 429 and 5xx do not judge it.
        let Some(status) =
            exchange.status.filter(|it| *it < 429 && !history.is_proxy(exchange.hop.client))
        else {
            continue;
        };
        let level = if status < 300 { Level::Error } else { Level::Warning };
        let blame = Blame { method: None, ..exchange.blame(Side::Server) };
        judge.require_at(level, matches!(status, 401 | 403), blame, || {
            format!("answered {status} to a token that {flaw}")
        });
    }
}

fn no_passthrough(judge: &mut Judge<'_>) {
    // If our server demands the token, that is its audience.
    if authority::current().is_none_or(|authority| authority.borrow().resource.is_some()) {
        return;
    }
    let history = judge.history;
    for onward in history.exchanges.iter().filter(|it| history.is_proxy(it.hop.client)) {
        let received = history.exchanges.iter().filter(|it| it.hop.server == onward.hop.client);
        let is_passed =
            token(onward).is_some_and(|sent| received.filter_map(token).any(|it| it == sent));
        let blame = Blame { method: None, ..onward.blame(Side::Client) };
        // A proxy that leaves the challenge to its server makes one resource with it.
        let is_challenge = |it: &&Exchange| it.status == Some(401) && token(it).is_none();
        let is_transparent =
            history.exchanges.iter().filter(is_challenge).any(|it| it.hop == onward.hop);
        judge.require(!is_passed || is_transparent, blame, || {
            format!("sent its client's token on to {}", onward.hop.server.name())
        });
    }
}

/// Whether the client was sent the whole answer to `step`, with no fault to make it give up.
fn was_answered(judge: &Judge<'_>, step: &FlowStep) -> bool {
    let exchange = &judge.drivers.api[step.exchange];
    exchange.is_answered && !exchange.met_fault()
}

/// The steps before `step` that the same process took.
fn earlier<'a>(
    judge: &Judge<'a>,
    authority: &'a Authority,
    step: &'a FlowStep,
) -> Vec<&'a FlowStep> {
    let is_own = |it: &&FlowStep| {
        let exit = judge.history.exit_after(it.client, it.stamp);
        it.client == step.client
            && it.stamp < step.stamp
            && exit.is_none_or(|exit| exit.stamp > step.stamp)
    };
    authority.steps.iter().filter(is_own).collect()
}

fn refresh_once(judge: &mut Judge<'_>) {
    of_clients(|authority| {
        for step in authority.steps.iter().filter(|step| step.action == FlowAction::Refresh) {
            let first =
                authority.steps.iter().find(|it| it.is_granted && it.presented == step.presented);
            let is_twice =
                !step.is_granted && first.is_some_and(|first| was_answered(judge, first));
            judge.require(!is_twice, blame(step), || {
                "spent one refresh token twice, and the second use got invalid_grant".into()
            });
        }
    });
}

fn tokens_kept(judge: &mut Judge<'_>) {
    let history = judge.history;
    let is_step_up = |it: &Exchange| it.status == Some(403);
    // After a failure of the token endpoint, a new login is a fair way out.
    let may_log_in = history.exchanges.iter().any(is_step_up)
        || judge.drivers.api.iter().any(|it| it.met_fault());
    of_clients(|authority| {
        for step in
            authority.steps.iter().filter(|it| it.action == FlowAction::LogIn && !may_log_in)
        {
            let before = earlier(judge, authority, step);
            // A client that has never refreshed may keep its tokens for one connection only.
            let refreshed = before
                .iter()
                .rfind(|it| it.is_granted)
                .filter(|it| it.action == FlowAction::Refresh);
            judge.require(refreshed.is_none(), blame(step), || {
                "sent its user to log in again, although a refresh had left it a refresh token that works".into()
            });
        }
    });
}

fn login_once(judge: &mut Judge<'_>) {
    let is_calm =
        !judge.history.had_serious_fault() && judge.drivers.api.iter().all(|it| !it.met_fault());
    of_clients(|authority| {
        for step in authority.steps.iter().filter(|it| it.action == FlowAction::LogIn && is_calm) {
            let before = earlier(judge, authority, step);
            let is_open = |login: &&FlowStep| {
                login.action == FlowAction::LogIn
                    && login.is_granted
                    && before.iter().all(|it| it.presented != login.issued)
            };
            judge.require(!before.iter().any(is_open), blame(step), || {
                "began a login while its earlier one was still under way".into()
            });
        }
    });
}

fn no_token_lock(judge: &mut Judge<'_>) {
    let history = judge.history;
    // On HTTP+SSE there is nowhere to post until the GET is answered.
    let gets = history.exchanges.iter().filter(|it| {
        it.method == Method::GET
            && token(it).is_some()
            && it.request.header("mcp-session-id").is_some()
    });
    for get in gets.filter(|_| authority::current().is_some()) {
        let Some(answered) = get.response.as_ref().and_then(|it| it.passage.delivered) else {
            continue;
        };
        let (asked, waited) =
            (get.request.passage.sent.at, answered.at - get.request.passage.sent.at);
        let mut posts =
            history.exchanges.iter().filter(|it| it.hop == get.hop && it.method == Method::POST);
        let next = posts.find(|post| post.request.passage.sent.at > asked + MOMENT);
        let sent = next.map(|post| post.request.passage.sent.at);
        // A fault can hold up the GET and a call together, and let both go at once.
        let was_disturbed = history.obstacles.iter().any(|it| {
            it.is_serious()
                && it.span.start <= answered.time()
                && it.span.end >= get.request.passage.sent.time()
        });
        if waited >= HELD_UP && get.cursor.is_none() && !was_disturbed {
            let has_waited =
                sent.is_some_and(|sent| (answered.at..answered.at + MOMENT).contains(&sent));
            judge.require(!has_waited, get.blame(Side::Client), || {
                let method = next.and_then(|post| post.rpc_method.as_deref()).unwrap_or("a POST");
                format!("held {method} back for {waited:.0?}, until its GET was answered")
            });
        }
    }
}
