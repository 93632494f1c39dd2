//! Finds the event of a captured stream at which the browser's client would fail.
//!
//! The core's reader is kinder than the client in some things and stricter in one, so its verdict is
//! corrected both ways: what it mends is a failure, and a misspelt optional key is only a note.

use std::sync::Arc;

use uimessage_core::assemble::Assembler;
use uimessage_core::chunk::{Chunk, ChunkType, Delta, Fields};
use uimessage_core::json::{Document, Kind, Value};
use uimessage_core::{Error, Place, Result};

use crate::capture::{self, Event, Events, is_end};
use crate::input::Inputs;
use crate::pipeline::Reader;
use crate::run::{Done, Opened, drive};
use crate::{Fault, Files, Report, Stop, Watch};

/// Counts each capture that fails as rejected, with its fault.
///
/// `message` is the JSON of the message that each capture carries on from.
pub fn check(files: &Files, message: Option<String>, watch: Watch<'_>) -> Result<Report, Stop> {
    let inputs = Inputs::list(&files.inputs, capture::SUFFIXES)?;
    let reader = |opened| Captures { opened, message, max_bytes: files.max_bytes };
    drive(files, inputs, true, reader, |block: &mut Done, done, _| std::mem::swap(block, done), watch)
}

struct Captures {
    opened: Opened,
    message: Option<String>,
    max_bytes: usize,
}

impl Reader for Captures {
    type Block = Done;

    fn read(&mut self, done: &mut Done) -> Result<bool, Stop> {
        let Some((file, text)) = self.opened.next().transpose()? else { return Ok(false) };
        let assembler = capture::assembler(self.message.as_deref())?;
        let mut client = Client { file: file.clone(), assembler, line: 1, ..Client::default() };
        let mut events = Events::new(file, text, self.max_bytes);
        while client.failure.is_none() {
            match events.read(&mut |event| client.receive(&event)) {
                Ok(true) => {}
                Ok(false) => break,
                Err(Stop::Fault(fault)) => client.failure = Some(*fault),
                Err(stop) => return Err(stop),
            }
        }
        client.close();
        done.notes.append(&mut client.notes);
        match client.failure {
            Some(failure) => done.bad.push((vec![failure], Vec::new())),
            None => done.records += 1,
        }
        Ok(true)
    }
}

#[derive(Default)]
struct Client {
    file: Arc<str>,
    line: u64,
    assembler: Assembler,
    chunks: usize,
    has_ended: bool,
    failure: Option<Fault>,
    notes: Vec<Fault>,
}

impl Client {
    fn receive(&mut self, event: &Event<'_>) {
        if self.failure.is_some() {
            return;
        }
        self.line = event.line;
        let verdict = if event.data == b"[DONE]" {
            self.has_ended = true;
            return;
        } else if let Err(error) = event.check_alone() {
            Err(error)
        } else if event.is_cut() {
            Err(Error::protocol("the stream was cut inside this event"))
        } else if event.is_last {
            Err(Error::protocol("the client never sees this event; end it with a blank line"))
        } else {
            self.add(&String::from_utf8_lossy(event.data))
        };
        self.failure = verdict.err().map(|error| self.in_chunk(error, event.data));
        self.chunks += 1;
    }

    fn add(&mut self, text: &str) -> Result<()> {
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
            self.has_ended |= is_end(&chunk);
            self.assembler.add(&chunk).map(drop)
        });
        let Err(error) = verdict else { return Ok(()) };
        let key = error.path();
        if !error.reason().starts_with("keys are camelCase") || sent.get(&key).is_absent() {
            return Err(error);
        }
        let rest: Fields<'_> = sent.entries().filter(|(name, _)| !name.is(&key)).collect();
        match self.add(&rest.to_json()?) {
            Ok(()) => {
                let note =
                    Error::validation(format!("the client ignores this; {}", error.reason())).at(&*key);
                if self.notes.len() < 10 {
                    self.notes.push(self.in_chunk(note, text.as_bytes()));
                }
                Ok(())
            }
            Err(other) if other.reason().starts_with("missing") => Err(error),
            Err(other) => Err(other),
        }
    }

    fn close(&mut self) {
        let at_end = |reason| Fault::from(Error::protocol(reason)).placed(&self.file, self.line);
        if self.failure.is_some() {
            return;
        }
        if self.chunks == 0 {
            self.failure = Some(at_end("the stream has no chunk, so the client shows nothing"));
        } else if !self.has_ended {
            self.notes
                .push(at_end("the stream stops before `finish` or `[DONE]`; it may have been cut short"));
        } else if self.assembler.has_open_parts() {
            self.notes
                .push(at_end("a text or reasoning part never ends, so it stays in the state `streaming`"));
        }
    }

    fn in_chunk(&self, error: Error, data: &[u8]) -> Fault {
        Fault::of_syntax(error.at(self.chunks).at("chunks"), data).placed(&self.file, self.line)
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
