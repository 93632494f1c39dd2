//! A job over the rows of an Arrow column.

mod ffi;

use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use arrow_array::builder::LargeStringBuilder;
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, LargeStringArray};
use arrow_schema::DataType;
use uimessage_core::Error;

pub use self::ffi::{ArrowStream, FFI_ArrowArray, FFI_ArrowSchema, export, import_array, import_stream};
use crate::job::Verdict;
use crate::pipeline::{self, Reader, Writer};
use crate::{Job, Stop, Tally};

const BLOCK_ROWS: usize = 64;

/// A column in its pieces.
pub struct Chunks(Vec<ArrayRef>);

/// A column of strings, to be [exported](export).
pub struct Column(LargeStringArray);

impl Column {
    pub fn rows(&self) -> usize {
        self.0.len()
    }

    pub fn get(&self, row: usize) -> Option<&str> {
        self.0.is_valid(row).then(|| self.0.value(row))
    }

    pub fn nulls(&self) -> usize {
        self.0.null_count()
    }
}

/// The bytes of each row. Text was imported as bytes.
fn values<'a>(array: &'a dyn Array) -> Box<dyn Fn(usize) -> Option<&'a [u8]> + 'a> {
    let value: Box<dyn Fn(usize) -> Option<&'a [u8]>> = match array.data_type() {
        DataType::Binary => Box::new(|row| Some(array.as_binary::<i32>().value(row))),
        DataType::LargeBinary => Box::new(|row| Some(array.as_binary::<i64>().value(row))),
        DataType::BinaryView => Box::new(|row| Some(array.as_binary_view().value(row))),
        DataType::FixedSizeBinary(_) => Box::new(|row| Some(array.as_fixed_size_binary().value(row))),
        DataType::Struct(_) => values(array.as_struct().column(0)),
        DataType::Dictionary(..) if !array.as_any_dictionary().values().is_empty() => {
            let dictionary = array.as_any_dictionary();
            let (keys, value) = (dictionary.normalized_keys(), values(dictionary.values()));
            Box::new(move |row| value(keys[row]))
        }
        _ => Box::new(|_| None),
    };
    Box::new(move |row| if array.is_null(row) { None } else { value(row) })
}

/// Cuts a column into blocks of rows.
struct Slices {
    chunks: std::vec::IntoIter<ArrayRef>,
    rest: Option<ArrayRef>,
}

impl Reader for Slices {
    type Block = Option<ArrayRef>;

    fn read(&mut self, block: &mut Self::Block) -> Result<bool, Stop> {
        let Some(rest) = self.rest.take().or_else(|| self.chunks.next()) else { return Ok(false) };
        let rows = rest.len().min(BLOCK_ROWS);
        *block = Some(rest.slice(0, rows));
        self.rest = (rows < rest.len()).then(|| rest.slice(rows, rest.len() - rows));
        Ok(true)
    }
}

/// What became of one row.
enum Row {
    Null,
    /// It ends at this offset of the block's text.
    Result(usize),
    Error(String),
}

/// Builds the column of results and the column of errors.
#[derive(Default)]
struct Columns {
    results: LargeStringBuilder,
    errors: LargeStringBuilder,
    tally: Tally,
}

impl Writer for Columns {
    type Done = (String, Vec<Row>, Tally);

    fn write(&mut self, (text, rows, tally): &mut Self::Done) -> Result<(), Stop> {
        let mut start = 0;
        for row in rows.drain(..) {
            let (result, error) = match row {
                Row::Null => (None, None),
                Row::Result(end) => (Some(&text[std::mem::replace(&mut start, end)..end]), None),
                Row::Error(error) => (None, Some(error)),
            };
            self.results.append_option(result);
            self.errors.append_option(error);
        }
        text.clear();
        self.tally.take(tally);
        Ok(())
    }
}

/// The results, the errors and the counts. A row has a result or an error, or neither if it was null, was
/// left out, or was only to be checked.
pub fn run(
    job: Job,
    column: Chunks,
    jobs: Option<NonZeroUsize>,
    tick: &mut dyn FnMut() -> Result<(), Error>,
) -> Result<(Column, Column, Tally), Stop> {
    let work =
        move |block: &mut Option<ArrayRef>, done: &mut <Columns as Writer>::Done, stopped: &AtomicBool| {
            let (Some(array), (text, rows, tally)) = (block.take(), done) else { return };
            let value = values(&array);
            rows.extend((0..array.len()).take_while(|_| !stopped.load(SeqCst)).map(|row| {
                let start = text.len();
                match value(row).map(|record| job.apply(record, None, text, tally)) {
                    Some(Verdict::Bad(faults)) => Row::Error(faults[0].to_string()),
                    _ if text.len() > start => Row::Result(text.len()),
                    _ => Row::Null,
                }
            }));
        };
    let slices = Slices { chunks: column.0.into_iter(), rest: None };
    let mut columns = pipeline::run(jobs, slices, work, Columns::default(), tick)?;
    Ok((Column(columns.results.finish()), Column(columns.errors.finish()), columns.tally))
}
