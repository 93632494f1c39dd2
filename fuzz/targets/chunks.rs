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
    let mut is_stale = false;
    for line in text.lines() {
        let producer = 1 + line.len() % 2;
        let _ = Chunk::parse(line, |chunk| {
            // What a step says of late results is saved for the model, and an old client is not sent it.
            let chunk = match chunk.kind() {
                kind @ ChunkType::FinishStep if is_old => {
                    Chunk::Other(kind, object! { "type": "finish-step" })
                }
                _ => chunk,
            };
            let before = wire.len();
            let sent = sequencer.send(&[producer], chunk, &mut wire)?;
            // A reset that the protocol cannot express changes only the saved message.
            is_stale |=
                wire.len() == before && sent.is_some_and(|chunk| chunk.kind() == ChunkType::ResetStep);
            Ok(())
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
    assert!(
        is_stale
            || Document::parse(&shown).unwrap().value().equals(&Document::parse(&saved).unwrap().value())
    );
});
