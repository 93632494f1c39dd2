//! What becomes of one record: an array of messages, or an object that has them under one key.
//!
//! A record goes through [`survey`], [`unpack`], [`stored`], the `record` hook, [`edit`], and then its task.

mod conversion;
mod edit;
mod envelope;
mod hooks;
mod locate;
mod losses;
mod one_chat;
mod stats;
mod stored;
mod survey;
mod training;
mod unpack;
mod upgrade;

use uimessage_core::Place;
use uimessage_core::json::{self, Document, Json, Kind, Source, Value};
use uimessage_core::messages::import::Origin;
use uimessage_core::messages::list;
use uimessage_core::messages::validate::{validate, validate_message};
use uimessage_core::schema::mismatch;

pub use self::conversion::{Conversion, Destination};
pub use self::edit::Edits;
use self::envelope::Envelope;
pub(crate) use self::envelope::SOURCE_FILE;
pub use self::hooks::{HookCall, Hooks, Host};
use self::locate::Stored;
use self::survey::{Shape, survey};
pub use self::training::TrainingFormat;
use crate::{Fault, Tally};

/// A piece of a record, or a value built around such pieces.
type Node<'a> = Value<Json<'a>>;

/// What a run does to each record.
pub struct Job {
    /// The key of the messages in a record that is an object.
    pub field: String,
    /// `None` for UI messages.
    pub origin: Option<Origin>,
    /// Content that would be lost is left out and counted, and does not make its record a bad one.
    pub skip_unknown_parts: bool,
    pub edits: Edits,
    pub hooks: Option<Hooks>,
    pub task: Task,
}

pub enum Task {
    Convert(Conversion),
    Upgrade,
    Validate,
    Stats,
}

/// What became of a record.
pub(crate) enum Verdict {
    /// The task's output, if it has any, was appended.
    Good,
    /// The `record` hook left it out.
    Filtered,
    /// It is sound, but has nothing that the output's format could hold.
    Empty,
    /// There is at least one fault.
    Bad(Vec<Fault>),
}

impl Job {
    /// Appends the result to `out` and its counts to `tally`, unless the record is bad. `file` is for the
    /// result to say where it came from.
    pub(crate) fn apply(
        &self,
        record: &[u8],
        file: Option<&str>,
        out: &mut String,
        tally: &mut Tally,
    ) -> Verdict {
        let document = match json::utf8(record).and_then(Document::parse) {
            Ok(document) => document,
            Err(error) => return Verdict::Bad(vec![Fault::of_syntax(error, record)]),
        };
        let length = out.len();
        let mut work = Work { job: self, file, out, tally: Tally::default() };
        let verdict =
            work.open(document.root(), Pass::Input).unwrap_or_else(|fault| Verdict::Bad(vec![*fault]));
        let Verdict::Bad(mut faults) = verdict else {
            tally.take(&mut work.tally);
            return verdict;
        };
        out.truncate(length);
        for fault in faults.iter_mut().filter(|_| document.root().kind() == Kind::Object) {
            if let Some(rest) = fault.path.strip_prefix("messages") {
                fault.path = format!("{}{rest}", self.field);
            }
        }
        Verdict::Bad(faults)
    }

    /// Whether the first item of an array is a chat, and so not a message.
    pub(crate) fn is_record(&self, item: &[u8]) -> bool {
        let Ok(document) = json::utf8(item).and_then(Document::parse) else { return false };
        match document.root().kind() {
            Kind::Object => !document.value().get(&self.field).is_absent() || !is_message(&document.value()),
            Kind::String => {
                !Document::parse(&document.value().str()).is_ok_and(|inner| is_message(&inner.value()))
            }
            kind => kind == Kind::Array,
        }
    }
}

fn is_message(value: &Node<'_>) -> bool {
    ["role", "parts"].iter().chain(stored::WRAPPERS).any(|key| !value.get(key).is_absent())
}

/// The name of the tool that a part calls; `None` for any other part.
fn tool_name(part: &Node<'_>) -> Option<String> {
    match &*part.get("type").str() {
        "dynamic-tool" => Some(part.get("toolName").str().into_owned()),
        kind => kind.strip_prefix("tool-").map(str::to_owned),
    }
}

/// Which text of a record is being read.
#[derive(Clone, Copy, PartialEq)]
enum Pass {
    Input,
    /// What the `record` hook returned.
    Edited,
}

type Outcome<T = Verdict> = Result<T, Box<Fault>>;

/// The work on one record.
struct Work<'w> {
    job: &'w Job,
    file: Option<&'w str>,
    out: &'w mut String,
    tally: Tally,
}

