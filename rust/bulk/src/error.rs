//! What is wrong with one record, and what ends a run.

use std::sync::Arc;
use std::{fmt, io};

use uimessage_core::error::Cause;
use uimessage_core::{Error, ErrorKind};

use crate::formats;

/// Reads as `file:line: path: reason`.
#[derive(Debug)]
pub struct Fault {
    /// Empty for a row of a column.
    pub file: Arc<str>,
    pub line: u64,
    pub path: String,
    pub reason: String,
    pub kind: ErrorKind,
    /// What a hook raised.
    pub cause: Option<Cause>,
}

/// Until it is [placed](Fault::placed), a fault's line counts from the start of its record.
impl From<Error> for Fault {
    fn from(mut error: Error) -> Self {
        let (path, reason) = (error.path(), error.reason().to_owned());
        Self { file: "".into(), line: 1, path, reason, kind: error.kind(), cause: error.take_cause() }
    }
}

impl From<Error> for Box<Fault> {
    fn from(error: Error) -> Self {
        Self::new(error.into())
    }
}

impl Fault {
    /// Says that the record starts at this line of this file.
    pub(crate) fn placed(self, file: &Arc<str>, line: u64) -> Self {
        Self { file: file.clone(), line: line + self.line - 1, ..self }
    }

    /// Takes the line out of a syntax error's words, where it would contradict the line in the file, and
    /// names the cause if it is a common one. Any other error is left as it is.
    pub(crate) fn of_syntax(error: Error, text: &[u8]) -> Self {
        let fault = Self::from(error);
        let split = || {
            let (reason, place) = fault.reason.rsplit_once(" at line ")?;
            let (line, column) = place.split_once(" column ")?;
            let (line, column): (usize, usize) = (line.parse().ok()?, column.parse().ok()?);
            let start: usize =
                text.split_inclusive(|&byte| byte == b'\n').take(line - 1).map(<[u8]>::len).sum();
            let (before, rest) = text.split_at_checked((start + column).saturating_sub(1))?;
            let cure = match (cure(before, rest), formats::diagnosis(text)) {
                ("", Some(diagnosis)) => format!("; {diagnosis}"),
                (cure, _) => cure.into(),
            };
            Some((line as u64, format!("{reason} at column {column}{cure}")))
        };
        match split() {
            Some((line, reason)) => Self { line, reason, ..fault },
            None => fault,
        }
    }
}

/// What to do about a syntax error between these two pieces of text.
fn cure(before: &[u8], rest: &[u8]) -> &'static str {
    match (before.trim_ascii_end().last(), rest) {
        _ if rest.starts_with(b"NaN") || rest.starts_with(b"Infinity") => "; write null for NaN and Infinity",
        (_, [b'`', b'`', ..]) => "; remove the Markdown fence",
        (_, [b'/', b'/' | b'*', ..]) => "; remove the comment",
        (_, [b'\'', ..]) => "; use double quotes",
        (Some(b','), [b']' | b'}', ..]) | (None, []) => "; remove the spare comma",
        (Some(b']' | b'}'), [b'[' | b'{', ..]) => {
            "; end each record with LF or CRLF, and each item with a comma"
        }
        _ => "",
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.file.is_empty() {
            write!(f, "{}:{}: ", self.file, self.line)?;
        }
        if !self.path.is_empty() {
            write!(f, "{}: ", self.path)?;
        }
        f.write_str(&self.reason)
    }
}

/// Why a run ends before its input does.
#[derive(Debug)]
pub enum Stop {
    /// A bad record with nowhere to go, or a file in which the next record cannot be found.
    Fault(Box<Fault>),
    /// The system refused to read or write the named file.
    Io(Arc<str>, io::Error),
    /// The arguments contradict each other. Nothing has been read or written.
    Usage(String),
    /// The caller's watcher said so, or something failed that is no file's fault.
    Other(Error),
}

impl Stop {
    pub(crate) fn io(file: &Arc<str>) -> impl Fn(io::Error) -> Self {
        move |error| Self::Io(file.clone(), error)
    }

    /// An error while reading is the system's if it has a number, the table engine's if it holds a
    /// `Stop`, and otherwise a decompressor's.
    pub(crate) fn reading(file: &Arc<str>, line: u64, error: io::Error) -> Self {
        if error.raw_os_error().is_some() {
            return Self::Io(file.clone(), error);
        }
        let error = match error.downcast::<Self>() {
            Ok(stop) => return stop,
            Err(error) => error,
        };
        let reason = match error.kind() {
            io::ErrorKind::UnexpectedEof => format!("the archive is cut short ({error}); copy it again"),
            _ => format!("the archive is damaged ({error}); copy it again"),
        };
        Fault::from(Error::protocol(reason)).placed(file, line).into()
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fault(fault) => fault.fmt(f),
            Self::Io(file, error) => write!(f, "{file}: {error}"),
            Self::Usage(reason) => f.write_str(reason),
            Self::Other(error) => error.fmt(f),
        }
    }
}

impl std::error::Error for Stop {}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Self::Fault(Box::new(fault))
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}
