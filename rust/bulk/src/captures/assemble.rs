//! A captured stream to its message, on one line.

use uimessage_core::assemble::Assembler;
use uimessage_core::chunk::{Chunk, ChunkType};
use uimessage_core::json::string;
use uimessage_core::{Place, Result};

use super::event::Event;
use super::streams::{Position, StreamConsumer};
use crate::Fault;
use crate::job::SOURCE_FILE;
use crate::sink::Done;

/// Assembles one stream, and notes whether it was cut short.
#[derive(Default)]
pub struct Assembly {
    assembler: Assembler,
    events: usize,
    has_chunks: bool,
    is_cut: bool,
    after_finish: Option<AfterFinish>,
    runs_into_next: bool,
}

/// Data parts that follow `finish`. A server may write them late, but it may also write them before its
/// `start`, so if another stream follows at once they could belong to either.
struct AfterFinish {
    /// Those parts alone.
    parts: Assembler,
    /// The stream's message as it was before the first of them.
    message: Option<String>,
}

impl StreamConsumer for Assembly {
    const READS_AS_CLIENT: bool = false;

    fn new(assembler: Assembler) -> Self {
        Self { assembler, ..Self::default() }
    }

    #[inline]
    fn add(&mut self, event: &Event<'_>, chunk: Result<&Chunk<'_>>, at: &Position, done: &mut Done) {
        match chunk.and_then(|chunk| self.add_chunk(chunk)).at(self.events).at("chunks") {
            Ok(kind) => {
                self.has_chunks = true;
                if kind == ChunkType::Error {
                    done.notes
                        .push(at.fault("the stream has an `error` chunk; its message may be incomplete"));
                }
            }
            Err(error) => {
                let fault = Fault::of_syntax(error, event.data).placed(&at.file, at.line);
                done.bad.push((vec![fault], event.data.to_vec()));
            }
        }
        self.events += 1;
    }

    fn cut(&mut self, _: &Event<'_>, _: &Position) {
        self.is_cut = true;
    }

    fn run_into_next(&mut self) {
        self.runs_into_next = true;
    }

    fn finish(self, has_ended: bool, at: &Position, done: &mut Done) -> Option<Assembler> {
        if !self.has_chunks {
            let note = "the capture was cut short before its first chunk; there is no message";
            done.notes.extend(self.is_cut.then(|| at.fault(note)));
            return None;
        }
        if self.is_cut || !has_ended {
            done.notes.push(at.fault("the capture was cut short; its message has what came before"));
            done.tally.left_out("ends of streams that were cut short", 1);
        }
        if let Some(AfterFinish { parts, message: Some(message) }) = self.after_finish
            && self.runs_into_next
        {
            let note =
                "with no `[DONE]`, data between two streams could be of either; it is a message of its own";
            done.notes.push(at.fault(note));
            done.tally.invented("messages for data parts between two streams", 1);
            write(&message, at, done);
            write(&parts.message(), at, done);
        } else {
            write(&self.assembler.message(), at, done);
        }
        None
    }

    fn report_empty(at: &Position, done: &mut Done) {
        done.notes.push(at.fault("the capture has no event; there is no message"));
    }
}

impl Assembly {
    #[inline]
    fn add_chunk(&mut self, chunk: &Chunk<'_>) -> Result<ChunkType> {
        let kind = chunk.kind();
        match (chunk, &mut self.after_finish) {
            (Chunk::Other(ChunkType::Finish | ChunkType::Abort, _), after_finish) => {
                *after_finish = Some(AfterFinish { parts: Assembler::default(), message: None });
            }
            (_, None) => {}
            (Chunk::Other(ChunkType::Data, fields), _) if fields.get("transient").is_true() => {}
            (Chunk::Other(ChunkType::Data | ChunkType::MessageMetadata, _), Some(after)) => {
                if kind == ChunkType::Data || after.message.is_some() {
                    after.message.get_or_insert_with(|| self.assembler.message());
                    after.parts.add(chunk)?;
                }
            }
            (_, after_finish) => *after_finish = None,
        }
        self.assembler.add(chunk).map(|_| kind)
    }
}

fn write(message: &str, at: &Position, done: &mut Done) {
    let out = &mut done.lines.text;
    out.push_str(message);
    if at.is_in_folder {
        out.pop();
        out.extend([",\"", SOURCE_FILE, "\":"]);
        string::quote(&at.file, out);
        out.push('}');
    }
    out.push('\n');
    done.records += 1;
}
