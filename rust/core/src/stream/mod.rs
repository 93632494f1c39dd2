//! Orders the chunks of several producers into one reply that every client can follow.
//!
//! What is sent is exactly what was assembled, so the saved message is the one that the browser shows.

mod clients;
mod ids;

use std::borrow::Cow;

pub use self::clients::OldClient;
use self::ids::OpenIds;
use crate::assemble::Assembler;
use crate::chunk::{Chunk, ChunkType, Delta, Lane};
use crate::{Result, object};

/// Tells apart the writer and the merged sources of one stream.
pub type Producer = u64;

#[derive(Default)]
pub struct Options {
    pub old_client: Option<OldClient>,
    /// The assembler holds an earlier message, whose id no `start` may change.
    pub continues: bool,
    /// Put a `start` in front of a stream that does not begin with one.
    pub add_start: bool,
    /// Keep the message as of each `finish-step`, for [`Sequencer::take_steps`].
    pub keep_steps: bool,
}

pub struct Sequencer {
    assembler: Assembler,
    options: Options,
    ids: OpenIds,
    started: bool,
    aborted: bool,
    steps: Vec<String>,
}

impl Sequencer {
    /// The assembler's id is the message's, unless the first chunk is a `start` that names another.
    pub fn new(assembler: Assembler, options: Options) -> Self {
        Self {
            assembler,
            options,
            ids: OpenIds::default(),
            started: false,
            aborted: false,
            steps: Vec::new(),
        }
    }

    /// Checks a chunk's order, and gives `emit` what is to be sent for it. A fault sends nothing.
    #[inline]
    pub fn send(
        &mut self,
        producer: Producer,
        chunk: Chunk<'_>,
        emit: &mut impl FnMut(Chunk<'_>) -> Result<()>,
    ) -> Result<()> {
        match chunk {
            Chunk::Delta(delta) => {
                let id = self
                    .ids
                    .alias(producer, delta.lane, &delta.id)
                    .map_or(delta.id, |id| Cow::Owned(id.to_owned()));
                self.commit(Chunk::Delta(Delta { id, ..delta }), emit)
            }
            Chunk::Other(kind, mut fields) => {
                use ChunkType::*;
                match kind {
                    Start if self.started || self.options.continues || !fields.get("messageId").is_set() => {
                        fields = fields.with("messageId", self.assembler.id().to_owned());
                    }
                    TextStart | TextEnd | ReasoningStart | ReasoningEnd => {
                        let lane =
                            if matches!(kind, TextStart | TextEnd) { Lane::Text } else { Lane::Reasoning };
                        let own = fields.get("id");
                        let id = match kind {
                            TextStart | ReasoningStart => self.ids.open(producer, lane, &own.str()),
                            _ => self.ids.close(producer, lane, &own.str()),
                        };
                        if !own.is(&id) {
                            fields = fields.with("id", id);
                        }
                    }
                    ResetStep => self.ids = OpenIds::default(),
                    _ => {}
                }
                match &mut self.options.old_client {
                    None => self.commit(Chunk::Other(kind, fields), emit),
                    Some(client) => match client.adapt(kind, fields, &self.assembler)? {
                        Some(chunk) => self.commit_for_old_client(chunk, emit),
                        None => Ok(()),
                    },
                }
            }
        }
    }

    fn commit_for_old_client(
        &mut self,
        chunk: Chunk<'_>,
        emit: &mut impl FnMut(Chunk<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut steps = 0;
        self.commit(chunk, &mut |chunk| {
            let is_step = chunk.kind() == ChunkType::FinishStep;
            steps += usize::from(is_step);
            if is_step { Ok(()) } else { emit(chunk) }
        })?;
        let Some(client) = &mut self.options.old_client else { return Ok(()) };
        client.held_steps += steps;
        while client.held_steps > 0 && !self.assembler.has_open_parts() {
            client.held_steps -= 1;
            emit(Chunk::Other(ChunkType::FinishStep, object! { "type": "finish-step" }))?;
        }
        Ok(())
    }

    #[inline(always)]
    fn commit(&mut self, chunk: Chunk<'_>, emit: &mut impl FnMut(Chunk<'_>) -> Result<()>) -> Result<()> {
        self.assembler.add(&chunk)?;
        let kind = chunk.kind();
        // An error alone opens no message: the browser would show an empty one.
        if !self.started && kind != ChunkType::Error {
            self.started = true;
            if kind != ChunkType::Start && self.options.add_start {
                let start = object! { "type": "start", "messageId": self.assembler.id().to_owned() };
                emit(Chunk::Other(ChunkType::Start, start))?;
            }
        }
        match kind {
            ChunkType::Abort => self.aborted = true,
            ChunkType::FinishStep if self.options.keep_steps => self.steps.push(self.assembler.message()),
            _ => {}
        }
        emit(chunk)
    }

    pub fn assembler(&self) -> &Assembler {
        &self.assembler
    }

    pub fn continues(&self) -> bool {
        self.options.continues
    }

    /// Whether an `abort` chunk was sent.
    pub fn is_aborted(&self) -> bool {
        self.aborted
    }

    pub fn has_steps(&self) -> bool {
        !self.steps.is_empty()
    }

    /// The message, as JSON, at each `finish-step` since the last call.
    pub fn take_steps(&mut self) -> Vec<String> {
        std::mem::take(&mut self.steps)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn sent(options: Options, chunks: &[(Producer, Value)]) -> (Vec<Value>, Value) {
        let (mut sequencer, mut wire) = (Sequencer::new(Assembler::new("ours"), options), String::new());
        for (producer, chunk) in chunks {
            Chunk::parse(&chunk.to_string(), |chunk| {
                sequencer.send(*producer, chunk, &mut |chunk| chunk.encode(&mut wire))
            })
            .unwrap();
        }
        let events = wire.split_terminator("\n\n").map(|event| serde_json::from_str(&event[6..]).unwrap());
        (events.collect(), serde_json::from_str(&sequencer.assembler().message()).unwrap())
    }

    #[test]
    fn the_first_start_fixes_the_id() {
        let start = |id| json!({"type": "start", "messageId": id});
        let options = || Options { add_start: true, ..Options::default() };
        assert_eq!(sent(options(), &[(0, start("a")), (1, start("b"))]).0, [start("a"), start("a")]);
        let step = json!({"type": "start-step"});
        assert_eq!(
            sent(options(), &[(0, step.clone()), (1, start("b"))]).0,
            [start("ours"), step, start("ours")]
        );
        assert_eq!(sent(Options { continues: true, ..options() }, &[(0, start("a"))]).0, [start("ours")]);
    }

    #[test]
    fn an_invented_id_is_not_taken_for_a_producers_own() {
        let parts = [(0, "t"), (1, "t"), (1, "t-1"), (2, "t-1")];
        let mut chunks = Vec::new();
        for kind in ["text-start", "text-delta", "text-end"] {
            for (index, (producer, id)) in parts.into_iter().enumerate() {
                chunks.push((producer, json!({"type": kind, "id": id, "delta": index.to_string()})));
            }
        }
        let expected: Vec<_> =
            (0..4).map(|n| json!({"type": "text", "text": n.to_string(), "state": "done"})).collect();
        assert_eq!(sent(Options::default(), &chunks).1["parts"], json!(expected));
    }
}
