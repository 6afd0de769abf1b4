//! Process ids, groups and signals, as a guest asks for them.

use sim_net::process::{Running, Signal};

use crate::protocol::{Reply, signal_name};

/// Tells the parent and the group of the process `pid`, after moving it to `group` if one is given.
pub(super) fn describe(pid: u32, group: Option<u32>) -> Reply {
    let Some(process) = Running::find(pid) else { return Reply::Error("ESRCH") };
    if let Some(group) = group {
        process.set_group(group);
    }
    Reply::Process { parent: process.parent_id(), group: process.group() }
}

/// Signals every target of `kill` except the caller, and replies whether the caller is a target
/// too.
pub(super) fn kill(pid: i64, signal: Option<&str>) -> Result<Reply, String> {
    let (caller, id) = (Running::current(), u32::try_from(pid.unsigned_abs()).unwrap_or(u32::MAX));
    let mut targets = match pid {
        1.. => Vec::from_iter(Running::find(id)),
        0 => Running::in_group(caller.group()),
        -1 => return Err("it signals every process; signal one process or one group".into()),
        _ => Running::in_group(id),
    };
    if targets.is_empty() {
        return Ok(Reply::Error("ESRCH"));
    }
    let includes_caller = targets.extract_if(.., |target| target.id() == caller.id()).count() > 0;
    let Some(name) = signal else { return Ok(Reply::Caller(false)) };
    for target in targets {
        if !target.signal(simulated(name)?) {
            return Err(format!(
                "it sends {name} to the test that started it; signal only programs of the run"
            ));
        }
    }
    Ok(Reply::Caller(includes_caller))
}

fn simulated(name: &str) -> Result<Signal, String> {
    let all = [Signal::Hangup, Signal::Interrupt, Signal::Kill, Signal::Terminate];
    all.into_iter().find(|signal| signal_name(signal.number()) == name).ok_or_else(|| {
        format!("it sends {name} to another process; use SIGHUP, SIGINT, SIGKILL or SIGTERM")
    })
}
