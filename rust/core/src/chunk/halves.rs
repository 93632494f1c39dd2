//! Keeps surrogate pairs whole where deltas are decoded one by one.
//!
//! A JavaScript sender may cut an emoji in two. The wire and the assembler carry the halves as escapes,
//! but a decoded string cannot, so a trailing half waits here for the next delta of its part.

use indexmap::IndexMap;

use super::{Chunk, ChunkType, Delta, Lane};
use crate::Result;
use crate::json::string::split_trailing_half;

#[derive(Default)]
pub struct Halves {
    waiting: IndexMap<(Lane, String), String>,
}

impl Halves {
    /// Passes the chunk on, and before it any half that can no longer be completed.
    pub fn join(&mut self, chunk: Chunk<'_>, emit: &mut impl FnMut(Chunk<'_>) -> Result<()>) -> Result<()> {
        match chunk {
            Chunk::Delta(delta) => {
                let joined = self.take(delta.lane, &delta.id).map(|half| half + delta.body);
                let (body, half) = split_trailing_half(joined.as_deref().unwrap_or(delta.body));
                if !half.is_empty() {
                    self.waiting.insert((delta.lane, delta.id.to_string()), half.to_owned());
                }
                emit(Chunk::Delta(Delta { body, ..delta }))
            }
            Chunk::Other(kind, ref fields) => {
                let ends = match kind {
                    ChunkType::TextEnd => Some(Lane::Text),
                    ChunkType::ReasoningEnd => Some(Lane::Reasoning),
                    ChunkType::ToolInputAvailable | ChunkType::ToolInputError => Some(Lane::ToolInput),
                    ChunkType::ResetStep => self.flush(emit).map(|()| None)?,
                    _ => None,
                };
                if let Some(lane) = ends {
                    let id = fields.get(lane.id_key());
                    if let Some(half) = self.take(lane, &id.str()) {
                        emit(Chunk::Delta(Delta::new(lane, id.str(), &half)))?;
                    }
                }
                emit(chunk)
            }
        }
    }

    /// Gives up on every half that is still waiting.
    pub fn flush(&mut self, emit: &mut impl FnMut(Chunk<'_>) -> Result<()>) -> Result<()> {
        self.waiting
            .drain(..)
            .try_for_each(|((lane, id), half)| emit(Chunk::Delta(Delta::new(lane, id, &half))))
    }

    fn take(&mut self, lane: Lane, id: &str) -> Option<String> {
        if self.waiting.is_empty() { None } else { self.waiting.swap_remove(&(lane, id.to_owned())) }
    }
}
