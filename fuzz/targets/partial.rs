//! Any text has a value or an error, and every start of a whole array or object has a value.
#![no_main]

use uimessage_core::json::{Document, partial};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(json) = partial::parse(text, |document| document.value().to_json().unwrap()) else { return };
    Document::parse(&json).unwrap();
    // Like the browser's, the scan takes an escaped quote for the end of a key, and a plus for that of a
    // number. A prefix may also show a prototype key that a later duplicate hides.
    if json.starts_with(['[', '{']) && !json.contains(['\\', '+']) && !json.contains("prototype") {
        for (at, _) in json.char_indices().skip(1).take(200) {
            assert!(partial::parse(&json[..at], |_| ()).is_ok());
        }
    }
});
