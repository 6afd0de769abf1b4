//! Published servers, each against an API that is written for the test. Only `.ci/long` runs them.

use sim_tests::runtime::{self, NODE, PYTHON, Runtime};

use super::{CHECK, Project, statuses};
use crate::support::{Ran, errors, size};

/// At least `tested` tools do their real work, and the errors are those of the `known` rules.
fn assert_tested(
    install: impl FnOnce() -> Option<Runtime>,
    file: &str,
    arguments: &str,
    tested: usize,
    known: &[&str],
) {
    let Some(runtime) = size(false, true).then(install).flatten() else { return };
    let project = Project::new(runtime, &[&format!("api/{file}")]);
    let summary =
        Ran::of(project.shell(&format!("{CHECK} --json {arguments}")).env("SIM_SEEDS", "10"))
            .json();
    assert!(
        statuses(&summary).iter().filter(|it| **it == "tested").count() >= tested,
        "{summary:#}"
    );
    assert_eq!(Vec::from_iter(errors(&summary).iter().map(|it| &it["rule"])), known);
}

#[test]
fn fetch() {
    let install = || runtime::python(PYTHON, &["mcp-server-fetch==2026.10.24"]);
    let arguments = r#"--api https://example.com=pages.har \
        --tool 'fetch={"url":"https://example.com/notes.txt"}' -- mcp-server-fetch"#;
    assert_tested(install, "pages.har", arguments, 1, &[]);
}

#[test]
fn aws_documentation() {
    let install = || runtime::python(PYTHON, &["awslabs.aws-documentation-mcp-server==1.2.3"]);
    let arguments = r#"--api https://docs.aws.amazon.com=aws-docs.yaml \
        --api https://proxy.search.docs.aws.com=aws-docs.yaml \
        --api https://api.contentrecs.docs.aws.com=aws-docs.yaml --tool search_documentation \
        --tool 'recommend={"url":"https://docs.aws.amazon.com/guide/page.html"}' \
        --tool 'read_documentation={"url":"https://docs.aws.amazon.com/guide/page.html"}' \
        -- awslabs.aws-documentation-mcp-server"#;
    assert_tested(install, "aws-docs.yaml", arguments, 3, &[]);
}

#[test]
fn context7() {
    let install = || runtime::node(NODE, &["@upstash/context7-mcp@4.7.1"]);
    let arguments = "--api https://context7.com=context7.yaml -- context7-mcp";
    assert_tested(install, "context7.yaml", arguments, 2, &["rejects-per-table"]);
}

#[test]
fn notion() {
    let install = || runtime::node(NODE, &["@notionhq/notion-mcp-server@2.5.2"]);
    let arguments =
        "--api https://api.notion.com=notion.yaml --env NOTION_TOKEN=ntn_test -- notion-mcp-server";
    assert_tested(install, "notion.yaml", arguments, 4, &["api-timeout"]);
}

#[test]
fn wikipedia() {
    let install = || runtime::python(PYTHON, &["wikipedia-mcp==2.0.1"]);
    let arguments = "--api 'https://en.wikipedia.org=python wikipedia.py {port}' -- wikipedia-mcp";
    assert_tested(install, "wikipedia.py", arguments, 20, &[]);
}

#[test]
fn atlassian() {
    let install = || runtime::python(PYTHON, &["mcp-atlassian==0.23.1"]);
    let arguments = "--api https://jira.example.com=jira.yaml --env JIRA_URL=https://jira.example.com \
                     --env JIRA_PERSONAL_TOKEN=test-token --seeds 3 -- mcp-atlassian";
    assert_tested(install, "jira.yaml", arguments, 3, &[]);
}
