//! A file of JSON Lines as Arrow batches, with a column for each key, from which the engine writes Parquet.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::builder::{BooleanBuilder, Int64Builder, LargeStringBuilder};
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{ArrayRef, RecordBatch, RecordBatchIterator};
use arrow_schema::{ArrowError, DataType, Field, Schema};
use uimessage_core::json::{self, Document, Json, Kind, Source};

use crate::records::BLOCK_BYTES;

const BATCH_BYTES: usize = 4 << 20;
const ROW_GROUP_BYTES: u64 = 32 << 20;

/// What all the values of a column are, nulls aside.
#[derive(Clone, Copy, PartialEq)]
enum ColumnType {
    Null,
    Text,
    Flag,
    Whole,
    Json,
}

impl ColumnType {
    fn with(self, value: Json<'_>) -> Self {
        let own = match value.kind() {
            Kind::Null => return self,
            Kind::String => Self::Text,
            Kind::Bool => Self::Flag,
            Kind::Number if value.raw().parse::<i64>().is_ok() => Self::Whole,
            _ => Self::Json,
        };
        if self == Self::Null || self == own { own } else { Self::Json }
    }
}

/// A file, and the columns that its records make.
#[derive(Clone)]
pub struct Table {
    path: PathBuf,
    /// The column for a record that is an array.
    field: String,
    places: HashMap<String, usize>,
    types: Vec<ColumnType>,
    /// How many rows make a row group of a good size.
    pub group_rows: u64,
}

impl Table {
    pub(crate) fn survey(path: &Path, field: &str) -> io::Result<Self> {
        let mut lines = Lines::open(path)?;
        let mut places = HashMap::new();
        let mut types = Vec::new();
        let mut rows = 0;
        let mut add = |name: &str, value: Json<'_>| {
            let place = places.get(name).copied().unwrap_or_else(|| {
                places.insert(name.to_owned(), types.len());
                types.push(ColumnType::Null);
                types.len() - 1
            });
            types[place] = types[place].with(value);
        };
        while lines.with_next(|record| each_cell(record, field, &mut add))? > 0 {
            rows += 1;
        }
        if types.is_empty() {
            places.insert(field.into(), 0);
            types.push(ColumnType::Null);
        }
        let group_rows = (rows * ROW_GROUP_BYTES / path.metadata()?.len().max(1)).clamp(1, 122_880);
        Ok(Self { path: path.into(), field: field.into(), places, types, group_rows })
    }

    /// The rows, from the first on.
    pub fn stream(&self) -> io::Result<FFI_ArrowArrayStream> {
        let mut names: Vec<_> = self.places.iter().collect();
        names.sort_by_key(|(_, place)| **place);
        let field = |(name, place): (&String, &usize)| {
            let data_type = match self.types[*place] {
                ColumnType::Flag => DataType::Boolean,
                ColumnType::Whole => DataType::Int64,
                _ => DataType::LargeUtf8,
            };
            Field::new(name, data_type, true)
        };
        let schema = Arc::new(Schema::new(names.into_iter().map(field).collect::<Vec<_>>()));
        let (table, batch_schema, mut lines) = (self.clone(), schema.clone(), Lines::open(&self.path)?);
        let batches = std::iter::from_fn(move || table.batch(&mut lines, &batch_schema).transpose());
        Ok(FFI_ArrowArrayStream::new(Box::new(RecordBatchIterator::new(batches, schema))))
    }

    fn batch(&self, lines: &mut Lines, schema: &Arc<Schema>) -> Result<Option<RecordBatch>, ArrowError> {
        let mut builders: Vec<_> = self.types.iter().map(|&column| Builder::new(column)).collect();
        let mut bytes = 0;
        while bytes < BATCH_BYTES {
            let length = lines.with_next(|record| {
                let mut cells = vec![None; builders.len()];
                each_cell(record, &self.field, |name, value| cells[self.places[name]] = Some(value));
                builders.iter_mut().zip(cells).for_each(|(builder, cell)| builder.append(cell));
            })?;
            if length == 0 {
                break;
            }
            bytes += length;
        }
        let columns = builders.into_iter().map(Builder::finish).collect();
        (bytes > 0).then(|| RecordBatch::try_new(schema.clone(), columns)).transpose()
    }
}

fn each_cell<'a>(record: Json<'a>, field: &str, mut visit: impl FnMut(&str, Json<'a>)) {
    if record.kind() == Kind::Array {
        return visit(field, record);
    }
    record.members().for_each(|(key, value)| visit(&key.string().unwrap_or_default(), value));
}

enum Builder {
    Text(LargeStringBuilder),
    Json(LargeStringBuilder),
    Flag(BooleanBuilder),
    Whole(Int64Builder),
}

impl Builder {
    fn new(column: ColumnType) -> Self {
        match column {
            ColumnType::Null | ColumnType::Text => Self::Text(LargeStringBuilder::new()),
            ColumnType::Json => Self::Json(LargeStringBuilder::new()),
            ColumnType::Flag => Self::Flag(BooleanBuilder::new()),
            ColumnType::Whole => Self::Whole(Int64Builder::new()),
        }
    }

    fn append(&mut self, cell: Option<Json<'_>>) {
        let cell = cell.filter(|cell| cell.kind() != Kind::Null);
        match self {
            Self::Text(builder) => builder.append_option(cell.and_then(Json::string)),
            Self::Json(builder) => builder.append_option(cell.map(Json::raw)),
            Self::Flag(builder) => builder.append_option(cell.and_then(|cell| cell.flag())),
            Self::Whole(builder) => builder.append_option(cell.and_then(|cell| cell.raw().parse().ok())),
        }
    }

    fn finish(self) -> ArrayRef {
        match self {
            Self::Text(mut builder) | Self::Json(mut builder) => Arc::new(builder.finish()),
            Self::Flag(mut builder) => Arc::new(builder.finish()),
            Self::Whole(mut builder) => Arc::new(builder.finish()),
        }
    }
}

struct Lines {
    file: BufReader<File>,
    line: Vec<u8>,
}

impl Lines {
    fn open(path: &Path) -> io::Result<Self> {
        Ok(Self { file: BufReader::with_capacity(BLOCK_BYTES, File::open(path)?), line: Vec::new() })
    }

    /// Lends `visit` the next record, and gives its length, which is 0 at the end.
    fn with_next(&mut self, visit: impl FnOnce(Json<'_>)) -> io::Result<usize> {
        self.line.clear();
        self.file.read_until(b'\n', &mut self.line)?;
        if !self.line.is_empty() {
            let document = json::utf8(&self.line).and_then(|line| Document::parse_to_depth(line, usize::MAX));
            visit(document.map_err(|error| io::Error::other(error.to_string()))?.root());
        }
        Ok(self.line.len())
    }
}
