//! Flags, variables, output and exit statuses.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use crate::support::{FAILING, Folder, PASSING, Ran, errors};

/// The race's server, with a GET that wins: only the warning `get-stream-unrelated` is left.
fn warning() -> Folder {
    Folder::with(FAILING.replace("when.http = 'GET'", "when.method = 'tools/call'"))
}

#[test]
fn json_has_the_promised_fields() {
    let summary = Folder::with(FAILING).run("--json").exits(1).json();
    assert_eq!([&summary["format"], &summary["seeds"], &summary["failed"]], [1, 1, 1]);
    let finding = errors(&summary)[0];
    let texts = ["rule", "party", "seed"].map(|field| &finding[field]);
    assert_eq!(texts, ["call-completes", "server", "0"]);
    assert!(finding["replay"].as_str().unwrap().ends_with("sim-mcp run s.toml"));
}

#[test]
fn a_flag_wins_over_its_variable_and_that_over_the_file() {
    let folder = Folder::with(PASSING);
    let seeds = |flags: &str| {
        let mut command = folder.command(&format!("run s.toml --json {flags}"));
        Ran::of(command.env("SIM_SEEDS", "3")).json()["seeds"].clone()
    };
    assert_eq!([folder.json("")["seeds"].clone(), seeds(""), seeds("--seeds 5..9")], [2, 3, 4]);
    folder.run("--time 1ms").exits(0).complains("exploring from seed");
    folder.run("--seed 0 --protocol 2024-11-05").exits(0).prints("GET /sse");
}

#[test]
fn bad_flags_are_named() {
    let folder = Folder::with(PASSING);
    for (flags, complaint) in [
        ("--seeds many", "--seeds many: expected a count"),
        ("--shard 2/2", "shards count from 0"),
        ("--seed 1 --seeds 2", "cannot be used with"),
        ("--protocol 2025", "2025-11-25"),
        ("--allow call-complete", "did you mean `call-completes`?"),
        ("--deny no-crsh", "did you mean `no-crash`?"),
        ("--allow deadlock", "neither allowed nor denied"),
        ("--expect nondeterminism", "cannot be expected"),
        ("--expect :server", "RULE[:PARTY[:METHOD]]"),
        ("--replay-only", "needs --regressions"),
        ("--replay-only --regressions none", "no case is saved"),
    ] {
        assert_eq!(folder.run(flags).exits(2).complains(complaint).stdout, "");
    }
    folder.sim("run absent.toml").exits(2).complains("absent.toml: No such file");
}

#[test]
fn rules_are_allowed_and_denied() {
    let folder = warning();
    folder.run("--deny outside-host").exits(0).prints("WARNING   get-stream-unrelated");
    folder.run("--deny get-stream-unrelated").exits(1);
    folder.run("--deny warnings").exits(1);
    folder.run("--deny warnings --allow get-stream-unrelated").exits(0);
}

#[test]
fn an_expectation_tolerates_one_bug_while_it_lasts() {
    let failing = Folder::with(FAILING);
    failing.run("--expect call-completes:server:tools/call").exits(0).prints("EXPECTED");
    failing.run("--expect call-completes:client").exits(1);
    Folder::with(PASSING).run("--expect call-completes").exits(1).prints("did not show");
}

#[test]
fn cases_are_saved_only_on_request_and_replayed() {
    let folder = Folder::with(FAILING);
    folder.run("").exits(1);
    folder.run("--regressions off").exits(1);
    assert_eq!(std::fs::read_dir(folder.path("")).unwrap().count(), 1);
    folder.run("--regressions .").exits(1).prints("s.cases.toml");
    let replayed = folder.run("--regressions . --replay-only --json").exits(1).json();
    assert_eq!([&replayed["seeds"], &replayed["replayed"]], [0, 1]);
    folder.write("s.toml", FAILING.replace("server-wide", "call-stream"));
    folder.run("--regressions . --replay-only").exits(0);
    folder.write("s.cases.toml", "format = 1\n");
    folder.run("--regressions . --replay-only").exits(2).complains("no case is saved");
    folder.write("s.cases.toml", "format = 1\n<<<<<<<\n");
    folder.run("--regressions .").exits(2).complains("s.cases.toml:2: damaged");
}

#[test]
fn reports_are_written() {
    let folder = Folder::with(FAILING);
    folder.run("--report new/r.html --junit r.xml --trace r.jsonl").exits(1);
    assert!(folder.read("new/r.html").contains("call-completes"));
    assert!(folder.read("r.xml").contains("<failure"));
    let trace = folder.read("r.jsonl");
    let events: Vec<Value> = trace.lines().map(|it| serde_json::from_str(it).unwrap()).collect();
    assert_eq!(events[0]["seed"], "0");
    assert!(events.iter().any(|event| event["label"] == "initialize"));
}

