//! Cuts a capture between two events, and gives the events of a piece. A capture is server-sent events, or
//! a log of chunks as JSON.

use std::io::Read;
use std::ops::ControlFlow;
use std::sync::Arc;

use memchr::{memchr, memchr_iter, memmem, memrchr2, memrchr2_iter};
use uimessage_core::{Error, sse};

use super::event::Event;
use crate::input::{Input, Text, peek};
use crate::records::{BLOCK_BYTES, Block, CUT_ARRAY, Limit, Records};
use crate::{Fault, Stop};

/// How far to look for a first `[DONE]` before taking a capture for one that has none.
const DONE_WITHIN_BYTES: usize = 8 << 20;

/// Some whole events of one capture.
#[derive(Default)]
pub struct Piece {
    pub file: Arc<str>,
    pub is_in_folder: bool,
    pub is_first: bool,
    pub is_last: bool,
    /// The capture ends its responses with `[DONE]`, so a `finish` need not be the end of one.
    pub uses_done: bool,
    /// Why nothing more of the file could be read.
    pub failure: Option<Stop>,
    /// Server-sent events from `line` on, or a log's records.
    pub block: Block,
    line: u64,
    is_log: bool,
    /// The line at which a log's array was cut short.
    cut_at: Option<u64>,
}

impl Piece {
    /// Lends each event to `visit`, until that breaks off.
    pub fn events(
        &self,
        max_bytes: usize,
        mut visit: impl FnMut(Event<'_>) -> ControlFlow<()>,
    ) -> Result<(), Box<Fault>> {
        if self.is_log {
            let records = self.block.records.iter().map(|record| Event {
                line: record.line,
                data: &self.block.bytes[record.range.clone()],
                is_last: record.is_last,
            });
            let _ = records
                .chain(self.cut_at.map(|line| Event { line, data: b"", is_last: true }))
                .try_for_each(visit);
            return Ok(());
        }
        // The decoder gets a line at a time, so that each event's line is known.
        let (mut decoder, mut rest) = (sse::Decoder::new(max_bytes), &self.block.bytes[..]);
        let (mut line, mut data_line) = (self.line, None);
        loop {
            let (mut length, mut lines) = (memchr(b'\n', rest).map_or(rest.len(), |end| end + 1), 1);
            if rest.get(length) == Some(&b'\n') {
                (length, lines) = (length + 1, 2);
            }
            let (text, is_more) = (&rest[..length], length > 0);
            if text.starts_with(b"data") {
                data_line.get_or_insert(line);
            }
            if is_more {
                decoder.push(text)
            } else {
                decoder.close()
            }
            let at = data_line.unwrap_or(if is_more { line } else { self.line });
            while let Some(event) =
                decoder.next_event().map_err(|error| Fault::from(error).placed(&self.file, at))?
            {
                if visit(Event { line: at, data: event.data.as_bytes(), is_last: !event.terminated })
                    .is_break()
                {
                    return Ok(());
                }
                data_line = None;
            }
            if !is_more {
                return Ok(());
            }
            (rest, line) = (&rest[length..], line + lines);
        }
    }
}

/// What of a file has not yet been cut into pieces.
enum Rest {
    Unopened(Result<Text, Stop>),
    /// What is unread, and what has been read and not given out.
    Events(Text, Vec<u8>),
    Log(Records),
    Nothing,
}

/// The pieces of one file, of which there is at least one.
pub struct Pieces {
    file: Arc<str>,
    is_in_folder: bool,
    size: Option<u64>,
    rest: Rest,
    line: u64,
    uses_done: bool,
    max_bytes: usize,
    reads_logs: bool,
}

impl Pieces {
    pub fn new(input: &Input, text: Result<Text, Stop>, max_bytes: usize, reads_logs: bool) -> Self {
        let (file, is_in_folder, size, rest) =
            (input.name.clone(), input.is_in_folder, input.size, Rest::Unopened(text));
        Self { file, is_in_folder, size, rest, line: 1, uses_done: false, max_bytes, reads_logs }
    }

