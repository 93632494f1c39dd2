use serde_json::{Value, json};

use super::Assembler;
use crate::Result;
use crate::chunk::Chunk;
use crate::json::Document;

fn add(assembler: &mut Assembler, chunk: &Value) -> Result<bool> {
    Chunk::parse(&chunk.to_string(), |chunk| assembler.add(&chunk))
}

fn after(mut assembler: Assembler, chunks: Value) -> Value {
    for chunk in chunks.as_array().unwrap() {
        add(&mut assembler, chunk).unwrap();
    }
    serde_json::from_str(&assembler.message()).unwrap()
}

fn continuing(message: Value) -> Assembler {
    Assembler::continuing(&Document::parse(&message.to_string()).unwrap().value()).unwrap()
}

#[test]
fn a_refused_chunk_changes_nothing() {
    let mut assembler = Assembler::new("m");
    add(&mut assembler, &json!({"type": "message-metadata", "messageMetadata": 1})).unwrap();
    let before = assembler.message();
    for chunk in [
        json!({"type": "text-delta", "id": "t", "delta": "x"}),
        json!({"type": "reasoning-end", "id": "t"}),
        json!({"type": "tool-input-delta", "toolCallId": "c", "inputTextDelta": "{"}),
        json!({"type": "tool-output-denied", "toolCallId": "c"}),
        json!({"type": "tool-approval-response", "approvalId": "a", "approved": true}),
        json!({"type": "finish", "finishReason": "stop", "messageMetadata": {"a": 1}}),
    ] {
        assert_eq!(add(&mut assembler, &chunk).unwrap_err().kind(), crate::ErrorKind::Protocol, "{chunk}");
        assert_eq!((assembler.message(), assembler.finish_reason()), (before.clone(), None));
    }
}

#[test]
fn a_reset_step_forgets_the_ids_of_its_parts() {
    let mut assembler = Assembler::new("m");
    let call = json!({"type": "tool-input-available", "toolCallId": "c", "toolName": "f", "input": 1});
    for chunk in [call, json!({"type": "data-a", "id": "d", "data": 1}), json!({"type": "reset-step"})] {
        add(&mut assembler, &chunk).unwrap();
    }
    assert!(add(&mut assembler, &json!({"type": "tool-output-denied", "toolCallId": "c"})).is_err());
    let message = after(assembler, json!([{"type": "data-a", "id": "d", "data": 2}]));
    assert_eq!(message["parts"], json!([{"type": "data-a", "id": "d", "data": 2}]));
}

#[test]
fn a_continued_input_takes_more_deltas() {
    let part =
        json!({"type": "tool-f", "toolCallId": "c", "state": "input-streaming", "rawInput": "{\"a\":\"x"});
    let assembler = continuing(json!({"id": "m", "role": "assistant", "parts": [part], "own": 1}));
    let message =
        after(assembler, json!([{"type": "tool-input-delta", "toolCallId": "c", "inputTextDelta": "y"}]));
    assert_eq!((&message["parts"][0]["input"], &message["own"]), (&json!({"a": "xy"}), &json!(1)));
}

#[test]
fn only_a_first_chunk_sets_the_given_message_aside() {
    let given = || continuing(json!({"id": "m", "role": "assistant", "parts": [{"type": "step-start"}]}));
    let other = json!({"type": "start", "messageId": "other"});
    assert_eq!(after(given(), json!([other]))["parts"], json!([]));
    assert_eq!(after(given(), json!([{"type": "start"}, other]))["parts"], json!([{"type": "step-start"}]));
}

#[test]
fn metadata_merges_objects_and_replaces_the_rest() {
    let chunks = json!([
        {"type": "start", "messageMetadata": {"usage": {"in": 1}, "tags": [1, 2]}},
        {"type": "finish", "messageMetadata": {"usage": {"out": 2}, "tags": [3]}},
    ]);
    assert_eq!(
        after(Assembler::new("m"), chunks)["metadata"],
        json!({"usage": {"in": 1, "out": 2}, "tags": [3]})
    );
}

#[test]
fn a_key_that_the_browser_skips_is_no_fault_even_on_metadata_that_is_no_object() {
    let chunks = json!([
        {"type": "start", "messageMetadata": 1},
        {"type": "finish", "messageMetadata": {"constructor": 2}},
    ]);
    assert_eq!(after(Assembler::new("m"), chunks)["metadata"], json!({}));
}
