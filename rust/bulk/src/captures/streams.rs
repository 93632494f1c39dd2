//! Gives each stream of a file its chunks.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use uimessage_core::assemble::Assembler;
use uimessage_core::chunk::Chunk;
use uimessage_core::json::Document;
use uimessage_core::{Error, ErrorKind, Place, Result};

use super::boundary::{Boundaries, Finding};
use super::event::Event;
use super::pieces::Piece;
use crate::sink::Done;
use crate::{Fault, Stop};

/// What a command does with one stream.
pub trait StreamConsumer: Send + 'static {
    /// Whether the command gives the client's verdict. Then only server-sent events are read, a fault of the
    /// input is a result and no reason to stop, and what came since the last `[DONE]` is remembered, since
    /// what looks like another stream may be part of the same response.
    const READS_AS_CLIENT: bool;

    fn new(assembler: Assembler) -> Self;
    fn add(&mut self, event: &Event<'_>, chunk: Result<&Chunk<'_>>, at: &Position, done: &mut Done);
    fn cut(&mut self, event: &Event<'_>, at: &Position);
    /// Called before `finish` if another stream follows with no `[DONE]` between the two.
    fn run_into_next(&mut self) {}
    /// Gives back what the client would remember of the stream.
    fn finish(self, has_ended: bool, at: &Position, done: &mut Done) -> Option<Assembler>;
    /// Called for a file that has no stream.
    fn report_empty(at: &Position, done: &mut Done);
}

/// The last event of a stream so far.
pub struct Position {
    pub file: Arc<str>,
    pub is_in_folder: bool,
    pub line: u64,
}

impl Position {
    pub fn fault(&self, reason: &'static str) -> Fault {
        Fault::from(Error::protocol(reason)).placed(&self.file, self.line)
    }
}

pub struct Settings {
    /// The JSON of the message that each file's first stream continues.
    message: Option<String>,
    pub max_bytes: usize,
    goes_on: bool,
}

impl Settings {
    pub fn new(message: Option<String>, max_bytes: usize, goes_on: bool) -> Result<Self> {
        let settings = Self { message, max_bytes, goes_on };
        settings.first_assembler().at("message").map(|_| settings)
    }

    fn first_assembler(&self) -> Result<Assembler> {
        match &self.message {
            Some(message) => Assembler::continuing(&Document::parse(message)?.value()),
            None => Ok(Assembler::default()),
        }
    }
}

/// Follows one file's streams, one after another.
pub struct Streams<S> {
    settings: Arc<Settings>,
    at: Position,
    boundaries: Boundaries,
    current: Option<S>,
    /// What the next stream starts from, if not from nothing.
    carried: Option<Assembler>,
    /// The file has had no stream yet, and has not been refused.
    is_at_start: bool,
}

impl<S: StreamConsumer> Streams<S> {
    pub fn new(settings: &Arc<Settings>, piece: &Piece) -> Self {
        let at = Position { file: piece.file.clone(), is_in_folder: piece.is_in_folder, line: 1 };
        let carried = piece.is_first.then(|| settings.first_assembler().ok()).flatten();
        let (settings, boundaries) = (settings.clone(), Boundaries::default());
        Self { settings, at, boundaries, current: None, carried, is_at_start: piece.is_first }
    }

    pub fn read(&mut self, mut piece: Piece, done: &mut Done) {
        self.read_from(&mut piece, 0, done);
    }

    /// Reads all but the piece's first `start` events.
    pub fn read_from(&mut self, piece: &mut Piece, start: usize, done: &mut Done) {
        let read = self.read_events(piece, start..usize::MAX, done);
        match read.err().map(Stop::Fault).or(piece.failure.take()) {
            _ if self.has_stopped(done) => {}
            Some(stop) => self.fail(stop, piece, done),
            None if piece.is_last => self.close(done),
            None => {}
        }
    }

    /// Reads the piece's first `end` events, with which a stream ends.
    pub fn read_until(&mut self, piece: &Piece, end: usize, done: &mut Done) {
        // These events have been decoded once already, to find the boundary.
        let _ = self.read_events(piece, 0..end, done);
        if let Some(mut stream) = self.current.take().filter(|_| !self.has_stopped(done)) {
            stream.run_into_next();
            stream.finish(self.boundaries.has_ended(), &self.at, done);
        }
    }

    fn has_stopped(&self, done: &Done) -> bool {
        done.stop.is_some() || !(self.settings.goes_on || done.bad.is_empty())
    }

    fn read_events(&mut self, piece: &Piece, range: Range<usize>, done: &mut Done) -> Result<(), Box<Fault>> {
        let mut index = 0;
        piece.events(self.settings.max_bytes, |event| {
            if index >= range.end || self.has_stopped(done) {
                return ControlFlow::Break(());
            } else if index >= range.start {
                self.add(&event, piece.uses_done, done);
            }
            index += 1;
            ControlFlow::Continue(())
        })
    }

    #[inline]
    fn add(&mut self, event: &Event<'_>, uses_done: bool, done: &mut Done) {
        let Self { at, boundaries, current, carried, is_at_start, .. } = self;
        boundaries.read(event, uses_done, &mut |finding| {
            if !matches!(finding, Finding::End { .. }) || event.is_done() {
                at.line = event.line;
            }
            let open = || {
                *is_at_start = false;
                S::new(carried.take().unwrap_or_default())
            };
            match finding {
                Finding::Chunk(event, chunk) => current.get_or_insert_with(open).add(event, chunk, at, done),
                Finding::Cut(event) => current.get_or_insert_with(open).cut(event, at),
                Finding::End { has_ended } => {
                    if let Some(mut stream) = current.take() {
                        if !event.is_done() {
                            stream.run_into_next();
                        }
                        *carried =
                            stream.finish(has_ended, at, done).filter(|_| uses_done && !event.is_done());
                    }
                }
            }
        });
    }

    fn close(&mut self, done: &mut Done) {
        match self.current.take() {
            Some(stream) => drop(stream.finish(self.boundaries.has_ended(), &self.at, done)),
            None if self.is_at_start => S::report_empty(&self.at, done),
            None => {}
        }
    }

    /// A file that is no capture is one bad record. Damage and limits end the run, since streams are missing.
    fn fail(&mut self, stop: Stop, piece: &Piece, done: &mut Done) {
        let Stop::Fault(fault) = stop else { return done.stop = Some(stop) };
        let has_no_events = fault.reason.starts_with("not server-sent events");
        if has_no_events && !self.is_at_start {
            // Other lines between or after the streams, such as those of a server's log.
            return if piece.is_last {
                self.close(done)
            };
        }
        if S::READS_AS_CLIENT || has_no_events || (self.is_at_start && fault.kind == ErrorKind::Validation) {
            (self.current, self.is_at_start) = (None, false);
            let whole = piece.is_first && piece.is_last && !S::READS_AS_CLIENT;
            done.bad.push((vec![*fault], if whole { piece.block.bytes.clone() } else { Vec::new() }));
        } else {
            done.stop = Some(Stop::Fault(fault));
        }
    }
}
