//! Which targets a check takes for one place, so that its few seeds go to those that differ.

/// A server handles these requests alike on the wire, and tools are where its own code runs.
const PLAIN_REQUESTS: [&str; 2] = ["prompts/get", "resources/read"];
/// How a [`Label`](super::label::Label) begins that names a part of a reply.
const REPLY_PARTS: [&str; 4] = ["response headers of ", "event on the ", "result of ", "error of "];

/// The place of a departure of `kind` at `target`, in a run whose client is ours.
///
/// Only our client reads the bytes that come to it. The program under test cannot tell how they
/// were split, or which part of a reply was held back. It can tell where a reply was cut.
pub(crate) fn behind_our_client(kind: &str, target: &str) -> String {
    let target =
        PLAIN_REQUESTS.iter().fold(target.to_owned(), |it, own| it.replace(own, "request"));
    let Some((link, label)) = target.split_once(": ").filter(|it| it.0.contains("-> client"))
    else {
        return target;
    };
    let topic = REPLY_PARTS.iter().find_map(|part| label.strip_prefix(part));
    match (kind, topic) {
        ("split" | "merge", _) => link.into(),
        ("delay" | "long-delay", Some(topic)) => {
            format!("{link}: reply to {}", topic.trim_end_matches(" stream"))
        }
        ("delay" | "long-delay", None) if label.starts_with("end of ") => format!("{link}: end"),
        // This cut loses nothing, so the stream is resumed with nothing to replay.
        ("reset-after" | "close-after", None) if label.starts_with("notifications/") => {
            format!("{target} was read")
        }
        _ => target,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::behind_our_client;
    use crate::wire::label::{Label, Topic};
    use crate::wire::model::Kind;

    fn places(kind: &str, link: &str, methods: &[&str]) -> usize {
        let labels = methods.iter().flat_map(|&method| {
            let topic = || Topic::Rpc(method.into());
            let result = Label::message(Kind::Response, Some(method.into()), &json!({}));
            [Label::ResponseHead(topic()), Label::Event(topic()), result, Label::StreamEnd(topic())]
        });
        let places = labels.map(|label| behind_our_client(kind, &format!("{link}: {label}")));
        places.collect::<std::collections::BTreeSet<_>>().len()
    }

    #[test]
    fn targets_are_one_place_only_if_the_program_cannot_tell_them_apart() {
        let methods = ["tools/call", "prompts/get", "resources/read"];
        assert_eq!(places("split", "server -> client-2", &methods), 1);
        assert_eq!(places("long-delay", "server -> client", &methods), 3);
        assert_eq!(places("reset-after", "server -> client", &methods), 8);
        assert_eq!(places("split", "server -> proxy", &methods), 8);
        let cut = |kind| behind_our_client(kind, "server -> client: notifications/progress");
        assert!(
            cut("reset-before") == cut("close-inside") && cut("reset-before") != cut("reset-after")
        );
    }
}
