//! The scenario behind `sim-mcp check`.

use sim_net::Fault;

use super::{Calls, Component, Program, Scenario, ServerOptions};
use crate::harness::Role;
use crate::server::Replies;
use crate::survey::Tools;

impl Scenario {
    /// Examines one program, with our own parts around it and its calls found by a survey.
    ///
    /// ```
    /// use sim_mcp::harness::Role;
    /// use sim_mcp::scenario::{Program, Scenario};
    /// use sim_mcp::survey::Tools;
    ///
    /// let program = Program::new(["python", "server.py"]);
    /// let scenario = Scenario::check(Role::Server, program, Tools::read_only());
    /// ```
    pub fn check(role: Role, program: Program, tools: Tools) -> Scenario {
        let server = ServerOptions {
            stdio: program.mentions(Program::SERVER),
            replies: Some(Replies::Varied),
            any_tool: role == Role::Client,
            conformance_fixtures: role == Role::Client,
            ..ServerOptions::default()
        };
        let mut scenario = Scenario {
            server: Component::Ours(server),
            calls: Calls::Surveyed(tools),
            // Our client notices a stream that ends without a response, but common clients hang.
            deny: vec!["proxy-fails-pending".into()],
            ..Scenario::default()
        };
        // A seed is expensive, so faults that tell little of a program in this role are left out.
        let left_out = &mut scenario.faults.without;
        left_out.extend([Fault::SlowDns, Fault::SlowConnection, Fault::Outage, Fault::Stall]);
        match role {
            Role::Server | Role::Sidecar(_) | Role::Mock(_) => {
                left_out.extend([Fault::Crash, Fault::Kill, Fault::SlowStart]);
                scenario.server = Component::Program(program);
            }
            Role::Proxy(_) => scenario.proxies.push(Component::Program(program)),
            Role::Client => scenario.client = Component::Program(program),
        }
        scenario
    }
}
