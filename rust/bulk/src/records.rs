//! One file's text to blocks of whole records.

use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

use memchr::{memchr, memchr_iter};
use uimessage_core::Error;

use crate::input::{Input, Opener, Text};
use crate::layout::{EndSearch, Extent, Layout, detect, ends_item, extent, scan};
use crate::pipeline::Reader;
use crate::{Fault, Stop};

/// Large enough that locks and system calls cost little, and small enough to stay in a core's cache.
pub const BLOCK_BYTES: usize = 512 << 10;

/// The most that one record may take, so that a file that is no JSON is not read into memory to its end.
#[derive(Clone, Copy)]
pub struct Limit {
    pub bytes: usize,
    /// The option that raises it.
    pub option: &'static str,
}

/// Some whole records of one file, which one thread works on.
#[derive(Default)]
pub struct Block {
    pub file: Arc<str>,
    /// The position of the file among the inputs.
    pub input: usize,
    pub bytes: Vec<u8>,
    pub records: Vec<Record>,
}

/// Where a record lies in its block, and in its file.
pub struct Record {
    pub range: Range<usize>,
    pub line: u64,
    /// Its place in an array of records, all of which may be on one line.
    pub index: Option<usize>,
    /// The file ends here, with no line end.
    pub is_last: bool,
}

impl Block {
    /// A note for the only block of a file that has no record.
    pub fn note_if_empty(&self) -> Option<Fault> {
        self.records
            .is_empty()
            .then(|| Fault::from(Error::validation("the file has no record")).placed(&self.file, 1))
    }

    pub fn place(&self, record: &Record, mut fault: Fault) -> Fault {
        if let Some(index) = record.index {
            let dot = if fault.path.is_empty() { "" } else { "." };
            fault.path = format!("[{index}]{dot}{}", fault.path);
        }
        fault.placed(&self.file, record.line)
    }
}

/// Cuts one file's text into blocks.
pub struct Records {
    file: Arc<str>,
    text: Text,
    limit: Limit,
    /// Up to `filled`, what has been read and not yet given out. It starts at the start of a record, on
    /// `line`. The rest is left from earlier use, which spares zeroing it for each read.
    buffer: Vec<u8>,
    filled: usize,
    line: u64,
    is_all: bool,
    layout: Option<Layout>,
    items: usize,
    has_given: bool,
    /// In JSON Lines: whether the record being taken is on one line, and the last line that is known to be.
    is_one_line: bool,
    single_until: u64,
}

pub const CUT_ARRAY: &str = "the file ends inside its array; it was cut short";

impl Records {
    pub fn new(file: Arc<str>, text: Text, limit: Limit) -> Self {
        Self {
            file,
            text,
            limit,
            buffer: Vec::new(),
            filled: 0,
            line: 1,
            is_all: false,
            layout: None,
            items: 0,
            has_given: false,
            is_one_line: true,
            single_until: 0,
        }
    }

    /// Fills the block, or says `false` at the end. Only a file with no record gives a block with none.
    /// See [`detect`] for `is_record`.
    pub fn read(&mut self, block: &mut Block, is_record: &dyn Fn(&[u8]) -> bool) -> Result<bool, Stop> {
        block.records.clear();
        block.file = self.file.clone();
        let is_first = !std::mem::replace(&mut self.has_given, true);
        if is_first {
            // A folder may have a million small files, and each would otherwise make a buffer of its own.
            self.buffer = std::mem::take(&mut block.bytes);
        }
        while block.records.is_empty() {
            if self.is_all && self.filled == 0 && self.layout != Some(Layout::Items) {
                return Ok(is_first);
            }
            self.fill()?;
            let used = self.split(&mut block.records, is_record)?;
            if used > 0 {
                std::mem::swap(&mut self.buffer, &mut block.bytes);
                let rest = &block.bytes[used..self.filled];
                self.buffer.resize(self.buffer.len().max(rest.len()), 0);
                self.buffer[..rest.len()].copy_from_slice(rest);
                self.filled = rest.len();
            }
        }
        Ok(true)
    }

    /// Doubles what is held, so a long record is scanned only twice over.
    fn fill(&mut self) -> Result<(), Stop> {
        let mut filled = self.filled;
        // A block more than the limit, to see where a record of just that size ends.
        let size = BLOCK_BYTES.max(filled * 2).min(self.limit.bytes.saturating_add(BLOCK_BYTES));
        if self.is_all {
            return Ok(());
        } else if size <= filled {
            return Err(self.too_long());
        } else if self.buffer.try_reserve_exact(size.saturating_sub(self.buffer.len())).is_err() {
            let reason =
                format!("a record is over {filled} bytes, and there is no memory for more; split it");
            return Err(self.stop(Error::limit(reason), 0));
        }
        self.buffer.resize(size, 0);
        while filled < size && !self.is_all {
            let count = self
                .text
                .read(&mut self.buffer[filled..])
                .map_err(|error| Stop::reading(&self.file, self.line + self.lines_in(0..filled), error))?;
            (filled, self.is_all) = (filled + count, count == 0);
        }
        self.filled = filled;
        Ok(())
    }

