//! Scenario files that are wrong, or saved in unusual ways.

use crate::support::{FAILING, Folder};

/// Each is what follows `format = 1`, with `#!` on the line to blame, and part of the message.
const MISTAKES: &[(&str, &str)] = &[
    ("[server\t#!", "unclosed table"),
    ("seeds = 1\nseeds = 2 #!", "duplicate key"),
    ("\n[sever] #!", "did you mean `server`?"),
    ("[proxy] #!", "[[proxy]]"),
    ("[[server]] #!", "expected one table"),
    ("seeds = 0 #!", "a number above 0"),
    ("seeds\u{a0}= 1 #!", "U+00A0"),
    ("protocol = 2025-11-25 #!", "put it in quotes"),
    ("protocol = '2025-11-26' #!", "2025-11-25"),
    ("expect = 'no-crash' #!", "expected a list"),
    ("expect = [\n'no-crash',\n'call-complete', #!\n]", "did you mean `call-completes`?"),
    ("[server]\nno_stream = 'drop' #!", "did you mean `no-stream`?"),
    ("[server]\ncomand = ['x'] #!", "did you mean `command`?"),
    ("[server]\nrouting = 'serverwide' #!", "did you mean `server-wide`?"),
    ("[server]\nreplicas = 2 #!", "behind a built-in [[proxy]]"),
    ("[client]\ntimeout = 60 #!", "a duration in quotes"),
    ("[client]\ntimeout = 'soon' #!", "soon"),
    ("[client]\ntimeout = '99 years' #!", "the limit is a year"),
    ("[[proxy]]\n[[proxy]]\nstandby = -1 #!", "-1"),
    ("[[proxy]]\nstandby = 1 #!\n[server]\nstdio = true", "both of its sides speak HTTP"),
    ("[server]\ncommand = [] #!", "the command is empty"),
    ("[server]\nlive = true\ncommand = [] #!", "the command is empty"),
    ("[server]\ncommand = ['./absent'] #!", "command not found"),
    ("[server]\nlive = true\ncommand = ['absent'] #!", "command not found"),
    ("[server]\ncommand = ['cat']\nrouting = 'drop' #!", "unknown key `routing`"),
    ("[server]\ncommand = ['cat']\nurl = 'localhost:80' #!", "expected a URL"),
    ("[server]\nlive = true\ncommand = ['cat'] #!\nurl = 'http://server/'", "localhost"),
    ("[server]\nlive = true\ncommand = ['cat'] #!", "say what to call"),
    ("[server]\nlive = true\ncommand = ['cat', '{url}'] #!", "no next node"),
    ("[client]\ncommand = ['cat']\nreplicas = 2 #!", "means nothing for this node"),
    ("[client]\nlive = true\ncommand = ['cat'] #!", "cannot reach the next node"),
    ("[client]\nlive = true\ncommand = ['cat', '{server}'] #!", "use {url}"),
    ("server.stdio = true\n[client]\nlive = true\ncommand = ['cat', '{url}'] #!", "use {server}"),
    ("client = { live = true, command = ['cat', '{url}'] }\n[workload] #!", "its own calls"),
    ("[workload]\nsteps = [] #!", "no steps"),
    ("[workload]\nkinds = ['ecko'] #!", "did you mean `echo`?"),
    ("[workload]\nkinds = ['example'] #!", "no [[example]]"),
    ("[workload]\nsteps = [\n{ client = 1 }, #!\n]", "missing key `do`"),
    ("[workload]\nsteps = [\n{ do = 'echo' },\n{ do = 'echo', client = 0 }, #!\n]", "1 to 255"),
    ("[workload]\nsteps = [{ do.upload = 100_000_000 }] #!", "64 MiB"),
    ("workload.kinds = ['echo']\n[[example]] #!\ntool = 'echo'", "never calls the examples"),
    ("[faults]\nseeded = ['rest'] #!", "did you mean `reset`?"),
    ("[faults]\nseeded = [1] #!", "the name of a fault"),
    ("[[api]] #!\norigin = 'https://a.example'\nfile = 'a'\ncommand = ['a']", "not both"),
    ("[[api]] #!\norigin = 'https://a.example'\nfolder = 'a'", "for an API with a `command`"),
    ("[faults]\nseeded = ['partition'] #!", "script of a [[link]]"),
    ("[[link]]\nbetween = ['client'] #!", "between two nodes"),
    ("[[link]]\nbetween = ['client', 'sever'] #!", "did you mean `server`?"),
    ("[[proxy]]\n[[link]]\nbetween = ['client', 'server'] #!", "never talk"),
    ("server.stdio = true\n[[link]]\nbetween = ['client', 'server'] #!", "has no links"),
    ("[[fault]]\naction = 'withhold'\nwhen.to = 'proxy' #!", "unknown node `proxy`"),
    ("[[fault]]\nwhen = {}\naction = { crash.node = 'servr' } #!", "did you mean `server`?"),
];

#[test]
fn a_mistake_is_named_with_its_line() {
    let misses = MISTAKES.iter().filter_map(|(text, complaint)| {
        let line = 2 + text.lines().position(|line| line.ends_with("#!")).unwrap();
        let ran = Folder::with(format!("format = 1\n{text}\n")).run("--seeds 1");
        let is_placed = ran.stderr.starts_with(&format!("error: s.toml:{line}: "));
        let is_right = ran.status == Some(2) && is_placed && ran.stderr.contains(complaint);
        (!is_right).then(|| format!("{text:?} wants {line}: {complaint}, and got {}", ran.stderr))
    });
    assert_eq!(misses.collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn a_file_that_is_no_scenario_is_refused() {
    let utf16 = "\u{feff}format = 1".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let deep = format!("format = 1\nseeds = {}", "[".repeat(100_000));
    for (bytes, complaint) in [
        (Vec::new(), "s.toml:1: a scenario starts with the line `format = 1`"),
        (b"\nformat = 2\nlater = true".into(), "s.toml:2: format 2 is unknown"),
        (b"format = 1\n# caf\xe9".into(), "s.toml:2: this line is not UTF-8"),
        (utf16, "UTF-16"),
        (vec![b'#'; 2 << 20], "limit of 1 MiB"),
        (deep.into(), "s.toml:2: "),
        (format!("format = 1\n{}", "[[proxy]]\n".repeat(17)).into(), "16 proxies at most"),
    ] {
        Folder::with(bytes).run("").exits(2).complains(complaint);
    }
}

#[test]
fn a_message_stays_short_and_steers_no_terminal() {
    let ran = Folder::with(format!("format = 1\n\"\\u001b[2J{}\" = 1", "x".repeat(9000))).run("");
    assert!(ran.stderr.len() < 1000 && ran.stderr.contains(r"\u{1b}[2J"), "{}", ran.stderr);
}

#[test]
fn the_way_a_file_was_saved_changes_no_run() {
    let digest = |text: &str| Folder::with(text).json("")["digest"].clone();
    let windows = format!("\u{feff}{}", FAILING.replace('\n', "\r\n"));
    let spellings = ["1000ms", "1 second", "1.0s"].map(|time| FAILING.replace("1s", time));
    let plain = digest(FAILING);
    assert!(spellings.iter().chain([&windows]).all(|text| digest(text) == plain));
    assert_ne!(digest(&FAILING.replace("1s", "2s")), plain);
}

#[test]
fn a_binary_that_is_no_guest_points_to_live() {
    let folder = Folder::with("format = 1\n[server]\ncommand = ['cat']\nhost = 'shim'");
    folder.run("").exits(3).complains("s.toml:3: ").complains("add `live = true`");
}
