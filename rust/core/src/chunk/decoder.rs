//! The bytes of a UI message stream to checked chunks.

use super::{Chunk, ChunkType};
use crate::json::Document;
use crate::{Error, Place, Result, sse};

pub struct ChunkDecoder {
    events: sse::Decoder,
    count: usize,
    ended: bool,
    done: bool,
}

impl ChunkDecoder {
    pub fn new(max_event_bytes: usize) -> Self {
        Self { events: sse::Decoder::new(max_event_bytes), count: 0, ended: false, done: false }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.events.push(bytes);
    }

    /// Says that no more bytes will come; [`next`](Self::next) then gives what is left.
    pub fn close(&mut self) {
        self.events.close();
    }

    /// Whether `[DONE]` has come.
    pub fn is_done(&self) -> bool {
        self.done
    }

    /// Fails unless the sender said that the stream is over. A connection that was cut between two
    /// events would otherwise pass for a whole reply.
    pub fn check_ended(&self) -> Result<()> {
        if self.ended || self.done {
            return Ok(());
        }
        Err(Error::protocol(
            "the stream stopped before `finish`, `abort`, `error` or `[DONE]`; it was cut short",
        ))
    }

    /// Lends the next chunk to `then`, or gives `None` when more bytes are needed. An error, from
    /// `then` too, names the chunk, and decoding may go on after it.
    #[inline]
    pub fn next<R>(&mut self, then: impl FnOnce(Chunk<'_>) -> Result<R>) -> Result<Option<R>> {
        while let Some(event) = self.events.next_event()? {
            if event.data == "[DONE]" {
                self.done = true;
                continue;
            }
            self.count += 1;
            let result = if !event.terminated && Document::parse(&event.data).is_err() {
                Err(Error::protocol("the stream was cut inside this event"))
            } else {
                Chunk::parse(&event.data, |chunk| {
                    self.ended |= matches!(
                        chunk,
                        Chunk::Other(ChunkType::Finish | ChunkType::Abort | ChunkType::Error, _)
                    );
                    then(chunk)
                })
            };
            return result.map(Some).at(self.count - 1).at("chunks");
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decoder(input: &str) -> ChunkDecoder {
        let mut decoder = ChunkDecoder::new(1000);
        decoder.push(input.as_bytes());
        decoder.close();
        decoder
    }

    #[test]
    fn a_fault_names_its_chunk_and_the_next_can_be_read() {
        let mut decoder = decoder("data: {\"type\":\"start\"}\n\ndata: {}\n\ndata: {\"type\":\"finish\"}");
        let mut next = || decoder.next(|chunk| Ok(chunk.kind())).map_err(|error| error.path());
        assert_eq!(
            [next(), next(), next(), next()],
            [Ok(Some(ChunkType::Start)), Err("chunks[1].type".into()), Ok(Some(ChunkType::Finish)), Ok(None)]
        );
        assert!(decoder.check_ended().is_ok());
    }

    #[test]
    fn a_cut_is_noticed_inside_an_event_and_between_two() {
        assert!(
            decoder("data: {\"type\":\"sta").next(|_| Ok(())).unwrap_err().reason().contains("cut inside")
        );
        let mut between = decoder("data: {\"type\":\"start\"}\n\n");
        while between.next(|_| Ok(())).unwrap().is_some() {}
        assert!(between.check_ended().is_err());
    }
}
