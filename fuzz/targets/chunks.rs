//! One chunk a line, from several producers: what is sent always assembles to what is saved.
#![no_main]

use uimessage_core::assemble::Assembler;
use uimessage_core::chunk::{Chunk, ChunkType, Halves};
use uimessage_core::json::Document;
use uimessage_core::object;
use uimessage_core::stream::{OldClient, Options, Sequencer};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let first = text.lines().next().unwrap_or_default();
    let begin = || Document::parse(first).and_then(|message| Assembler::continuing(&message.value())).ok();
    let old_client = OldClient::new(5 + text.len() as i64 % 3).unwrap();
    let is_old = old_client.is_some();
    let options = Options { old_client, continues: begin().is_some(), add_start: true };
    let mut sequencer = Sequencer::new(begin().unwrap_or_default(), options);
    let mut wire = String::new();
    for line in text.lines() {
        // With one producer's reset, the saved message may rightly differ from the client's.
        let authors = if line.len() % 2 == 0 { [0, 1] } else { [1, 0] };
        let _ = Chunk::parse(line, |chunk| {
            // What a step says of late results is saved for the model, and an old client is not sent it.
            let chunk = match chunk.kind() {
                kind @ ChunkType::FinishStep if is_old => {
                    Chunk::Other(kind, object! { "type": "finish-step" })
                }
                _ => chunk,
            };
            sequencer.send(&authors, chunk, &mut wire).map(drop)
        });
    }

    let (mut client, mut halves) = (begin().unwrap_or_default(), Halves::default());
    let mut joined = String::new();
    for event in wire.split_terminator("\n\n") {
        Chunk::parse(&event["data: ".len()..], |chunk| {
            client.add(&chunk)?;
            halves.join(chunk, &mut |chunk| chunk.encode(&mut joined))
        })
        .unwrap();
    }
    let saved = sequencer.assembler().message();
    let shown = client.message();
    assert!(Document::parse(&shown).unwrap().value().equals(&Document::parse(&saved).unwrap().value()));
});
