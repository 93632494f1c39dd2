//! What is wrong with one record, and what ends a run.

use std::sync::Arc;
use std::{fmt, io};

use uimessage_core::error::Cause;
use uimessage_core::{Error, ErrorKind};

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

impl Fault {
    /// Says that the record starts at this line of this file.
    pub(crate) fn placed(self, file: &Arc<str>, line: u64) -> Self {
        Self { file: file.clone(), line: line + self.line - 1, ..self }
    }

    /// Takes the line out of a syntax error's words, where it would contradict the line in the file.
    pub(crate) fn of_syntax(error: Error) -> Self {
        let fault = Self::from(error);
        let split = || {
            let (reason, place) = fault.reason.rsplit_once(" at line ")?;
            let (line, column) = place.split_once(" column ")?;
            let cure = if reason.ends_with("trailing characters") {
                "; end each record with LF or CRLF"
            } else {
                ""
            };
            Some((line.parse().ok()?, format!("{reason} at column {column}{cure}")))
        };
        match split() {
            Some((line, reason)) => Self { line, reason, ..fault },
            None => fault,
        }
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

    /// An error while reading is the system's if it has a number, and otherwise a decompressor's.
    pub(crate) fn reading(file: &Arc<str>, line: u64, error: io::Error) -> Self {
        if error.raw_os_error().is_some() {
            return Self::Io(file.clone(), error);
        }
        let state = if error.kind() == io::ErrorKind::UnexpectedEof { "cut short" } else { "damaged" };
        let reason = format!("the archive is {state} ({error}); copy it again");
        Fault::from(Error::protocol(reason)).placed(file, line).into()
    }
}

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