#[test]
fn an_unwritable_report_hides_no_failure_and_is_no_success() {
    let flags = "--report s.toml/r.html --regressions s.toml/cases";
    let failed = Folder::with(FAILING).run(flags).exits(1).complains("cannot write");
    failed.prints("FAILED    call-completes").prints("unsaved");
    Folder::with(PASSING).run(flags).exits(2).complains("cannot write").prints("ok");
}

#[test]
fn a_closed_standard_output_changes_no_status() {
    let folder = Folder::with(FAILING);
    for (arguments, status) in [("run s.toml", 1), ("rules", 0), ("completions bash", 0)] {
        let (_, writer) = std::io::pipe().unwrap();
        let ran = Ran::of(folder.command(arguments).stdout(writer));
        assert_eq!(ran.exits(status).stderr, "");
    }
}

#[test]
fn colour_and_width_follow_the_environment() {
    let folder = Folder::with(FAILING);
    let text = |variables: &[(&str, &str)]| {
        let ran = Ran::of(folder.command("run s.toml").envs(variables.iter().copied()));
        assert_eq!(ran.stderr, "", "a pipe gets no progress bar");
        ran.stdout
    };
    assert!(text(&[("CLICOLOR_FORCE", "1")]).contains('\x1b'));
    assert!(!text(&[("CLICOLOR_FORCE", "1"), ("NO_COLOR", "1")]).contains('\x1b'));
    let narrow = text(&[("COLUMNS", "60")]);
    let mut lines = narrow.lines().filter(|line| !line.contains("SIM_SEED="));
    assert!(lines.all(|line| line.chars().count() <= 60 && !line.contains('\x1b')), "{narrow}");
}

/// Sends `signal` once `is_ready` has returned, and waits for the command to end.
fn interrupt(mut command: Command, signal: &str, is_ready: impl FnOnce(&mut Child)) -> Ran {
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    is_ready(&mut child);
    Ran::of(Command::new("sh").args(["-c", &format!("kill {signal} {}", child.id())])).exits(0);
    child.wait_with_output().unwrap().into()
}