    /// Lists the whole records in the buffer, and gives the number of bytes that they use up.
    fn split(&mut self, records: &mut Vec<Record>, is_record: &dyn Fn(&[u8]) -> bool) -> Result<usize, Stop> {
        let mut at = 0;
        loop {
            let blank = self.filled - at - trim_start(&self.buffer[at..self.filled]).len();
            self.line += self.lines_in(at..at + blank);
            at += blank;
            let rest = &self.buffer[at..self.filled];
            let length = match self.layout {
                Some(Layout::Items) => match scan(rest, ends_item) {
                    EndSearch::End(end) => Some(end),
                    // The records so far go first.
                    _ if !records.is_empty() => None,
                    EndSearch::More { .. } if !self.is_all => None,
                    EndSearch::More { .. } => return Err(self.stop(Error::protocol(CUT_ARRAY), 0)),
                    EndSearch::Broken(end) => {
                        let error = Error::validation("not valid JSON: a string has no closing quote");
                        return Err(self.stop(error, self.lines_in(at..at + end)));
                    }
                },
                _ if rest.is_empty() => None,
                Some(Layout::Lines) if self.line <= self.single_until => {
                    memchr(b'\n', rest).or(self.is_all.then_some(rest.len()))
                }
                Some(Layout::Lines) => match extent(rest, self.is_all) {
                    Extent::Line(end) => Some(end),
                    Extent::Lines(end) => {
                        self.is_one_line = false;
                        Some(end)
                    }
                    Extent::Broken(end, last) => {
                        self.single_until = self.line + self.lines_in(at..at + last);
                        Some(end)
                    }
                    Extent::More => None,
                },
                Some(Layout::Values) => match scan(rest, |byte| byte == b'\n') {
                    EndSearch::End(end) => Some(end),
                    _ => self.is_all.then_some(rest.len()),
                },
                None => {
                    self.layout = detect(rest, self.is_all, is_record);
                    match self.layout {
                        None => return Ok(at),
                        Some(Layout::Items) => (at, self.items) = (at + 1, 0),
                        Some(_) => {}
                    }
                    continue;
                }
            };
            let Some(length) = length else { return Ok(at) };
            if length > self.limit.bytes {
                // The records so far go first.
                return if records.is_empty() { Err(self.too_long()) } else { Ok(at) };
            }
            at = self.take(at..at + length, records);
        }
    }

    /// Notes a record, and gives the offset to go on from.
    fn take(&mut self, range: Range<usize>, records: &mut Vec<Record>) -> usize {
        let is_item = self.layout == Some(Layout::Items);
        let text = &self.buffer[range.clone()];
        let length =
            if is_item { text.trim_ascii_end() } else { text.strip_suffix(b"\r").unwrap_or(text) }.len();
        records.push(Record {
            range: range.start..range.start + length,
            line: self.line,
            index: is_item.then_some(self.items),
            is_last: range.end == self.filled,
        });
        self.items += 1;
        if !std::mem::replace(&mut self.is_one_line, true) || self.layout != Some(Layout::Lines) {
            self.line += self.lines_in(range.clone());
        }
        if is_item && self.buffer[range.end] == b']' {
            self.layout = None;
        }
        range.end + usize::from(is_item)
    }

    fn lines_in(&self, range: Range<usize>) -> u64 {
        memchr_iter(b'\n', &self.buffer[range]).count() as u64
    }

    fn too_long(&self) -> Stop {
        let Limit { bytes, option } = self.limit;
        let is_array =
            self.layout != Some(Layout::Items) && trim_start(&self.buffer[..self.filled]).starts_with(b"[");
        let rows = if is_array { ", use --group-by if it holds the rows of many chats" } else { "" };
        self.stop(
            Error::limit(format!("a record is over {bytes} bytes; split it{rows}, or raise {option}")),
            0,
        )
    }

    fn stop(&self, error: Error, lines_on: u64) -> Stop {
        Fault::from(error).placed(&self.file, self.line + lines_on).into()
    }
}

/// Less white space, and the byte order marks that joining files leaves between records.
fn trim_start(mut bytes: &[u8]) -> &[u8] {
    while let Some(rest) = bytes.trim_ascii_start().strip_prefix("\u{feff}".as_bytes()) {
        bytes = rest;
    }
    bytes.trim_ascii_start()
}

/// Whether the first item of an array is a record, and so the array is not.
pub type IsRecord = Box<dyn Fn(&[u8]) -> bool + Send>;

/// The records of all the inputs. Each file is opened when its turn comes.
pub struct AllRecords {
    files: Arc<[Input]>,
    opener: Opener,
    limit: Limit,
    is_record: IsRecord,
    /// The number of files that have been opened, and the last of them.
    opened: usize,
    current: Option<Records>,
}

impl AllRecords {
    pub fn new(files: Arc<[Input]>, opener: Opener, max_bytes: usize, is_record: IsRecord) -> Self {
        let limit = Limit { bytes: max_bytes, option: "max_record_bytes" };
        Self { files, opener, limit, is_record, opened: 0, current: None }
    }
}

impl Reader for AllRecords {
    type Block = Block;

    fn read(&mut self, block: &mut Block) -> Result<bool, Stop> {
        loop {
            if let Some(records) = &mut self.current
                && records.read(block, &self.is_record)?
            {
                block.input = self.opened - 1;
                return Ok(true);
            }
            let Some(input) = self.files.get(self.opened) else { return Ok(false) };
            self.current = Some(Records::new(input.name.clone(), self.opener.open(input)?, self.limit));
            self.opened += 1;
        }
    }
}
