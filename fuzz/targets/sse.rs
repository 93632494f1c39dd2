//! The split of the bytes changes neither the events nor the error.
#![no_main]

use uimessage_core::sse::Decoder;

fn decode(bytes: &[u8], size: usize) -> Vec<Result<(String, bool), String>> {
    let (mut decoder, mut seen) = (Decoder::new(200), Vec::new());
    for piece in bytes.chunks(size).map(Some).chain([None]) {
        match piece {
            Some(piece) => decoder.push(piece),
            None => decoder.close(),
        }
        while let Some(event) = decoder.next_event().transpose() {
            seen.push(
                event.map(|event| (event.data.into_owned(), event.terminated)).map_err(|e| e.to_string()),
            );
            if seen.last().is_some_and(Result::is_err) {
                return seen;
            }
        }
    }
    seen
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let whole = decode(bytes, usize::MAX);
    for size in [1, 2, 7] {
        assert_eq!(decode(bytes, size), whole);
    }
});
