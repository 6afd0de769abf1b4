//! What a result holds: its shape, a tool's own schema, and the pages of a list.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use sim_core::Level;

use super::evidence::{LOOK_BACK, is_task, name, quote};
use super::shapes;
use crate::check::judge::Judge;
use crate::check::rule::{
    Check, EVERY_REVISION, Party, Rule, STATELESS_ERA, Source, Transports, V2025_06_18, V2026_07_28,
};
use crate::wire::{SeenMessage, fingerprint, shorten};

pub(super) const RULES: &[Rule] = &[
    Rule {
        id: "result-shape",
        level: Level::Error,
        revisions: EVERY_REVISION,
        party: Party::Any,
        transports: Transports::All,
        source: Source::Spec("schema"),
        reason: "A result has the members that its method requires, each of the right type, or \
                 strict peers refuse it whole. A null in place of an absent member is a warning, \
                 and so is content of a type from a later revision.",
        check: Check::By(result_shape),
    },
    Rule {
        id: "output-schema",
        level: Level::Error,
        revisions: V2025_06_18..=V2026_07_28,
        party: Party::Server,
        transports: Transports::All,
        source: Source::Spec("server/tools"),
        reason: "A tool that lists an `outputSchema` returns `structuredContent` that fits it, \
                 unless it reports an error. A schema that cannot be read is a warning.",
        check: Check::By(output_schema),
    },
    Rule {
        id: "pages-end",
        level: Level::Error,
        revisions: EVERY_REVISION,
        party: Party::Server,
        transports: Transports::All,
        source: Source::Spec("server/utilities/pagination"),
        reason: "The cursors of a list lead to its last page. If they lead in a circle, a client \
                 that reads the whole list never finishes.",
        check: Check::By(pages_end),
    },
    Rule {
        id: "pages-share-scope",
        level: Level::Error,
        revisions: STATELESS_ERA,
        party: Party::Server,
        transports: Transports::All,
        source: Source::Spec("server/utilities/caching"),
        reason: "All pages of a list have the same `cacheScope`, or a shared cache may hand out \
                 part of a private list.",
        check: Check::By(pages_share_scope),
    },
];

/// Each request with the response that holds its final result. A task, or a round that asks for
/// input, has a result of another kind.
pub(super) fn completed<'a>(
    judge: &Judge<'a>,
) -> impl Iterator<Item = (&'a SeenMessage, &'a SeenMessage)> + use<'a> {
    let history = judge.history;
    judge.requests().filter_map(move |request| {
        let response = history.response(request)?;
        let kind = response.json["result"].as_object()?.get("resultType");
        let is_final = kind.is_none_or(|kind| kind == "complete") && !is_task(history, request);
        is_final.then_some((&history[request.message], response))
    })
}

fn result_shape(judge: &mut Judge<'_>) {
    for (request, response) in completed(judge) {
        let Some(shape) = request.method().and_then(shapes::of_result) else { continue };
        let revision = response.revision.unwrap_or(V2026_07_28);
        let flaw = shapes::flaw(&response.json["result"], &shape, revision);
        let level = flaw.as_ref().map_or(Level::Error, |(level, _)| *level);
        judge.require_at(level, flaw.is_none(), response.blame(), || {
            format!("in {}, {}", name(response), flaw.map(|(_, text)| text).unwrap_or_default())
        });
    }
}

/// One schema of each listed tool, by its server and name. It is `None` if listings differ, since
/// a call could then mean either.
pub(super) fn listed_schemas<'a>(
    judge: &Judge<'a>,
    member: &str,
) -> BTreeMap<(usize, Option<&'a str>), Option<&'a Value>> {
    let mut schemas = BTreeMap::new();
    for (_, listing) in completed(judge).filter(|(request, _)| request.is("tools/list")) {
        for tool in listing.json["result"]["tools"].as_array().into_iter().flatten() {
            let key = (listing.sender().index(), tool["name"].as_str());
            let schema = schemas.entry(key).or_insert(Some(&tool[member]));
            *schema = schema.filter(|first| **first == tool[member] && first.is_object());
        }
    }
    schemas
}

fn output_schema(judge: &mut Judge<'_>) {
    let schemas = listed_schemas(judge, "outputSchema");
    let mut validators = BTreeMap::new();
    for (call, response) in completed(judge).filter(|(request, _)| request.is("tools/call")) {
        let (tool, result) = (&call.params()["name"], &response.json["result"]);
        let key = (response.sender().index(), tool.as_str());
        let Some(Some(schema)) = schemas.get(&key).filter(|_| result["isError"] != true) else {
            continue;
        };
        // In JSON Schema a format only annotates, unless a validator is told otherwise.
        let compile = || jsonschema::options().should_validate_formats(false).build(schema);
        let validator = validators.entry(key).or_insert_with(compile);
        let (level, flaw) = match (result.get("structuredContent"), validator) {
            (None, _) => (Level::Error, Some("has no structuredContent".to_owned())),
            (Some(_), Err(error)) => (Level::Warning, Some(format!("cannot be judged: {error}"))),
            (Some(content), Ok(validator)) => {
                let misfit = validator.validate(content).err().map(|error| {
                    format!("does not fit at structuredContent{}: {error}", error.instance_path())
                });
                (Level::Error, misfit)
            }
        };
        judge.require_at(level, flaw.is_none(), response.blame(), || {
            let flaw = flaw.unwrap_or_default();
            format!("{} has an outputSchema, and its result {}", quote(tool), shorten(&flaw, 300))
        });
    }
}

/// The pages of lists, each with its request.
fn pages<'a>(
    judge: &Judge<'a>,
) -> impl Iterator<Item = (&'a SeenMessage, &'a SeenMessage)> + use<'a> {
    completed(judge).filter(|(request, _)| request.method().is_some_and(|it| it.ends_with("/list")))
}

fn pages_end(judge: &mut Judge<'_>) {
    // For each list and cursor, the cursor that its page named next.
    let mut successors = BTreeMap::new();
    let mut seen = BTreeSet::new();
    for (request, page) in pages(judge) {
        let (list, result) = ((page.session, page.method()), &page.json["result"]);
        let (cursor, next) = (request.params()["cursor"].as_str(), result["nextCursor"].as_str());
        successors.insert((list, cursor), next);
        // A server that keeps a position of its own may give the same cursor for different pages.
        let is_repeat = next.is_some() && !seen.insert((list, fingerprint(result)));
        let onward = std::iter::successors(next, |next| *successors.get(&(list, Some(*next)))?);
        let is_circle = is_repeat && onward.take(LOOK_BACK).any(|later| Some(later) == cursor);
        judge.require(!is_circle, page.blame(), || {
            let (method, cursor) = (page.method().unwrap_or_default(), quote(cursor));
            format!("the pages of {method} never end: the cursor {cursor} leads back to itself")
        });
    }
}

fn pages_share_scope(judge: &mut Judge<'_>) {
    // For each list and cursor, the scope of the page that named it.
    let mut scopes = BTreeMap::new();
    for (request, page) in pages(judge) {
        let (list, result) = ((page.session, page.method()), &page.json["result"]);
        let scope = &result["cacheScope"];
        let cursor = request.params()["cursor"].as_str();
        if let Some(&earlier) = cursor.and_then(|cursor| scopes.get(&(list, cursor))) {
            judge.require(earlier == scope, page.blame(), || {
                let (scope, earlier) = (quote(scope), quote(earlier));
                format!("{} has the cacheScope {scope} after a page with {earlier}", name(page))
            });
        }
        scopes.extend(result["nextCursor"].as_str().map(|next| ((list, next), scope)));
    }
}
