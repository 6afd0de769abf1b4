//! Stands in for a browser, and for a user who agrees to everything.

use std::time::Duration;

use sim_core::time::sleep;
use sim_core::{Node, spawn};
use sim_net::process::{self, ExitStatus, Process};

use super::discovery::refuse;
use super::web;
use crate::client::Error;

pub(crate) const NODE: &str = "browser";
/// The commands with which programs open a URL. `BROWSER` names the first.
pub(crate) const OPENERS: [&str; 4] = ["xdg-open", "open", "sensible-browser", "x-www-browser"];
/// How long the user takes, in which a program can start to listen for the redirect.
const CONSENT: Duration = Duration::from_secs(1);
const MOST_REDIRECTS: usize = 10;

/// Puts the openers on the simulated PATH, and the browser on `host`.
pub(super) fn install(host: Node) {
    let browser = Node::new(NODE);
    sim_net::share_host(browser, host);
    sim_net::keep_calm(browser);
    let open = move |process: Process| async move {
        let Some(url) = process.args.iter().find(|word| word.starts_with("http")).cloned() else {
            return ExitStatus::Code(1);
        };
        browser.spawn(async move {
            sleep(CONSENT).await;
            // A page that does not load shows in what the program does next.
            spawn(follow(url, None)).named("tab");
        });
        ExitStatus::SUCCESS
    };
    OPENERS.iter().for_each(|name| process::install(name, open));
}

/// Follows redirects to their end, or to a URL that starts with `until`. Returns the last URL.
pub(super) async fn follow(mut url: String, until: Option<&str>) -> Result<String, Error> {
    for _ in 0..MOST_REDIRECTS {
        if until.is_some_and(|start| url.starts_with(start)) {
            return Ok(url);
        }
        let page = web::get(&url).await?;
        let location = page.headers.get("location").and_then(|value| value.to_str().ok());
        match location.and_then(|next| url::Url::parse(&url).ok()?.join(next).ok()) {
            Some(next) => url = next.into(),
            None if until.is_none() => return Ok(url),
            None => {
                return refuse(format!("the login ended at a page with status {}", page.status));
            }
        }
    }
    refuse("the login redirects without end")
}
