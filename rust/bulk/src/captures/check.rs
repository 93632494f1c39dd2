//! Finds the event of a captured stream at which the browser's client would fail.
//!
//! The core's reader is kinder than the client in some things and stricter in one, so its verdict is
//! corrected both ways: what it mends is a failure, and a misspelt optional key is only a note.

use uimessage_core::assemble::Assembler;
use uimessage_core::chunk::{Chunk, ChunkType, Delta, Fields};
use uimessage_core::json::{Document, Kind, Value};
use uimessage_core::{Error, Place, Result};

use super::event::Event;
use super::streams::{Position, StreamConsumer};
use crate::Fault;
use crate::sink::Done;

/// The most notes on the chunks of one stream.
const NOTES: usize = 10;

/// One stream as the client reads it. A stream that fails counts as rejected, with its fault.
pub struct Client {
    assembler: Assembler,
    chunks: usize,
    failure: Option<Fault>,
    /// What the client survives in the chunk being read.
    remarks: Vec<Error>,
    notes: usize,
}

impl StreamConsumer for Client {
    const READS_AS_CLIENT: bool = true;

    fn new(assembler: Assembler) -> Self {
        Self { assembler, chunks: 0, failure: None, remarks: Vec::new(), notes: 0 }
    }

    fn add(&mut self, event: &Event<'_>, chunk: Result<&Chunk<'_>>, at: &Position, done: &mut Done) {
        if self.failure.is_some() {
            return;
        }
        let verdict = match chunk {
            Ok(_) if event.is_last => {
                Err(Error::protocol("the client never sees this event; end it with a blank line"))
            }
            Ok(chunk @ Chunk::Delta(Delta { fields, .. })) if fields.is_absent() => {
                self.assembler.add(chunk).map(drop)
            }
            _ => event.check_alone().and_then(|()| self.add_text(&String::from_utf8_lossy(event.data))),
        };
        self.failure = verdict.err().map(|error| self.in_chunk(error, event, at));
        for remark in std::mem::take(&mut self.remarks).into_iter().take(NOTES - self.notes) {
            done.notes.push(self.in_chunk(remark, event, at));
            self.notes += 1;
        }
        self.chunks += 1;
    }

    fn cut(&mut self, event: &Event<'_>, at: &Position) {
        let fault = self.in_chunk(Error::protocol("the stream was cut inside this event"), event, at);
        self.failure.get_or_insert(fault);
    }

    fn finish(self, has_ended: bool, at: &Position, done: &mut Done) -> Option<Assembler> {
        if let Some(failure) = self.failure {
            done.bad.push((vec![failure], Vec::new()));
            return None;
        }
        done.records += 1;
        if !has_ended {
            done.notes
                .push(at.fault("the stream stops before `finish` or `[DONE]`; it may have been cut short"));
        } else if self.assembler.has_open_parts() {
            done.notes
                .push(at.fault("a text or reasoning part never ends, so it stays in the state `streaming`"));
        }
        Some(self.assembler)
    }

    fn report_empty(at: &Position, done: &mut Done) {
        done.bad.push((vec![at.fault("the stream has no chunk, so the client shows nothing")], Vec::new()));
    }
}

impl Client {
    fn add_text(&mut self, text: &str) -> Result<()> {
        let document = Document::parse(text)?;
        let sent = document.value();
        let verdict = Chunk::parse(text, |chunk| {
            match &chunk {
                Chunk::Delta(Delta { fields, .. }) if fields.is_absent() => {}
                Chunk::Delta(Delta { fields, .. }) | Chunk::Other(_, fields) => {
                    check_unmended(&sent, fields)?
                }
            }
            if chunk.kind() == ChunkType::Error {
                return Err(Error::protocol(
                    "an `error` chunk; the client shows its text and reads no further",
                ));
            }
            self.assembler.add(&chunk).map(drop)
        });
        let Err(error) = verdict else { return Ok(()) };
        let key = error.path();
        if !error.reason().starts_with("keys are camelCase") || sent.get(&key).is_absent() {
            return Err(error);
        }
        let rest: Fields<'_> = sent.entries().filter(|(name, _)| !name.is(&key)).collect();
        match self.add_text(&rest.to_json()?) {
            Ok(()) => {
                let note =
                    Error::validation(format!("the client ignores this; {}", error.reason())).at(&*key);
                self.remarks.push(note);
                Ok(())
            }
            Err(other) if other.reason().starts_with("missing") => Err(error),
            Err(other) => Err(other),
        }
    }

    fn in_chunk(&self, error: Error, event: &Event<'_>, at: &Position) -> Fault {
        Fault::of_syntax(error.at(self.chunks).at("chunks"), event.data).placed(&at.file, at.line)
    }
}

/// Fails where the core read something other than what was sent.
fn check_unmended(sent: &Fields<'_>, read: &Fields<'_>) -> Result<()> {
    match (sent.kind(), read) {
        (_, Value::Source(_)) => Ok(()),
        (Kind::Object, _) => sent.entries().try_for_each(|(key, _)| {
            let key = key.str();
            check_unmended(&sent.get(&key), &read.get(&key)).at(&*key)
        }),
        (Kind::Array, _) => sent
            .items()
            .zip(read.items())
            .enumerate()
            .try_for_each(|(index, (sent, read))| check_unmended(&sent, &read).at(index)),
        (Kind::Null, _) => Err(Error::validation("the client refuses null here; leave the key out")),
        _ => Err(Error::validation(format!("the client refuses this value; send `{}`", read.str()))),
    }
}
