//! Stored transcripts in bulk: files, compression, threads and Arrow. No Python.
//!
//! A [`Job`] says what becomes of one record. [`run`] applies it to files and [`arrow`] to a column, both
//! on the threads of one ordered pipeline. [`assemble`] and [`check`] read captured streams.

#![deny(unsafe_code)]

pub mod arrow;
mod assemble;
mod capture;
mod check;
mod error;
mod hooks;
mod input;
mod job;
mod layout;
mod output;
mod pipeline;
mod records;
mod report;
mod run;

pub use assemble::assemble;
pub use check::check;
pub use error::{Fault, Stop};
pub use hooks::{Host, Question};
pub use job::{Conversion, Job, Task};
pub use report::{FaultKind, Report};
pub use run::{Files, Progress, Watch, run};
