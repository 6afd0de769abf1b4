use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use super::*;

fn check<S: Strategy>(strategy: S, test: impl Fn(S::Value)) {
    let config = Config { failure_persistence: None, ..Config::default() };
    let mut runner =
        TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let outcome = runner.run(&strategy, |value| {
        test(value);
        Ok(())
    });
    outcome.unwrap();
}

/// The frames of `bytes`, written in parts of the given sizes and then closed.
fn frames(mut framer: Framer, mut bytes: &[u8], sizes: &[usize]) -> Vec<Frame> {
    let mut frames = Vec::new();
    for &size in sizes.iter().cycle() {
        let Some(mut part) =
            bytes.split_off(..size.min(bytes.len())).filter(|part| !part.is_empty())
        else {
            break;
        };
        frames.extend(std::iter::from_fn(|| framer.next(&mut part)));
        assert!(part.is_empty());
    }
    framer.close();
    frames.extend(std::iter::from_fn(|| framer.next(&mut &[][..])));
    frames
}

fn whole(from: Side, text: &str) -> Vec<Frame> {
    frames(Framer::http(from), text.as_bytes(), &[usize::MAX])
}

fn chunked(body: &str, size: usize) -> Vec<u8> {
    let chunk =
        |part: &[u8]| [format!("{:x};x=1\r\n", part.len()).as_bytes(), part, b"\r\n"].concat();
    body.as_bytes().chunks(size).flat_map(chunk).chain(*b"0\r\ntrailer: 1\r\n\r\n").collect()
}

#[test]
fn any_chunking_gives_the_same_messages() {
    let response = (vec("[a-zé{}]{1,20}", 1..4), 0..3usize, 1..9usize);
    check((vec(response, 1..4), vec(1..40usize, 1..6)), |(responses, sizes)| {
        let (mut bytes, mut expected) = (Vec::new(), Vec::new());
        for (texts, shape, size) in responses {
            let body = texts.concat();
            let events: String =
                texts.iter().map(|text| format!(": hi\r\ndata: {text}\r\n\r\n")).collect();
            let (header, content) = match shape {
                0 => (format!("Content-Length: {}", body.len()), body.clone().into_bytes()),
                1 => ("Transfer-Encoding: Chunked".into(), chunked(&body, size)),
                _ => (
                    "transfer-encoding: chunked\r\ncontent-type: text/event-stream".into(),
                    chunked(&events, size),
                ),
            };
            bytes.extend(
                format!("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\n{header}\r\n\r\n")
                    .bytes()
                    .chain(content),
            );
            expected.extend(if shape == 2 { texts } else { vec![body] });
        }
        let parted = frames(Framer::http(Side::Server), &bytes, &sizes);
        assert_eq!(parted, frames(Framer::http(Side::Server), &bytes, &[usize::MAX]));
        let payloads = parted.into_iter().filter_map(|frame| match frame {
            Frame::Payload(bytes) => Some(bytes),
            Frame::Event(event) => event.data,
            _ => None,
        });
        assert_eq!(
            payloads.map(|bytes| String::from_utf8(bytes).unwrap()).collect::<Vec<_>>(),
            expected
        );
    });
}

#[test]
fn arbitrary_bytes_never_panic_and_frame_alike_in_any_chunking() {
    const WORDS: &[&str] = &[
        "POST /mcp HTTP/1.1\r\n",
        "HTTP/1.1 200 OK\r\n",
        "HTTP/1.1 101 Up\r\n",
        "\r\n",
        "\n",
        "\r",
        "0",
        "5",
        "ffffffffffffffffff",
        "content-length: ",
        "transfer-encoding: chunked\r\n",
        "content-type: text/event-stream\r\n",
        "data: ",
        "empty:\r\n",
    ];
    let word = prop_oneof![9 => prop::sample::select(WORDS).prop_map(|word| word.as_bytes().to_vec()), 1 => vec(any::<u8>(), 0..8)];
    check((vec(word, 0..30), vec(1..20usize, 1..6)), |(words, sizes)| {
        let bytes = words.concat();
        for framer in [|| Framer::http(Side::Client), || Framer::http(Side::Server), Framer::lines]
        {
            assert_eq!(frames(framer(), &bytes, &sizes), frames(framer(), &bytes, &[usize::MAX]));
        }
    });
}

#[test]
fn some_responses_have_no_body_whatever_their_headers_say() {
    let mut framer = Framer::http(Side::Server);
    framer.expect(&Method::HEAD);
    let text = b"HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\nHTTP/1.1 204 None\r\n\r\n";
    assert!(matches!(
        frames(framer, text, &[7])[..],
        [_, Frame::End(0), Frame::Response { status: 204, .. }, Frame::End(0)]
    ));
}

#[test]
fn broken_framing_is_named_once() {
    let chunks = "POST / HTTP/1.1\r\ntransfer-encoding: chunked\r\n\r\n";
    let cases = [
        (format!("GET / HTTP/1.1\r\nx: {}", "y".repeat(HEAD_LIMIT)), "limit"),
        ("GET / HTTP/1.1\r\nbad header\r\n\r\n".into(), "malformed"),
        ("POST / HTTP/1.1\r\ncontent-length: many\r\n\r\n".into(), "not a number"),
        (format!("{chunks}z\r\nmore"), "no valid size"),
        (format!("{chunks}1\r\nab\r\nmore"), "longer than its size"),
    ];
    for (text, cause) in cases {
        let found = whole(Side::Client, &text);
        assert!(
            matches!(found.last(), Some(Frame::Broken(reason)) if reason.contains(cause)),
            "{found:?}"
        );
    }
}

#[test]
fn a_body_over_the_limit_is_dropped_and_the_next_request_is_read() {
    let length = MESSAGE_LIMIT + 1;
    let text = format!(
        "POST / HTTP/1.1\r\ncontent-length: {length}\r\n\r\n{}GET / HTTP/1.1\r\n\r\n",
        "x".repeat(length)
    );
    let found = whole(Side::Client, &text);
    assert!(matches!(
        found[..],
        [_, Frame::TooLong, Frame::End(_), Frame::Request { .. }, Frame::End(0)]
    ));
}

#[test]
fn a_gzip_stream_gives_the_events_that_its_compressor_has_flushed() {
    use std::io::Write;
    let head =
        "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-encoding: gzip\r\n\r\n";
    let mut encoder = flate2::write::GzEncoder::new(Vec::from(head), Default::default());
    encoder.write_all(b"data: 1\n\ndata: 2\n\n").unwrap();
    encoder.flush().unwrap();
    encoder.write_all(b"data: held back\n\n").unwrap();
    for size in [1, 7, usize::MAX] {
        let frames = frames(Framer::http(Side::Server), encoder.get_ref(), &[size]);
        let data = frames.into_iter().filter_map(|frame| match frame {
            Frame::Event(event) => event.data,
            _ => None,
        });
        assert_eq!(data.collect::<Vec<_>>(), [b"1", b"2"]);
    }
    let corrupt = whole(Side::Server, &format!("{head}this is not compressed"));
    assert!(matches!(&corrupt[1], Frame::Broken(reason) if reason.contains("not gzip")));
}
