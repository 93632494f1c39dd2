//! Where one stream of a capture ends and the next begins.
//!
//! `[DONE]` says so. Otherwise it has to be told from the chunks, since a stream may be cut anywhere, and one
//! response may merge several streams, each with its own `start` and `finish`. Where both readings are
//! possible the streams stay apart: half a message is a lesser fault than one with another user's words.

use std::collections::HashSet;
use std::ops::ControlFlow;

use memchr::memmem;
use uimessage_core::chunk::{Chunk, ChunkType, Fields};
use uimessage_core::{Error, json};

use super::event::Event;
use super::pieces::Piece;

/// What the next event of a capture means for the stream so far.
pub enum Finding<'s, 'c> {
    /// The stream so far is over. It may have said so itself.
    End {
        has_ended: bool,
    },
    Chunk(&'s Event<'s>, Result<&'s Chunk<'c>, Error>),
    /// The stream stops inside this event.
    Cut(&'s Event<'s>),
}

/// What a stream has had so far. Begun in mid-stream, it finds no false boundary once it has seen a `start`.
#[derive(Default)]
pub struct Boundaries {
    has_start: bool,
    /// That of the last `start`.
    id: Option<String>,
    /// A model has said or done something.
    has_content: bool,
    has_finished: bool,
    has_failed: bool,
    /// A step has started and not finished.
    is_in_step: bool,
    /// The ids of the text and reasoning parts that are open. They are kept only while there is no `start`.
    open_text: HashSet<String>,
    open_reasoning: HashSet<String>,
}

impl Boundaries {
    pub fn has_ended(&self) -> bool {
        self.has_finished || self.has_failed
    }

    #[inline]
    pub fn read(&mut self, event: &Event<'_>, uses_done: bool, visit: &mut impl FnMut(Finding<'_, '_>)) {
        if event.is_done() {
            *self = Self::default();
            return visit(Finding::End { has_ended: true });
        }
        let read = json::utf8(event.data).and_then(|text| {
            Chunk::parse(text, |chunk| {
                if let Chunk::Other(kind, fields) = &chunk {
                    let id = fields.get("messageId");
                    if self.starts_another(*kind, id.text().as_deref(), uses_done)
                        || self.begins_again(*kind, fields, uses_done)
                    {
                        visit(Finding::End { has_ended: std::mem::take(self).has_ended() });
                    }
                    self.note(*kind, id.text().as_deref());
                    self.note_open(*kind, fields);
                }
                visit(Finding::Chunk(event, Ok(&chunk)));
                Ok(())
            })
        });
        let Err(error) = read else { return };
        if event.is_cut() {
            visit(Finding::Cut(event));
        } else if let Some(start) = appended_start(event.data) {
            visit(Finding::Cut(event));
            *self = Self::default();
            visit(Finding::End { has_ended: false });
            self.read(&Event { data: start, ..*event }, uses_done, visit);
        } else {
            visit(Finding::Chunk(event, Err(event.check_alone().err().unwrap_or(error))));
        }
    }

    fn starts_another(&self, kind: ChunkType, id: Option<&str>, uses_done: bool) -> bool {
        if kind != ChunkType::Start {
            return self.has_finished && !uses_done && starts_content(kind);
        }
        match (id, self.id.as_deref()) {
            (Some(id), Some(own)) => id != own,
            (Some(_), _) if self.has_ended() => true,
            (None, _) if self.has_ended() => !uses_done,
            _ => self.has_content,
        }
    }

    /// Whether a chunk opens what is open already, or follows a failure. Where a server sends no `start`,
    /// nothing else shows that one stream was cut and the next has begun.
    fn begins_again(&self, kind: ChunkType, fields: &Fields<'_>, uses_done: bool) -> bool {
        if self.has_start {
            return false;
        }
        let is_reopened = match kind {
            ChunkType::TextStart => self.open_text.contains(&*fields.get("id").str()),
            ChunkType::ReasoningStart => self.open_reasoning.contains(&*fields.get("id").str()),
            // Some servers never send `finish-step`, so an open step alone is weak evidence.
            ChunkType::StartStep => self.is_in_step && !uses_done,
            _ => false,
        };
        is_reopened || (self.has_failed && !uses_done && starts_content(kind))
    }

    fn note_open(&mut self, kind: ChunkType, fields: &Fields<'_>) {
        if self.has_start {
            return;
        }
        let id = || fields.get("id").str().into_owned();
        match kind {
            ChunkType::TextStart => _ = self.open_text.insert(id()),
            ChunkType::TextEnd => _ = self.open_text.remove(&id()),
            ChunkType::ReasoningStart => _ = self.open_reasoning.insert(id()),
            ChunkType::ReasoningEnd => _ = self.open_reasoning.remove(&id()),
            ChunkType::StartStep => self.is_in_step = true,
            ChunkType::FinishStep | ChunkType::ResetStep => {
                self.is_in_step = false;
                self.open_text.clear();
                self.open_reasoning.clear();
            }
            _ => {}
        }
    }

    fn note(&mut self, kind: ChunkType, id: Option<&str>) {
        self.has_content |= starts_content(kind);
        match kind {
            ChunkType::Start => {
                let (id, has_content) = (id.map(str::to_owned), self.has_content);
                *self = Self { has_start: true, id, has_content, ..Self::default() };
            }
            ChunkType::Finish | ChunkType::Abort => self.has_finished = true,
            ChunkType::Error => self.has_failed = true,
            _ => {}
        }
    }
}

fn starts_content(kind: ChunkType) -> bool {
    use ChunkType::{ReasoningStart, StartStep, TextStart, ToolInputAvailable, ToolInputStart};
    matches!(kind, StartStep | TextStart | ReasoningStart | ToolInputStart | ToolInputAvailable)
}

/// The `start` chunk that was written straight after an event that was cut.
fn appended_start(data: &[u8]) -> Option<&[u8]> {
    let (cut, start) = data.split_at(memmem::rfind(data, b"{\"type\"").filter(|&at| at > 0)?);
    let is_start =
        Chunk::parse(json::utf8(start).ok()?, |chunk| Ok(chunk.kind() == ChunkType::Start)).ok()?;
    (is_start && !cut.trim_ascii().is_empty() && !cut.trim_ascii().contains(&b'\n')).then_some(start)
}

/// The number of the piece's events that come before a boundary which does not depend on earlier pieces.
pub fn first(piece: &Piece, max_bytes: usize, only_done: bool) -> Option<usize> {
    [&b"[DONE]"[..], b"\"start\""].iter().find(|mark| memmem::find(&piece.block.bytes, mark).is_some())?;
    let (mut boundaries, mut count, mut found) = (Boundaries::default(), 0, None);
    let scanned = piece.events(max_bytes, |event| {
        let (is_known, mut ends, mut is_cut) = (boundaries.has_start, false, false);
        boundaries.read(&event, piece.uses_done, &mut |finding| match finding {
            Finding::End { .. } => ends = true,
            Finding::Cut(_) => is_cut = true,
            Finding::Chunk(..) => {}
        });
        found = if event.is_done() {
            Some(count + 1)
        } else {
            (ends && is_known && !is_cut && !only_done).then_some(count)
        };
        count += 1;
        if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    scanned.ok().and(found)
}
