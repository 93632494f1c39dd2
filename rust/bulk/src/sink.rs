//! The end of the pipeline: writes each block's results and rejects, and keeps the report.

use base64::Engine;
use uimessage_core::json::{Json, Value};
use uimessage_core::{Error, object};

use crate::formats::Escapes;
use crate::job::Verdict;
use crate::output::{Lines, Output};
use crate::pipeline::Writer;
use crate::{Fault, Report, Stop, Tally};

/// What one block came to.
#[derive(Default)]
pub struct Done {
    pub lines: Lines,
    pub records: u64,
    /// Good records that the `record` hook left out.
    pub filtered: u64,
    /// Each bad record after its faults, of which there is at least one.
    pub bad: Vec<(Vec<Fault>, Vec<u8>)>,
    pub notes: Vec<Fault>,
    pub tally: Tally,
    pub escapes: Escapes,
    /// Ends the run, once the rest has been written.
    pub stop: Option<Stop>,
}

impl Done {
    /// Takes the verdict on a record. `place` says where in the input each of its faults is.
    pub fn add_verdict(&mut self, verdict: Verdict, record: &[u8], place: impl FnMut(Fault) -> Fault) {
        self.escapes.read(record);
        match verdict {
            Verdict::Good => {
                self.records += 1;
                self.lines.text.push('\n');
            }
            Verdict::Filtered => self.filtered += 1,
            Verdict::Empty => {}
            Verdict::Bad(faults) => self.bad.push((faults.into_iter().map(place).collect(), record.to_vec())),
        }
    }
}

pub struct Sink {
    pub output: Option<Output>,
    pub rejects: Option<Output>,
    /// A bad record does not end the run.
    pub goes_on: bool,
    pub filtered: u64,
    pub escapes: Escapes,
    pub report: Report,
}

impl Writer for Sink {
    type Done = Done;

    fn write(&mut self, done: &mut Done) -> Result<(), Stop> {
        match &mut self.output {
            Some(output) => output.write(&mut done.lines)?,
            None => done.lines.text.clear(),
        }
        self.report.records += std::mem::take(&mut done.records);
        self.filtered += std::mem::take(&mut done.filtered);
        self.escapes = self.escapes.max(done.escapes);
        self.report.tally.take(&mut done.tally);
        done.notes.drain(..).for_each(|note| self.report.note(&note));
        let mut rejected = Lines::default();
        for (mut faults, record) in done.bad.drain(..) {
            if !self.goes_on {
                return Err(faults.swap_remove(0).into());
            }
            self.report.rejected += 1;
            faults.iter().for_each(|fault| self.report.count(fault));
            if self.rejects.is_some() {
                write_reject(&faults[0], &record, &mut rejected.text)?;
            }
        }
        self.rejects.as_mut().map_or(Ok(()), |rejects| rejects.write(&mut rejected))?;
        done.stop.take().map_or(Ok(()), Err)
    }

    fn close(&mut self) -> Result<(), Stop> {
        self.output.iter_mut().chain(&mut self.rejects).try_for_each(Output::close)
    }
}

/// The record goes in as a string, since it may not be JSON, or as base64 if it is not even text.
fn write_reject(fault: &Fault, record: &[u8], out: &mut String) -> Result<(), Error> {
    let text = str::from_utf8(record).ok();
    let reject: Value<Json<'_>> = object! {
        "version": 1,
        "file": Value::string(&*fault.file),
        "line": fault.line as i64,
        "path": Value::string(&fault.path),
        "reason": Value::string(&fault.reason),
        "record": text.map(Value::string),
        "recordBase64": text.is_none().then(|| base64::engine::general_purpose::STANDARD.encode(record)),
    };
    reject.write(out).map(|()| out.push('\n'))
}