    /// Fills the piece, and gives what is left.
    fn fill(&mut self, rest: Rest, piece: &mut Piece) -> Result<Rest, Stop> {
        match rest {
            Rest::Unopened(text) => {
                let (head, text) =
                    peek(text?, 4 << 10).map_err(|error| Stop::reading(&self.file, 1, error))?;
                let limit = Limit { bytes: self.max_bytes, option: "max_event_bytes" };
                let rest = match head.trim_ascii_start() {
                    [b'{' | b'[', ..] if self.reads_logs => {
                        Rest::Log(Records::new(self.file.clone(), text, limit))
                    }
                    _ => Rest::Events(text, Vec::new()),
                };
                self.fill(rest, piece)
            }
            Rest::Events(text, held) => self.fill_events(text, held, piece),
            Rest::Log(mut records) => {
                piece.is_log = true;
                match records.read(&mut piece.block, &|item| item.trim_ascii().starts_with(b"{")) {
                    Ok(true) => return Ok(Rest::Log(records)),
                    Ok(false) => {}
                    Err(Stop::Fault(fault)) if fault.reason == CUT_ARRAY => piece.cut_at = Some(fault.line),
                    Err(stop) => return Err(stop),
                }
                Ok(Rest::Nothing)
            }
            Rest::Nothing => Ok(Rest::Nothing),
        }
    }

    fn fill_events(&mut self, mut text: Text, mut bytes: Vec<u8>, piece: &mut Piece) -> Result<Rest, Stop> {
        let end = loop {
            // Doubling, so that a long event is searched only twice over.
            let more = BLOCK_BYTES.max(bytes.len().min(self.max_bytes.saturating_sub(bytes.len())));
            bytes.reserve_exact(
                self.size.filter(|_| piece.is_first).map_or(more, |size| more.min(size as usize + 1)),
            );
            let count = text.by_ref().take(more as u64).read_to_end(&mut bytes).map_err(|error| {
                Stop::reading(&self.file, self.line + memchr_iter(b'\n', &bytes).count() as u64, error)
            })?;
            self.uses_done = self.uses_done || has_done(&bytes);
            if count < more {
                break None;
            }
            match last_boundary(&bytes) {
                Some(_) if piece.is_first && !self.uses_done && bytes.len() < DONE_WITHIN_BYTES => {}
                Some(end) => break Some(end),
                None if bytes.len() > self.max_bytes => {
                    let reason = format!("an event is over {} bytes; raise max_event_bytes", self.max_bytes);
                    return Err(Fault::from(Error::limit(reason)).placed(&self.file, self.line).into());
                }
                None => {}
            }
        };
        let rest = end.map_or(Rest::Nothing, |end| Rest::Events(text, bytes.split_off(end)));
        self.line += memchr_iter(b'\n', &bytes).count() as u64;
        (piece.block.bytes, piece.uses_done) = (bytes, self.uses_done);
        Ok(rest)
    }
}

impl Iterator for Pieces {
    type Item = Piece;

    fn next(&mut self) -> Option<Piece> {
        let rest = std::mem::replace(&mut self.rest, Rest::Nothing);
        let is_first = match rest {
            Rest::Nothing => return None,
            Rest::Unopened(_) => true,
            _ => false,
        };
        let (file, is_in_folder) = (self.file.clone(), self.is_in_folder);
        let mut piece = Piece { file, is_in_folder, is_first, line: self.line, ..Piece::default() };
        match self.fill(rest, &mut piece) {
            Ok(rest) => self.rest = rest,
            Err(stop) => piece.failure = Some(stop),
        }
        piece.is_last = matches!(self.rest, Rest::Nothing);
        Some(piece)
    }
}

fn has_done(bytes: &[u8]) -> bool {
    memmem::find_iter(bytes, b"[DONE]").any(|at| {
        let start = memrchr2(b'\n', b'\r', &bytes[at.saturating_sub(8)..at])
            .map_or(0, |end| at.saturating_sub(8) + end + 1);
        bytes[start..at].trim_ascii_end() == b"data:"
    })
}

/// The offset after the last blank line; in a text with no `data` line, after the last line.
fn last_boundary(bytes: &[u8]) -> Option<usize> {
    // An LF may yet follow a CR at the very end.
    let bytes = bytes.strip_suffix(b"\r").unwrap_or(bytes);
    let mut ends = memrchr2_iter(b'\n', b'\r', bytes).map(|at| at + 1);
    let is_blank = |&end: &usize| {
        matches!(
            bytes[..end],
            [.., b'\n' | b'\r', b'\r'] | [.., b'\n', b'\n'] | [.., b'\n' | b'\r', b'\r', b'\n']
        )
    };
    let has_data = || {
        bytes.starts_with(b"data")
            || [b"\ndata", b"\rdata"].iter().any(|line| memmem::find(bytes, *line).is_some())
    };
    ends.clone().find(is_blank).or_else(|| ends.next().filter(|_| !has_data()))
}
