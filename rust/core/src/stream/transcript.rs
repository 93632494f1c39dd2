//! A message that follows some of a stream's chunks, for a callback.
//!
//! Chunks wait as the text of their events, and are assembled when the message is asked for. So a burst of
//! steps costs its own size, and not a copy of the message for each. Before its `data: `, an event has the
//! numbers of its authors, each with a space after it. A delta needs none.

use super::Producer;
use crate::Result;
use crate::assemble::Assembler;
use crate::chunk::{Chunk, ChunkType};

pub(super) struct Transcript {
    assembler: Assembler,
    backlog: String,
    /// How much of the backlog has been assembled.
    position: usize,
}

impl Transcript {
    pub fn new(assembler: Assembler) -> Self {
        Self { assembler, backlog: String::new(), position: 0 }
    }

    pub fn push(&mut self, authors: &[Producer], chunk: &Chunk<'_>) -> Result<()> {
        self.backlog.extend(authors.iter().map(|author| format!("{author} ")));
        chunk.encode(&mut self.backlog)
    }

    /// The message as of the next `finish-step`, or of the last chunk if there is none.
    pub fn next_step(&mut self) -> &Assembler {
        for event in self.backlog[self.position..].split_terminator("\n\n") {
            self.position += event.len() + 2;
            let (authors, json) = event.split_at(event.bytes().take_while(|&byte| byte != b'd').count());
            let authors: Vec<Producer> = authors.split(' ').flat_map(str::parse).collect();
            let kind = Chunk::parse(&json["data: ".len()..], |chunk| {
                // A chunk about a part that another scope made has no place in this message.
                let _ = self.assembler.add_by(&authors, &chunk);
                Ok(chunk.kind())
            });
            if matches!(kind, Ok(ChunkType::FinishStep)) {
                break;
            }
        }
        if self.position == self.backlog.len() {
            (self.backlog, self.position) = Default::default();
        }
        &self.assembler
    }

    /// The message with every chunk so far.
    pub fn latest(&mut self) -> &Assembler {
        while !self.backlog.is_empty() {
            self.next_step();
        }
        &self.assembler
    }
}
