//! The part of a guest's output that helps to explain a failure.

/// How many of the latest lines are shown.
const SHOWN_LINES: usize = 20;
/// In a path, these mark the files of the shims.
const SHIM_PATHS: [&str; 3] = ["/_sim_guest/", "/fd/5/python/", "sim-guest:"];

/// The last lines of `output`, without colours, banners, and the frames of the shim and of Node.
pub(crate) fn of(output: &str) -> Vec<String> {
    let plain = anstream::adapter::strip_str(output).to_string();
    let mut lines = Vec::new();
    // Python quotes the source of a frame below it, indented further.
    let mut hidden_frame_indent = None;
    for line in plain.lines().map(str::trim_end) {
        let indent = line.len() - line.trim_start_matches([' ', '|']).len();
        if hidden_frame_indent.is_some_and(|frame| indent > frame) {
            continue;
        }
        let text = &line[indent..];
        let is_ours = SHIM_PATHS.iter().any(|path| text.contains(path));
        hidden_frame_indent = (is_ours && text.starts_with("File \"")).then_some(indent);
        let is_nodes = text.contains("(node:") || text.contains(" node:");
        let is_hidden_call = text.starts_with("at ") && (is_ours || is_nodes);
        if hidden_frame_indent.is_none() && !is_hidden_call && !is_decoration(text) {
            lines.push(line.to_owned());
        }
    }
    lines.split_off(lines.len().saturating_sub(SHOWN_LINES))
}

/// Whether `text` is empty, a horizontal rule, a row of a drawn box, or the version line that Node
/// prints after a crash.
fn is_decoration(text: &str) -> bool {
    let is_drawing = |letter: char| matches!(letter, '\u{2500}'..='\u{259f}');
    let is_boxed = text.starts_with(is_drawing) && text.ends_with(is_drawing);
    let is_rule = text.chars().all(|letter| is_drawing(letter) || "=-_*#~^+ ".contains(letter));
    is_boxed || is_rule || text.starts_with("Node.js v")
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_message_and_the_programs_frames_are_all_that_is_left() {
        let output = "\
\u{256d}\u{2500}\u{2500}\u{256e}
\u{2502} Server 4.0 \u{2502}
==========
Traceback (most recent call last):
  File \"/srv/a.py\", line 3, in <module>
    connect()
    ~~~~~~~^^
  File \"/proc/self/fd/5/python/_sim_guest/sockets.py\", line 9, in connect
    raise error
\x1b[31mOSError\x1b[0m: refused at node:1
    at run (/srv/a.js:1:2)
    at step (sim-guest:node/loop.cjs:1:2)
    at node:internal/timers:1:2

Node.js v22.0.0";
        let expected = [
            "Traceback (most recent call last):",
            "  File \"/srv/a.py\", line 3, in <module>",
            "    connect()",
            "OSError: refused at node:1",
            "    at run (/srv/a.js:1:2)",
        ];
        assert_eq!(super::of(output), expected);
    }
}
