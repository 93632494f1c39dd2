//! Copies each row to a temporary file, and writes the index that the table engine sorts.

use std::fmt::Write as _;
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use uimessage_core::error::excerpt;
use uimessage_core::json::{self, Document, Json, Kind, Source, Value, close_list, string};
use uimessage_core::schema::mismatch;
use uimessage_core::{Error, Result};

use super::{Grouping, temporary};
use crate::pipeline::Writer;
use crate::records::{AllRecords, Block, Record};
use crate::run::Run;
use crate::sink::{Done, Sink};
use crate::{Fault, Stop};

/// Where a row was read. It stands before the row in the temporary file.
#[derive(Clone, Copy)]
pub struct RowPlace {
    pub input: usize,
    pub line: u64,
    /// Its place in an array of rows.
    pub index: Option<usize>,
}

impl RowPlace {
    pub const BYTES: usize = 24;

    fn write(self, out: &mut Vec<u8>) {
        let numbers = [self.input as u64, self.line, self.index.map_or(0, |index| index as u64 + 1)];
        out.extend_from_slice(numbers.map(u64::to_ne_bytes).as_flattened());
    }

    pub fn read(bytes: &[u8]) -> Self {
        let number = |index: usize| u64::from_ne_bytes(bytes.as_chunks().0[index]);
        Self { input: number(0) as usize, line: number(1), index: (number(2) as usize).checked_sub(1) }
    }
}

pub fn run(
    run: &mut Run<'_>,
    grouping: Arc<Grouping>,
    rows: AllRecords,
    sink: Sink,
    spooled: &Path,
    index: &Path,
) -> Result<Sink, Stop> {
    let create = |path| File::create(path).map_err(temporary);
    let spool =
        Spool { rows: create(spooled)?, index: create(index)?, length: 0, lines: String::new(), sink };
    let work = move |block: &mut Block, batch: &mut Batch, _: &AtomicBool| {
        batch.done.notes.extend(block.note_if_empty());
        block.records.iter().for_each(|record| batch.add_record(&grouping, block, record));
    };
    Ok(run.pass(rows, work, spool)?.sink)
}

/// One block's rows and their keys, ready to be appended.
#[derive(Default)]
struct Batch {
    rows: Vec<u8>,
    /// The start of each row's line of the index, and for each row the length of that and of itself.
    keys: String,
    lengths: Vec<(usize, usize)>,
    done: Done,
}

impl Batch {
    /// A record is a row or an array of rows.
    fn add_record(&mut self, grouping: &Grouping, block: &Block, record: &Record) {
        let bytes = &block.bytes[record.range.clone()];
        let document = match json::utf8(bytes).and_then(Document::parse) {
            Ok(document) => document,
            Err(error) => {
                return self
                    .done
                    .bad
                    .push((vec![block.place(record, Fault::of_syntax(error, bytes))], bytes.into()));
            }
        };
        let root = document.root();
        let mut add = |row: Json<'_>, index: Option<usize>| {
            let place = RowPlace { input: block.input, line: record.line, index: record.index.or(index) };
            if let Err(error) = self.add_row(grouping, row, place) {
                let fault = Fault::from(index.into_iter().fold(error, Error::at));
                self.done.bad.push((vec![block.place(record, fault)], row.raw().into()));
            }
        };
        match root.kind() {
            Kind::Array => root.elements().enumerate().for_each(|(index, row)| add(row, Some(index))),
            _ => add(root, None),
        }
    }

    fn add_row(&mut self, grouping: &Grouping, row: Json<'_>, place: RowPlace) -> Result<()> {
        if row.kind() != Kind::Object {
            return Err(mismatch(&Value::Source(row), "a row, as an object"));
        }
        let mut chat = String::new();
        for key in &grouping.chat_keys {
            let id = key_text(row, key).filter(|id| !id.is_empty()).ok_or_else(|| no_chat(row, key))?;
            let _ = write!(chat, "{}:{id}", id.len());
        }
        let start = self.keys.len();
        self.keys.push_str("{\"chat\":");
        string::quote(&chat, &mut self.keys);
        self.keys.push_str(",\"order\":[");
        for key in &grouping.order_keys {
            match key_text(row, key) {
                Some(text) => string::quote(&text, &mut self.keys),
                None => self.keys.push_str("null"),
            }
            self.keys.push(',');
        }
        close_list(']', &mut self.keys);
        place.write(&mut self.rows);
        self.rows.extend_from_slice(row.raw().as_bytes());
        self.lengths.push((self.keys.len() - start, RowPlace::BYTES + row.raw().len()));
        Ok(())
    }
}

/// A key's value as text, so that it is the same from CSV and from JSON. MongoDB's export wraps an id or
/// a date in an object with one key, such as `$oid`.
fn key_text<'a>(row: Json<'a>, key: &str) -> Option<std::borrow::Cow<'a, str>> {
    let mut value = row.get(key)?;
    while let Some((_, inner)) = value.members().find(|(key, _)| key.raw().starts_with("\"$")) {
        value = inner;
    }
    value.string().or((value.kind() != Kind::Null).then(|| value.raw().into()))
}

#[cold]
fn no_chat(row: Json<'_>, key: &str) -> Error {
    if row.get(key).is_some() {
        return Error::validation("this row is of no chat, since its key for --group-by is empty").at(key);
    }
    let keys: Vec<_> =
        row.members().take(12).map(|(key, _)| excerpt(&key.string().unwrap_or_default())).collect();
    Error::validation(format!("missing; --group-by needs one of the row's keys: {}", keys.join(", "))).at(key)
}

/// The temporary files of rows and of their index.
struct Spool {
    rows: File,
    index: File,
    /// Of the file of rows.
    length: u64,
    lines: String,
    sink: Sink,
}

impl Writer for Spool {
    type Done = Batch;

    fn write(&mut self, batch: &mut Batch) -> Result<(), Stop> {
        self.sink.write(&mut batch.done)?;
        let mut keys = &*batch.keys;
        self.lines.clear();
        for (key_bytes, size) in batch.lengths.drain(..) {
            let own;
            (own, keys) = keys.split_at(key_bytes);
            let _ = writeln!(self.lines, "{own},\"at\":{},\"size\":{size}}}", self.length);
            self.length += size as u64;
        }
        self.rows
            .write_all(&batch.rows)
            .and_then(|()| self.index.write_all(self.lines.as_bytes()))
            .map_err(temporary)?;
        batch.rows.clear();
        batch.keys.clear();
        Ok(())
    }
}
