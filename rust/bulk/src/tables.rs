//! What the host's table engine does for a run.

use std::io::{self, Cursor, Read};
use std::path::Path;

use crate::Stop;

#[derive(Clone, Copy, PartialEq)]
pub enum TableFormat {
    Csv,
    Parquet,
}

/// A table as JSON Lines, a batch of rows at a time. A CSV file's header is a blank line.
pub type Rows = Box<dyn Iterator<Item = Result<Vec<u8>, Stop>> + Send>;

/// Reads, writes and sorts tables. The host provides it, so this crate links no engine.
pub trait Tables: Send + Sync {
    /// Fails if the engine is not installed.
    fn require(&self) -> Result<(), Stop>;

    /// `name` is the file's name in errors. No row may be over `max_bytes`.
    fn read(&self, path: &Path, name: &str, format: TableFormat, max_bytes: usize) -> Result<Rows, Stop>;

    /// Sorts an index of rows into chats.
    ///
    /// `index` is JSON Lines of `{"chat": string, "order": [string or null], "at": n, "size": n}`, with
    /// `keys` items in `order`. `sorted` gets a line `chat,at,size,rank,forms` for each, by chat, then by
    /// order, then by `at`. There `chat` is the chat's least `at`, and `rank` is a number that rows share if
    /// their order is the same. `forms` has a letter for each item of `order`: `n` for a number, `t` for a
    /// time, `i` for an id, `0` for null and `?` for anything else.
    fn sort(&self, index: &Path, keys: usize, sorted: &Path) -> Result<(), Stop>;

    /// Writes JSON Lines as Parquet, with a column for each key. A line that is an array goes under `field`.
    fn write_parquet(&self, lines: &Path, field: &str, output: &Path) -> Result<(), Stop>;
}

/// Rows as text. A failure travels inside the I/O error, and [`Stop::reading`] takes it out.
pub(crate) struct RowText {
    rows: Rows,
    batch: Cursor<Vec<u8>>,
}

impl RowText {
    pub fn new(rows: Rows) -> Self {
        Self { rows, batch: Cursor::default() }
    }
}

impl Read for RowText {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.batch.position() == self.batch.get_ref().len() as u64 {
            let Some(batch) = self.rows.next() else { break };
            self.batch = Cursor::new(batch.map_err(io::Error::other)?);
        }
        self.batch.read(buffer)
    }
}