impl Work<'_> {
    /// Finds the messages, which a database may have exported as a string.
    fn open(&mut self, record: Json<'_>, pass: Pass) -> Outcome {
        let whole = Value::Source(record);
        let messages = if record.kind() == Kind::Object { whole.get(&self.job.field) } else { whole.clone() };
        let expected = match messages.kind() {
            Kind::Array => return self.unpack(record, &messages, pass),
            Kind::String => {
                let text = unpack::json_text(&messages).at("messages")?;
                let inner = Document::parse(&text).at("messages")?;
                return self.unpack(record, &list(&inner.value())?, pass);
            }
            Kind::Absent if is_message(&whole) => {
                "a chat; this is one message, so name its chat's key with --group-by"
            }
            Kind::Absent => "an array of messages, or name their key with the `field` option",
            _ => "an array of messages",
        };
        Err(mismatch(&messages, expected).at("messages").into())
    }

    fn unpack(&mut self, record: Json<'_>, messages: &Node<'_>, pass: Pass) -> Outcome {
        let origin = self.job.origin.filter(|_| pass == Pass::Input);
        let shape = match messages {
            Value::Source(messages) if origin.is_none() => survey(*messages),
            _ => Shape::Other,
        };
        let reader = stored::StoredReader::new(origin, self.job.skip_unknown_parts, shape);
        if shape <= Shape::Plain {
            return self.read(record, messages, reader, pass);
        }
        match unpack::unpack(messages, origin)? {
            Some(text) => self.read(record, &Document::parse(&text).at("messages")?.value(), reader, pass),
            None => self.read(record, messages, reader, pass),
        }
    }

    fn read(
        &mut self,
        record: Json<'_>,
        messages: &Node<'_>,
        reader: stored::StoredReader,
        pass: Pass,
    ) -> Outcome {
        let (job, stored) = (self.job, Stored(messages.clone()));
        let mut envelope = Envelope::new(record, &job.field);
        reader.check_one_chat(messages, record.kind() == Kind::Object)?;
        if let (Task::Validate, None) = (&job.task, job.origin) {
            return Ok(self.validate(&stored, &reader));
        }
        let system = if reader.has_system_key() { envelope.remove("system") } else { Value::Absent };
        let mut current = reader.read(&stored, &system, &mut self.tally)?;
        if let Some(hooks) = job.hooks.as_ref().filter(|hooks| hooks.has_record_hook && pass == Pass::Input) {
            return self.call_record_hook(hooks, &envelope.around(current.into()).to_json()?);
        }
        envelope.set_file(self.file);
        match &job.task {
            Task::Stats => stats::count(&stored, &current, &mut self.tally)?,
            Task::Convert(conversion) => {
                let found = edit::apply(job, reader.shape, &stored, &mut current, &mut self.tally)?;
                if reader.shape == Shape::Other {
                    losses::count_other_keys(&current, &mut self.tally);
                }
                return self.convert(conversion, &stored, current, found, &envelope);
            }
            Task::Upgrade | Task::Validate => {
                edit::apply(job, reader.shape, &stored, &mut current, &mut self.tally)?;
                let valid = upgrade::made_valid(record.raw(), &stored, current, &mut self.tally)?;
                if matches!(job.task, Task::Upgrade) {
                    envelope.around(valid).write(self.out)?;
                }
            }
        }
        Ok(Verdict::Good)
    }

    fn call_record_hook(&mut self, hooks: &Hooks, record: &str) -> Outcome {
        let answers = hooks.host.call(&[HookCall::Record(Document::parse(record)?.value())])?;
        let answers = Document::parse(&answers)?;
        let Some(edited) = answers.root().elements().find(|edited| edited.kind() != Kind::Null) else {
            self.tally = Tally::default();
            self.tally.left_out("records, by the record hook", 1);
            return Ok(Verdict::Filtered);
        };
        self.open(edited, Pass::Edited).map_err(|fault| {
            let reason = format!("in what the record hook returned, {fault}");
            Box::new(Fault { path: String::new(), reason, ..*fault })
        })
    }

    /// Finds the first fault of every message.
    fn validate(&mut self, stored: &Stored<'_>, reader: &stored::StoredReader) -> Verdict {
        let mut faults = Vec::new();
        if stored.0.items().next().is_none() {
            faults.extend(validate(&stored.0).err().map(Fault::from));
        }
        for (index, row) in stored.0.items().enumerate() {
            if !reader.is_in_chat(&row, &mut self.tally) {
                continue;
            }
            let checked = reader.read_one(stored, index, &row, &mut self.tally).and_then(|message| {
                validate_message(&message, &mut false)
                    .map_err(|error| stored.fault_in(index, &message, error))
            });
            faults.extend(checked.err().map(|fault| *fault));
        }
        if faults.is_empty() { Verdict::Good } else { Verdict::Bad(faults) }
    }
}
