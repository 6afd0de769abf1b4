//! The `secrets` key: the environment variables that a scenario file may refer to as `{env:NAME}`.

use sim_mcp::scenario::{ApiAnswers, Component, Program, Scenario};

/// Replaces `{env:NAME}` for each variable in `names`. The error is the name of one that is not
/// set.
pub(super) fn fill_in(scenario: &mut Scenario, names: &[String]) -> Result<(), String> {
    for name in names {
        let value = std::env::var(name).ok().filter(|it| !it.is_empty()).ok_or(name)?;
        let reference = format!("{{env:{name}}}");
        texts(scenario).into_iter().for_each(|text| *text = text.replace(&reference, &value));
        scenario.secrets.push(value);
    }
    Ok(())
}

fn texts(scenario: &mut Scenario) -> Vec<&mut String> {
    fn program<Options>(component: &mut Component<Options>) -> Option<&mut Program> {
        match component {
            Component::Program(program) => Some(program),
            _ => None,
        }
    }
    let (mut texts, mut programs) = (Vec::new(), Vec::from_iter(&mut scenario.sidecars));
    match &mut scenario.client {
        Component::Ours(client) => texts.extend(client.headers.values_mut()),
        other => programs.extend(program(other)),
    }
    for proxy in &mut scenario.proxies {
        match proxy {
            Component::Ours(proxy) => texts.extend(proxy.headers.values_mut()),
            other => programs.extend(program(other)),
        }
    }
    programs.extend(program(&mut scenario.server));
    programs.extend(scenario.apis.iter_mut().filter_map(|api| match &mut api.answers {
        ApiAnswers::Mock(program) => Some(program),
        _ => None,
    }));
    for program in programs {
        texts.extend(program.command.iter_mut().chain(program.env.values_mut()));
        texts.extend(&mut program.url);
    }
    texts
}
