//! `--record`: the one time that we reach outside the simulation.

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures_rustls::rustls::crypto::ring;
use sim_core::report::printable;
use sim_mcp::api::{ApiReply, ApiRequest, Document};
use sim_mcp::scenario::{ApiAnswers, Recording};
use sim_mcp::survey::ToolStatus;
use ureq::tls::{RootCerts, TlsConfig};

use super::role::RoleCheck;
use super::tools;
use crate::error::Error;
use crate::program::Hosts;
use crate::replay::quote;
use crate::terminal;

const TIMEOUT: Duration = Duration::from_secs(60);
const LARGEST_BODY: u64 = 16 << 20;

type Exchange = (String, ApiRequest, ApiReply);

pub(super) fn run(check: &RoleCheck<'_>, path: &Path) -> Result<ExitCode, Error> {
    let refuse = |problem: &str| Error::input(problem).at(format!("--record {}", path.display()));
    let real = check.scenario.apis.iter().filter(|it| matches!(it.answers, ApiAnswers::Nothing));
    let origins = Vec::from_iter(real.map(|api| api.origin.as_str()));
    if origins.is_empty() {
        return Err(refuse("name an origin to record, as in --api https://api.example.com"));
    }
    let is_har = path.extension().is_some_and(|it| it == "har");
    if !is_har || (path.metadata().is_ok_and(|it| it.len() > 0) && Document::load(path).is_err()) {
        return Err(refuse("expected a new file or an earlier recording, whose name ends in .har"));
    }
    let folder = path.parent().filter(|it| *it != Path::new("")).unwrap_or(Path::new("."));
    if !folder.is_dir() {
        return Err(refuse("its folder does not exist"));
    }
    let named = printable(&origins.join(" and ")).to_string();
    let warning = format!("sim: recording: each allowed tool now sends REAL requests to {named}");
    writeln!(std::io::stderr(), "{warning}").map_err(Error::input)?;

    let recording = record(check)?;
    let is_called = |tool: &sim_mcp::survey::ToolReport| tool.status != ToolStatus::Skipped;
    if !recording.tools.iter().any(is_called) {
        return Err(Error::input(tools::nothing_to_call(&recording.tools)));
    }
    let problems = recording.tools.iter().filter(|it| it.reason.is_some()).map(ToString::to_string);
    let problems = recording.gaps.iter().cloned().chain(problems);
    let problems: String = problems.map(|it| format!("\nnote: {}", printable(&it))).collect();
    if recording.requests == 0 {
        return Err(refuse(&format!("no request got a reply, so nothing was saved{problems}")));
    }
    std::fs::write(path, &recording.har).map_err(|error| refuse(&error.to_string()))?;
    let flags =
        origins.iter().map(|it| format!(" --api {}", quote(format!("{it}={}", path.display()))));
    terminal::print(&format!(
        "recorded {}, without credentials or cookies; read the file before you share it\
         {problems}\nto test against it, use{}\n",
        if recording.requests == 1 {
            "1 request".into()
        } else {
            format!("{} requests", recording.requests)
        },
        String::from_iter(flags),
    ))?;
    Ok(ExitCode::SUCCESS)
}

fn record(check: &RoleCheck<'_>) -> Result<Recording, Error> {
    // The run starts again if its program must move to another host. No request is then sent twice.
    let sent = Arc::<Mutex<Vec<Exchange>>>::default();
    let recorded = Hosts::new(&check.scenario, "no recording is possible").attempt(|hosts| {
        let (sent, agent) = (sent.clone(), agent());
        let earlier = Mutex::new(sent.lock().unwrap_or_else(PoisonError::into_inner).clone());
        let send = move |origin: &str, request: &ApiRequest| {
            let mut earlier = earlier.lock().unwrap_or_else(PoisonError::into_inner);
            let is_same = |(to, it, _): &Exchange| {
                (&**to, &it.method, &it.target) == (origin, &request.method, &request.target)
            };
            if let Some(index) = earlier.iter().position(is_same) {
                return Ok(earlier.remove(index).2);
            }
            let reply = fetch(&agent, origin, request).map_err(|error| error.to_string())?;
            let exchange = (origin.to_owned(), request.clone(), reply.clone());
            sent.lock().unwrap_or_else(PoisonError::into_inner).push(exchange);
            Ok(reply)
        };
        check.scenario.record(hosts, Arc::new(send))
    });
    recorded.map_err(|error| check.explain(error))
}

/// It follows no redirect, which could lead to an origin that was not named.
fn agent() -> ureq::Agent {
    #[allow(deprecated)]
    let provider = Arc::new(ring::default_provider());
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
    let config = ureq::Agent::config_builder()
        .tls_config(tls.unversioned_rustls_crypto_provider(provider).build())
        .max_redirects(0)
        .http_status_as_error(false)
        .timeout_global(Some(TIMEOUT));
    config.build().into()
}

fn fetch(agent: &ureq::Agent, origin: &str, request: &ApiRequest) -> Result<ApiReply, ureq::Error> {
    let mut sent = http::Request::builder()
        .method(&*request.method)
        .uri(format!("{origin}{}", request.target));
    // The agent asks for the one encoding that it decodes.
    for (name, value) in request.headers.iter().filter(|(name, _)| name != "accept-encoding") {
        sent = sent.header(name, value);
    }
    let mut response = match &*request.method {
        "GET" | "HEAD" | "DELETE" | "OPTIONS" if request.body.is_empty() => {
            agent.run(sent.body(())?)?
        }
        _ => agent.run(sent.body(&request.body[..])?)?,
    };
    let body = response.body_mut().with_config().limit(LARGEST_BODY).read_to_vec()?;
    let headers = response.headers().iter().filter(|(name, _)| *name != "content-encoding");
    Ok(headers.fold(ApiReply::new(response.status().as_u16(), body), |reply, (name, value)| {
        reply.with_header(name.as_str(), String::from_utf8_lossy(value.as_bytes()))
    }))
}
