//! The JSON reader accepts what serde_json accepts, and a copy has the same value.
#![no_main]

use serde_json::Value;
use uimessage_core::ErrorKind;
use uimessage_core::json::Document;

libfuzzer_sys::fuzz_target!(|text: &str| {
    // serde_json's values refuse half a surrogate pair, a number out of range and deep nesting.
    let theirs = serde_json::from_str::<Value>(text);
    match Document::parse(text) {
        Ok(document) => {
            assert!(serde_json::from_str::<&serde_json::value::RawValue>(text).is_ok());
            let copy = document.value().to_json().unwrap();
            assert!(!copy.contains(['\n', '\r']));
            assert!(Document::parse(&copy).unwrap().value().equals(&document.value()));
            if let Ok(value) = theirs {
                assert_eq!(serde_json::from_str::<Value>(&copy).unwrap(), value);
                assert!(Document::parse(&value.to_string()).unwrap().value().equals(&document.value()));
            }
        }
        Err(error) if error.kind() == ErrorKind::Limit => {}
        Err(_) => assert!(serde_json::from_str::<&serde_json::value::RawValue>(text).is_err()),
    }
});
