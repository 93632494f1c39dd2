//! The events of a captured stream, each with its line: server-sent events, or a log of chunks as JSON.

use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;

use uimessage_core::assemble::Assembler;
use uimessage_core::chunk::{Chunk, ChunkType};
use uimessage_core::json::Document;
use uimessage_core::{Error, Place, Result, sse};

use crate::input::Text;
use crate::records::{Block, CUT_ARRAY, Limit, Records};
use crate::{Fault, Stop};

pub const SUFFIXES: &[&str] = &["sse", "txt", "log", "jsonl", "ndjson", "json"];

pub struct Event<'a> {
    pub line: u64,
    pub data: &'a [u8],
    /// The capture ends before this event's blank line or line end.
    pub is_last: bool,
}

impl Event<'_> {
    pub fn is_done(&self) -> bool {
        self.data.trim_ascii() == b"[DONE]"
    }

    pub fn is_cut(&self) -> bool {
        self.is_last
            && !self.is_done()
            && self.check_alone().is_ok()
            && Document::parse(&String::from_utf8_lossy(self.data)).is_err()
    }

    /// Fails if more follows a whole chunk, as when a sender ends its events with one newline.
    pub fn check_alone(&self) -> Result<()> {
        let mut lines = self.data.trim_ascii().splitn(2, |&byte| byte == b'\n');
        match (lines.next().map(str::from_utf8), lines.next()) {
            (Some(Ok(first)), Some(_)) if Document::parse(first).is_ok() => {
                Err(Error::protocol("several chunks run together in one event; end each with a blank line"))
            }
            _ => Ok(()),
        }
    }
}

/// Whether this chunk says that its stream is over.
pub fn is_end(chunk: &Chunk<'_>) -> bool {
    matches!(chunk.kind(), ChunkType::Finish | ChunkType::Abort | ChunkType::Error)
}

/// An assembler for a stream that carries on from the message with this JSON, if any.
pub fn assembler(message: Option<&str>) -> Result<Assembler> {
    let Some(message) = message else { return Ok(Assembler::default()) };
    let document = Document::parse(message).at("message")?;
    Assembler::continuing(&document.value()).at("message")
}

pub enum Capture {
    Events(Events),
    Log(Records, Block),
}

impl Capture {
    pub fn open(file: Arc<str>, mut text: Text, max_bytes: usize) -> Result<Self, Stop> {
        let mut head = Vec::new();
        text.by_ref()
            .take(64 << 10)
            .read_to_end(&mut head)
            .map_err(|error| Stop::reading(&file, 1, error))?;
        let is_log = matches!(head.trim_ascii_start(), [b'{' | b'[', ..]);
        let text = Box::new(std::io::Cursor::new(head).chain(text));
        Ok(if is_log {
            Self::Log(
                Records::new(file, text, Limit { bytes: max_bytes, option: "max_event_bytes" }),
                Block::default(),
            )
        } else {
            Self::Events(Events::new(file, text, max_bytes))
        })
    }

    /// Lends the next few events to `visit`, or says `false` at the end.
    pub fn read(&mut self, visit: &mut dyn FnMut(Event<'_>)) -> Result<bool, Stop> {
        match self {
            Self::Events(events) => events.read(visit),
            Self::Log(records, block) => {
                match records.read(block, &|item| item.trim_ascii().starts_with(b"{")) {
                    Err(Stop::Fault(fault)) if fault.reason == CUT_ARRAY => {
                        visit(Event { line: fault.line, data: b"", is_last: true });
                        Ok(false)
                    }
                    more => {
                        for record in block.records.iter().filter(|_| matches!(more, Ok(true))) {
                            let data = &block.bytes[record.range.clone()];
                            visit(Event { line: record.line, data, is_last: record.is_last });
                        }
                        more
                    }
                }
            }
        }
    }
}

/// Gives the decoder a line at a time, so that each event's line is known.
pub struct Events {
    file: Arc<str>,
    text: BufReader<Text>,
    decoder: sse::Decoder,
    piece: Vec<u8>,
    line: u64,
    /// The first `data` line of the event being read.
    data_line: Option<u64>,
}

impl Events {
    pub fn new(file: Arc<str>, text: Text, max_bytes: usize) -> Self {
        let (text, decoder) = (BufReader::with_capacity(64 << 10, text), sse::Decoder::new(max_bytes));
        Self { file, text, decoder, piece: Vec::new(), line: 1, data_line: None }
    }

    pub fn read(&mut self, visit: &mut dyn FnMut(Event<'_>)) -> Result<bool, Stop> {
        self.piece.clear();
        let count = self.text.by_ref().take(1 << 20).read_until(b'\n', &mut self.piece);
        let is_more = count.map_err(|error| Stop::reading(&self.file, self.line, error))? > 0;
        if self.piece.starts_with(b"data") {
            self.data_line.get_or_insert(self.line);
        }
        if is_more {
            self.decoder.push(&self.piece)
        } else {
            self.decoder.close()
        }
        let line = self.data_line.unwrap_or(if is_more { self.line } else { 1 });
        while let Some(event) =
            self.decoder.next_event().map_err(|error| Fault::from(error).placed(&self.file, line))?
        {
            visit(Event { line, data: event.data.as_bytes(), is_last: !event.terminated });
            self.data_line = None;
        }
        self.line += u64::from(self.piece.ends_with(b"\n"));
        Ok(is_more)
    }
}
