//! A run over files: checks the arguments, drives the pipeline, and commits the outputs.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use base64::Engine;
use same_file::Handle;
use uimessage_core::json::{Json, Value};
use uimessage_core::{Error, object};

use crate::input::{Inputs, Text, identity, is_standard, name_of};
use crate::output::{Draft, Lines, Output, resolve};
use crate::pipeline::{self, Reader, Writer};
use crate::records::{Block, Limit, Records};
use crate::{Fault, Job, Report, Stop, Task};

/// In each path, `-` is the standard stream.
pub struct Files {
    pub inputs: Vec<PathBuf>,
    pub output: Option<PathBuf>,
    pub rejects: Option<PathBuf>,
    /// `None` for one on each core.
    pub jobs: Option<NonZeroUsize>,
    /// The size of one record, or of one event of a capture, after decompression.
    pub max_bytes: usize,
}

/// In bytes of the input as it is stored.
pub struct Progress {
    pub read: u64,
    pub total: Option<u64>,
}

/// Called on the caller's thread many times a second, and once at the end. An error ends the run.
pub type Watch<'w> = &'w mut dyn FnMut(Progress) -> Result<(), Error>;

pub fn run(job: Job, files: &Files, watch: Watch<'_>) -> Result<Report, Stop> {
    let inputs = Inputs::list(&files.inputs, &["jsonl", "ndjson", "json"])?;
    let counts_faults = matches!(job.task, Task::Validate);
    let goes_on = counts_faults || files.rejects.is_some();
    let job = Arc::new(job);
    let limit = Limit { bytes: files.max_bytes, option: "max_record_bytes" };
    let reader = |opened| Transcripts { job: job.clone(), opened, limit, current: None };
    let job = job.clone();
    let work = move |block: &mut Block, done: &mut Done, stopped: &AtomicBool| {
        if block.records.is_empty() {
            done.notes.push(Fault::from(Error::validation("the file has no record")).placed(&block.file, 1));
        }
        for record in block.records.iter().take_while(|_| !stopped.load(SeqCst)) {
            let (bytes, mut faults) = (&block.bytes[record.range.clone()], Vec::new());
            job.apply(bytes, &mut done.lines.text, &mut faults);
            if faults.is_empty() {
                done.records += 1;
                done.lines.text.push('\n');
                continue;
            }
            done.bad
                .push((faults.into_iter().map(|fault| block.place(record, fault)).collect(), bytes.to_vec()));
            if !goes_on {
                break;
            }
        }
    };
    drive(files, inputs, goes_on, reader, work, watch)
}

pub type Opened = Box<dyn Iterator<Item = Result<(Arc<str>, Text), Stop>> + Send>;

struct Transcripts {
    job: Arc<Job>,
    opened: Opened,
    limit: Limit,
    current: Option<Records>,
}

impl Reader for Transcripts {
    type Block = Block;

    fn read(&mut self, block: &mut Block) -> Result<bool, Stop> {
        loop {
            if let Some(records) = &mut self.current
                && records.read(block, &|item| self.job.is_record(item))?
            {
                return Ok(true);
            }
            let Some((file, text)) = self.opened.next().transpose()? else { return Ok(false) };
            self.current = Some(Records::new(file, text, self.limit));
        }
    }
}

/// What one block came to.
#[derive(Default)]
pub struct Done {
    pub lines: Lines,
    pub records: u64,
    /// Each bad record after its faults, of which there is at least one.
    pub bad: Vec<(Vec<Fault>, Vec<u8>)>,
    pub notes: Vec<Fault>,
}

struct Outputs {
    output: Option<Output>,
    rejects: Option<Output>,
    goes_on: bool,
    report: Report,
}

impl Writer for Outputs {
    type Done = Done;

    fn write(&mut self, done: &mut Done) -> Result<(), Stop> {
        match &mut self.output {
            Some(output) => output.write(&mut done.lines)?,
            None => done.lines.text.clear(),
        }
        self.report.records += std::mem::take(&mut done.records);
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
        self.rejects.as_mut().map_or(Ok(()), |rejects| rejects.write(&mut rejected))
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

/// `goes_on` says that a bad record does not end the run.
pub fn drive<R: Reader>(
    files: &Files,
    mut inputs: Inputs,
    goes_on: bool,
    reader: impl FnOnce(Opened) -> R,
    work: impl Fn(&mut R::Block, &mut Done, &AtomicBool) + Send + Sync + 'static,
    watch: Watch<'_>,
) -> Result<Report, Stop> {
    check_distinct(files, &inputs)?;
    let create = |path: &Option<PathBuf>| path.as_deref().map(Output::create).transpose().map(Option::unzip);
    let ((output, output_draft), (rejects, rejects_draft)) =
        (create(&files.output)?, create(&files.rejects)?);
    let compression = output.as_ref().and_then(|output| output.compression);
    let report = Report { skipped: std::mem::take(&mut inputs.skipped), ..Report::default() };
    let (read, total) = (inputs.bytes_read.clone(), inputs.size);
    let outputs = pipeline::run(
        files.jobs,
        reader(Box::new(inputs.open())),
        move |block, done: &mut Done, stopped| {
            work(block, done, stopped);
            done.lines.pack(compression);
        },
        Outputs { output, rejects, goes_on, report },
        &mut || watch(Progress { read: read.load(SeqCst), total }),
    )?;
    // Rejects first: there must never be a new output without the records that it lacks.
    [rejects_draft, output_draft].into_iter().flatten().flatten().try_for_each(Draft::commit)?;
    Ok(Report { bytes_read: read.load(SeqCst), ..outputs.report })
}

fn check_distinct(files: &Files, inputs: &Inputs) -> Result<(), Stop> {
    let written = |path: &Path| identity(path, Handle::stdout);
    for path in files.output.iter().chain(&files.rejects) {
        if let Some(output) = written(path)
            && inputs
                .paths
                .iter()
                .any(|input| identity(input, Handle::stdin).is_some_and(|input| input == output))
        {
            return Err(Stop::Usage(format!(
                "{} is also an input; write to another file",
                name_of(path, "<stdout>")
            )));
        }
    }
    let (Some(output), Some(rejects)) = (&files.output, &files.rejects) else { return Ok(()) };
    let is_same = match (written(output), written(rejects)) {
        (Some(output), Some(rejects)) => output == rejects,
        _ if is_standard(output) || is_standard(rejects) => output == rejects,
        _ => {
            !output.exists()
                && resolve(output).is_ok_and(|output| resolve(rejects).is_ok_and(|rejects| rejects == output))
        }
    };
    if is_same {
        Err(Stop::Usage("the output and the rejects are one file; name two".into()))
    } else {
        Ok(())
    }
}
