use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::sse::Event;
use super::{TooLong, line, sse};

fn lines<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> Vec<Result<Vec<u8>, TooLong>> {
    let mut decoder = line::Decoder::with_limit(16);
    let mut items = Vec::new();
    for mut chunk in chunks {
        items.extend(std::iter::from_fn(|| decoder.decode(&mut chunk).transpose()));
        assert!(chunk.is_empty());
    }
    items
}

fn events<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> (Vec<Event>, Option<TooLong>) {
    let mut decoder = sse::Decoder::with_limit(96);
    let mut items = Vec::new();
    for mut chunk in chunks {
        while let Some(item) = decoder.decode(&mut chunk).transpose() {
            match item {
                Ok(event) => items.push(event),
                Err(error) => return (items, Some(error)),
            }
        }
        assert!(chunk.is_empty());
    }
    (items, None)
}

fn divide<'a>(mut bytes: &'a [u8], sizes: &[usize]) -> Vec<&'a [u8]> {
    let take = |size: &usize| bytes.split_off(..bytes.len().min(*size)).unwrap();
    let mut chunks: Vec<_> = sizes.iter().map(take).collect();
    chunks.push(bytes);
    chunks
}

/// Arbitrary bytes, rich in the tokens that mean something to the decoders.
fn stream() -> impl Strategy<Value = Vec<u8>> {
    let words = &["\n", "\n\n", "\r", "\r\n", "data", "id:", "retry:", "event: ", ":", "7", "é"];
    let token = prop_oneof![
        8 => prop::sample::select(words).prop_map(|word| word.as_bytes().to_vec()),
        1 => Just("\u{feff}".as_bytes().to_vec()),
        2 => prop::collection::vec(any::<u8>(), 0..40),
    ];
    prop::collection::vec(token, 0..60).prop_map(|tokens| tokens.concat())
}

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::with_cases(500)
    })]

    #[test]
    fn any_chunking_of_any_bytes_gives_the_same_items(
        bytes in stream(),
        sizes in prop::collection::vec(0..6_usize, 0..120),
    ) {
        prop_assert_eq!(lines(divide(&bytes, &sizes)), lines([&bytes[..]]));
        prop_assert_eq!(events(divide(&bytes, &sizes)), events([&bytes[..]]));
    }

    #[test]
    fn an_event_survives_encoding(
        name in prop::option::of("[ a-z]{0,5}"),
        data in prop::option::of("[ a:é\n]{0,6}"),
        id in prop::option::of("[ -~]{0,5}"),
        retry in prop::option::of(0..9000_u64),
    ) {
        let (data, retry) = (data.map(String::into_bytes), retry.map(Duration::from_millis));
        let event = Event { name, data, id, retry };
        prop_assert_eq!(events([&event.encode()[..]]), (vec![event], None));
    }
}

#[test]
fn a_long_line_is_one_error_and_the_next_line_is_read() {
    let long = line::encode([b'x'; 17]);
    let items = lines([&b"a\r\n\n"[..], &long, b"b\nhalf"]);
    assert_eq!(items, [Ok(b"a".into()), Ok(vec![]), Err(TooLong { limit: 16 }), Ok(b"b".into())]);
}

#[test]
fn a_long_event_is_an_error_but_many_short_ones_are_not() {
    assert_eq!(events([&b"data: 123456\n"[..]; 9]).1, Some(TooLong { limit: 96 }));
    assert_eq!(events([&b"data: 123456\n\n"[..]; 9]).1, None);
    let error = std::io::Error::from(TooLong { limit: 96 });
    assert_eq!(error.kind(), std::io::ErrorKind::InvalidData);
}

#[test]
fn decoders_stop_where_an_item_ends() {
    let (mut decoder, mut input) = (sse::Decoder::default(), &b"data:a\r\n\r\nid: 1\n"[..]);
    assert_eq!(decoder.decode(&mut input).unwrap().unwrap().payload(), Some(&b"a"[..]));
    assert_eq!((input, decoder.is_partial()), (&b"id: 1\n"[..], false));
    assert_eq!((decoder.decode(&mut input), decoder.is_partial()), (Ok(None), true));

    let (mut decoder, mut input) = (line::Decoder::default(), &b"a\nb"[..]);
    assert_eq!(decoder.decode(&mut input), Ok(Some(b"a".into())));
    assert_eq!((input, decoder.is_partial()), (&b"b"[..], false));
    assert_eq!((decoder.decode(&mut input), decoder.is_partial()), (Ok(None), true));
}

#[test]
fn fields_follow_the_event_stream_format() {
    let text = "\u{feff}data\rdata:  a\nretry: 5\nretry: +6\nid: \0\nother: x\n\n\n: hello\n\n";
    let first = Event {
        data: Some(b"\n a".into()),
        retry: Some(Duration::from_millis(5)),
        ..Event::default()
    };
    assert_eq!(events([text.as_bytes()]).0, [first, Event::default()]);
}

#[test]
fn priming_and_named_events_hold_no_message() {
    assert_eq!(Event::message("{}").payload(), Some(&b"{}"[..]));
    assert_eq!(Event::message("").payload(), None);
    assert_eq!(Event { name: Some("endpoint".into()), ..Event::message("/a") }.payload(), None);
}
