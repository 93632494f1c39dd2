//! Captured streams to their messages, one on each line.

use std::sync::Arc;

use uimessage_core::assemble::Assembler;
use uimessage_core::chunk::{Chunk, ChunkType};
use uimessage_core::{Error, Place, json};

use crate::capture::{self, Capture, Event, is_end};
use crate::input::Inputs;
use crate::pipeline::Reader;
use crate::records::BLOCK_BYTES;
use crate::run::{Done, Opened, drive};
use crate::{Fault, Files, Report, Stop, Watch};

/// `message` is the JSON of the message that each capture's first stream carries on from.
pub fn assemble(files: &Files, message: Option<String>, watch: Watch<'_>) -> Result<Report, Stop> {
    let inputs = Inputs::list(&files.inputs, capture::SUFFIXES)?;
    let goes_on = files.rejects.is_some();
    // A stream's end is known only by reading it, so the work is all in the reader.
    let reader = |opened| Captures { opened, message, max_bytes: files.max_bytes, goes_on, current: None };
    drive(files, inputs, goes_on, reader, |block: &mut Done, done, _| std::mem::swap(block, done), watch)
}

struct Captures {
    opened: Opened,
    message: Option<String>,
    max_bytes: usize,
    goes_on: bool,
    current: Option<(Capture, Reply)>,
}

impl Reader for Captures {
    type Block = Done;

    fn read(&mut self, done: &mut Done) -> Result<bool, Stop> {
        let Some((capture, reply)) = &mut self.current else {
            let Some((file, text)) = self.opened.next().transpose()? else { return Ok(false) };
            let capture = Capture::open(file.clone(), text, self.max_bytes)?;
            let is_log = matches!(capture, Capture::Log(..));
            let assembler = capture::assembler(self.message.as_deref())?;
            self.current = Some((capture, Reply { file, is_log, assembler, ..Reply::default() }));
            return Ok(true);
        };
        while done.lines.text.len() < BLOCK_BYTES && done.bad.is_empty() {
            let mut visit = |event: Event<'_>| {
                if self.goes_on || done.bad.is_empty() {
                    reply.add(&event, done);
                }
            };
            if !capture.read(&mut visit)? {
                if self.goes_on || done.bad.is_empty() {
                    reply.finish_file(done);
                }
                self.current = None;
                break;
            }
        }
        Ok(true)
    }
}

/// The stream being read. A capture may hold several, one after another.
#[derive(Default)]
struct Reply {
    file: Arc<str>,
    is_log: bool,
    /// The line of the last event; 0 before the file's first.
    line: u64,
    assembler: Assembler,
    events: usize,
    has_chunks: bool,
    has_ended: bool,
    is_cut: bool,
}

impl Reply {
    fn add(&mut self, event: &Event<'_>, done: &mut Done) {
        self.line = event.line;
        if event.is_done() {
            self.has_ended = true;
            return self.finish(done);
        } else if event.is_cut() {
            self.is_cut = true;
            return;
        }
        let added = event.check_alone().and(json::utf8(event.data)).and_then(|text| {
            Chunk::parse(text, |chunk| {
                if self.starts_another(&chunk) {
                    self.finish(done);
                }
                self.assembler.add(&chunk)?;
                self.has_chunks = true;
                self.has_ended = is_end(&chunk) || (self.has_ended && chunk.kind() != ChunkType::Start);
                if chunk.kind() == ChunkType::Error {
                    done.notes
                        .push(self.note("the stream has an `error` chunk; its message may be incomplete"));
                }
                Ok(())
            })
        });
        if let Err(error) = added.at(self.events).at("chunks") {
            done.bad.push((
                vec![Fault::of_syntax(error, event.data).placed(&self.file, self.line)],
                event.data.to_vec(),
            ));
        }
        self.events += 1;
    }

    /// One response may merge several starts and ends. A log has no `[DONE]` to show where it stops.
    fn starts_another(&self, chunk: &Chunk<'_>) -> bool {
        let Chunk::Other(ChunkType::Start, fields) = chunk else { return false };
        self.has_ended && fields.get("messageId").text().map_or(self.is_log, |id| id != self.assembler.id())
    }

    fn finish(&mut self, done: &mut Done) {
        if self.has_chunks {
            if self.is_cut || !self.has_ended {
                done.notes.push(self.note("the capture was cut short; its message has what came before"));
            }
            done.lines.text.push_str(&self.assembler.message());
            done.lines.text.push('\n');
            done.records += 1;
        } else if self.is_cut {
            done.notes
                .push(self.note("the capture was cut short before its first chunk; there is no message"));
        }
        *self = Self { file: self.file.clone(), is_log: self.is_log, line: self.line, ..Self::default() };
    }

    fn finish_file(&mut self, done: &mut Done) {
        if self.line == 0 {
            done.notes.push(self.note("the capture has no event; there is no message"));
        }
        self.finish(done);
    }

    fn note(&self, text: &'static str) -> Fault {
        Fault::from(Error::protocol(text)).placed(&self.file, self.line.max(1))
    }
}
