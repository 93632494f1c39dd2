//! Orders the chunks of several producers into one message that every client can follow.

use std::borrow::Cow;

use super::ids::OpenIds;
use super::{OldClient, Producer};
use crate::assemble::Assembler;
use crate::chunk::{Chunk, ChunkType, Delta, Fields, Lane};
use crate::replay::resend;
use crate::{Result, object};

#[derive(Default)]
pub struct Options {
    pub old_client: Option<OldClient>,
    /// The assembler holds an earlier message, whose id no `start` may change.
    pub continues: bool,
    /// Put a `start` in front of a stream that does not begin with one.
    pub add_start: bool,
}

pub struct Sequencer {
    assembler: Assembler,
    options: Options,
    ids: OpenIds,
    started: bool,
}

impl Sequencer {
    /// The assembler's id is the message's, unless the first chunk is a `start` that names another.
    pub fn new(assembler: Assembler, options: Options) -> Self {
        Self { assembler, options, ids: OpenIds::default(), started: false }
    }

    /// Checks a chunk's order, and appends to `out` the events to send for it. Gives the chunk as it was
    /// assembled, or `None` if the client gets nothing in its place.
    ///
    /// The first of the `authors` sends it, and a reset takes back the parts of them all. Only the assembler and
    /// an old client can refuse a chunk, so everything else changes after them.
    #[inline]
    pub fn send<'a>(
        &mut self,
        authors: &[Producer],
        chunk: Chunk<'a>,
        out: &mut String,
    ) -> Result<Option<Chunk<'a>>> {
        match chunk {
            Chunk::Delta(mut delta) => {
                self.send_delta(authors[0], &mut delta, out).map(|()| Some(Chunk::Delta(delta)))
            }
            Chunk::Other(kind, fields) => self.send_other(authors, kind, fields, out),
        }
    }

    /// [`send`](Self::send) for a delta, which is left as it was assembled.
    #[inline(always)]
    pub fn send_delta(&mut self, producer: Producer, delta: &mut Delta<'_>, out: &mut String) -> Result<()> {
        if let Some(id) = self.ids.alias(producer, delta.lane, &delta.id) {
            delta.id = Cow::Owned(id.to_owned());
        }
        self.assembler.add_delta(delta)?;
        self.start(delta.lane.delta_type(), out)?;
        delta.encode(out)
    }

    fn send_other<'a>(
        &mut self,
        authors: &[Producer],
        kind: ChunkType,
        given: Fields<'a>,
        out: &mut String,
    ) -> Result<Option<Chunk<'a>>> {
        use ChunkType::*;
        let producer = authors[0];
        let lane = if matches!(kind, TextStart | TextEnd) { Lane::Text } else { Lane::Reasoning };
        let own = given.get("id");
        let own = own.str();
        let on_wire = match kind {
            TextStart | ReasoningStart => self.ids.free_id(producer, lane, &own),
            TextEnd | ReasoningEnd => self.ids.alias(producer, lane, &own).unwrap_or(&own).to_owned(),
            _ => own.to_string(),
        };
        let fields = match kind {
            Start if self.started || self.options.continues || !given.get("messageId").is_set() => {
                given.with("messageId", self.assembler.id().to_owned())
            }
            _ if on_wire != own => given.with("id", on_wire.clone()),
            _ => given.clone(),
        };
        let chunk = match &self.options.old_client {
            Some(client) => client.adapt(kind, fields, &self.assembler)?,
            None => Some(Chunk::Other(kind, fields)),
        };
        if let Some(chunk) = &chunk {
            if let Some(start) = self.assembler.shared_step(authors, chunk) {
                self.reset_shared_step(start, authors, chunk, out)?;
                return Ok(Some(Chunk::Other(kind, given)));
            }
            self.assembler.add_by(authors, chunk)?;
            self.start(chunk.kind(), out)?;
        }

        match kind {
            TextStart | ReasoningStart => self.ids.open(producer, lane, &own, on_wire),
            TextEnd | ReasoningEnd => self.ids.close(producer, lane, &own),
            ResetStep => self.ids = OpenIds::default(),
            _ => {}
        }
        let Some(client) = &mut self.options.old_client else {
            return chunk.iter().try_for_each(|chunk| chunk.encode(out)).map(|()| chunk);
        };
        client.note(kind, &given);
        chunk.iter().filter(|_| kind != FinishStep).try_for_each(|chunk| chunk.encode(out))?;
        for _ in 0..client.take_held_steps(&self.assembler) {
            Chunk::Other(FinishStep, object! { "type": "finish-step" }).encode(out)?;
        }
        Ok(chunk)
    }

    /// Takes back one producer's parts. The client loses the whole step, and so gets the others' parts again.
    ///
    /// Where that cannot be done, it is sent nothing, and shows the parts until it loads the saved message.
    fn reset_shared_step(
        &mut self,
        start: usize,
        authors: &[Producer],
        reset: &Chunk<'_>,
        out: &mut String,
    ) -> Result<()> {
        if let Some(survivors) = self.assembler.survivors(start, authors) {
            reset.encode(out)?;
            resend(&survivors, out)?;
        }
        self.ids.close_all(authors);
        self.assembler.add_by(authors, reset)
    }

    /// Sends the `start` that must come before the first chunk.
    #[inline(always)]
    fn start(&mut self, kind: ChunkType, out: &mut String) -> Result<()> {
        // An error alone opens no message: the browser would show an empty one.
        if !self.started && kind != ChunkType::Error {
            self.started = true;
            if kind != ChunkType::Start && self.options.add_start {
                let start = object! { "type": "start", "messageId": self.assembler.id().to_owned() };
                Chunk::Other(ChunkType::Start, start).encode(out)?;
            }
        }
        Ok(())
    }

    /// Adds a chunk to the message alone.
    pub fn add_unsent(&mut self, chunk: &Chunk<'_>) -> Result<()> {
        self.assembler.add_by(&[], chunk)
    }

    pub fn assembler(&self) -> &Assembler {
        &self.assembler
    }

    /// The major version of the client that is being served.
    pub fn client_version(&self) -> u8 {
        self.options.old_client.as_ref().map_or(super::clients::CURRENT, OldClient::version)
    }

    /// Serves this client from now on, if it is older than the one being served.
    pub fn serve(&mut self, client: OldClient) {
        match &mut self.options.old_client {
            Some(served) => served.lower_to(client.version()),
            none => *none = Some(client),
        }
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
                sequencer.send(&[*producer], chunk, &mut wire).map(drop)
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