#[test]
fn ctrl_c_and_sigterm_leave_a_partial_summary_that_is_no_success() {
    let folder = Folder::with(PASSING);
    for (signal, status) in [("-INT", 130), ("-TERM", 143)] {
        let command = folder.command("run s.toml --time 1h --json --junit r.xml");
        // The handler is in place once the sweep says where it starts.
        let ran = interrupt(command, signal, |child| {
            BufReader::new(child.stderr.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        });
        let summary = ran.exits(status).json();
        assert!(summary["interrupted"] == true && summary["verdict"] == "interrupted");
        assert!(folder.read("r.xml").contains(r#"errors="1""#));
    }
}

#[test]
fn an_interruption_does_not_wait_for_a_stuck_program_and_leaves_no_folder() {
    let Some(python) = sim_tests::runtime::python(sim_tests::runtime::PYTHON, &[]) else { return };
    let folder = Folder::with("");
    folder.write("stuck.py", "import os\nopen('tmp', 'w').write(os.environ['TMPDIR'])\nos.rename('tmp', 'started')\nwhile True: pass");
    let mut command = folder.command("check server --json --report r.html --");
    command.arg(python.executable()).arg("stuck.py").env("SIM_GUEST_REAL_FILES", "1");
    let ran = interrupt(command, "-TERM", |child| {
        while !folder.path("started").exists() && child.try_wait().unwrap().is_none() {
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
    });
    assert_eq!(ran.exits(143).json()["verdict"], "interrupted");
    assert!(folder.read("r.html").contains("PARTIAL"));
    assert!(!std::path::Path::new(&folder.read("started")).exists());
}

#[test]
fn no_output_overwrites_an_input() {
    let folder = Folder::with(format!("{PASSING}server.command = ['python3', 'server.py']"));
    folder.write("server.py", "kept");
    folder.write("0.json", "kept");
    std::os::unix::fs::symlink("s.toml", folder.path("link")).unwrap();
    for (arguments, complaint) in [
        ("run s.toml --report s.toml", "--report s.toml: this would overwrite the input s.toml"),
        ("run s.toml --junit link", "the input s.toml"),
        ("run s.toml --trace=new/../server.py", "the input server.py"),
        ("run s.toml --regressions . --trace s.cases.toml", "the input ./s.cases.toml"),
        ("run s.toml --report a --junit ./a", "--report writes the same file"),
        ("check server --report server.py -- python3 server.py", "the input server.py"),
        ("merge 0.json --junit 0.json", "the input 0.json"),
    ] {
        folder.sim(arguments).exits(2).complains(complaint);
    }
    assert_eq!([folder.read("server.py"), folder.read("0.json")], ["kept", "kept"]);
    Folder::with(PASSING).run("--report /dev/null --junit /dev/null").exits(0);
}

#[test]
fn shards_of_an_edited_scenario_do_not_merge() {
    let folder = Folder::with(PASSING);
    folder.write("0.json", folder.run("--shard 0/2 --json").stdout);
    folder.write("1.json", folder.run("--shard 1/2 --json").stdout);
    folder.sim("merge 0.json 1.json").exits(0);
    folder.write("s.toml", PASSING.replace("echo", "sampling"));
    folder.write("1.json", folder.run("--shard 1/2 --json").stdout);
    folder.sim("merge 0.json 1.json").exits(2).complains("their scenarios differ");
}

#[test]
fn a_saved_case_that_tests_nothing_fails_a_replay() {
    let folder = Folder::with(PASSING);
    let replay =
        || Ran::of(folder.command("run s.toml --regressions .").env("SIM_REPLAY_ONLY", "1"));
    replay().exits(2).complains("SIM_REPLAY_ONLY: no case is saved");
    let case = "[[case]]\nseed = 1\ndeparture = [{ kind = 'delay', target = 'nobody' }]";
    folder.write("s.cases.toml", format!("format = 1\n{case}"));
    replay().exits(1).prints("tested nothing");
    folder.run("--regressions .").exits(0).prints("no longer applies");
}

#[test]
#[cfg(target_os = "linux")]
fn output_that_cannot_be_written_is_an_error() {
    let full = std::fs::File::create("/dev/full").unwrap();
    let ran = Ran::of(Folder::with("").command("rules").stdout(full));
    ran.exits(2).complains("cannot write to standard output");
}

#[test]
fn text_is_as_wide_as_the_terminal() {
    let Some(python) = sim_tests::runtime::python(sim_tests::runtime::PYTHON, &[]) else { return };
    let folder = Folder::with("");
    let mut command = folder.start(python.executable());
    command.args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])", "sh", "-c"]);
    command.args([r#"stty rows 24 cols 50; "$0" rules cancel-in-flight"#, crate::support::BINARY]);
    let text = Ran::of(command.env("NO_COLOR", "1")).prints("A sender cancels").stdout;
    assert!(text.lines().all(|line| line.trim_end().len() <= 50), "{text}");
}

#[test]
fn a_terminal_gets_a_progress_bar() {
    let Some(python) = sim_tests::runtime::python(sim_tests::runtime::PYTHON, &[]) else { return };
    let folder = Folder::with(FAILING);
    let mut command = folder.start(python.executable());
    command.args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])", crate::support::BINARY]);
    let ran = Ran::of(command.args(["run", "s.toml"]).env("TERM", "xterm"));
    ran.prints("1 of 1 seeds, 1 failed").prints("\x1b[1;31mFAILED");
}

#[test]
fn every_rule_is_listed_and_explained() {
    let folder = Folder::with("");
    let list = folder.sim("rules").exits(0).stdout;
    let own = ["deadlock", "nondeterminism", "outside-host", "outside-program"];
    for id in sim_mcp::check::rules().map(|rule| rule.id).chain(own) {
        let rows = list.lines().filter(|line| line.split(' ').next() == Some(id));
        assert_eq!(rows.count(), 1, "{id}");
    }
    folder.sim("rules call-completes").exits(0).prints("level      error");
    folder.sim("rules get-stream-unrelated").exits(0).prints("the specification, basic/");
    folder.sim("rules outside-host").exits(0).prints("level      warning");
    let unjudged = sim_mcp::check::rules().find(|rule| rule.impossible().is_some()).unwrap();
    folder.sim(&format!("rules {}", unjudged.id)).exits(0).prints("level      unjudged");
    folder.sim("rules dedlock").exits(2).complains("did you mean `deadlock`?");
}

#[test]
fn help_has_examples_and_completions_have_the_flags() {
    let folder = Folder::with("");
    folder.sim("--help").exits(0).prints("sim-mcp demo").prints("Exit status");
    folder.sim("run --help").exits(0).prints("SIM_SEEDS").prints("Examples:");
    folder.sim("completions zsh").exits(0).prints("--replay-only");
}
