//! What becomes of one record: an array of messages, or an object that has them under one key.

use uimessage_core::json::{self, Document, Json, Kind, Source, Value, close_list};
use uimessage_core::messages::convert::{NoHooks, convert};
use uimessage_core::messages::validate::{validate, validate_message};
use uimessage_core::messages::{list, ui_messages, upgrade};
use uimessage_core::model::repair::repair;
use uimessage_core::providers::Format;
use uimessage_core::schema::mismatch;
use uimessage_core::{Error, Place, object};

use crate::Fault;
use crate::hooks::{Host, convert_with};

pub struct Job {
    /// The key of the messages in a record that is an object.
    pub field: String,
    pub task: Task,
}

pub enum Task {
    Convert(Conversion),
    Upgrade,
    Validate,
}

pub struct Conversion {
    /// `None` for model messages.
    pub to: Option<Format>,
    pub ignore_incomplete_tool_calls: bool,
    pub repair: bool,
    pub hooks: Option<Box<dyn Host>>,
}

type Messages<'a> = Value<Json<'a>>;

impl Job {
    /// Appends either the result to `out` or what is wrong to `faults`.
    pub(crate) fn apply(&self, record: &[u8], out: &mut String, faults: &mut Vec<Fault>) {
        let document = match json::utf8(record).and_then(Document::parse) {
            Ok(document) => document,
            Err(error) => return faults.push(Fault::of_syntax(error, record)),
        };
        let (length, count) = (out.len(), faults.len());
        if let Err(fault) = self.open(document.root(), out, faults) {
            out.truncate(length);
            faults.push(fault);
        }
        for fault in faults[count..].iter_mut().filter(|_| document.root().kind() == Kind::Object) {
            if let Some(rest) = fault.path.strip_prefix("messages") {
                fault.path = format!("{}{rest}", self.field);
            }
        }
    }

    /// Finds the messages, which a database may have exported as a string, and performs the task on them.
    fn open(&self, record: Json<'_>, out: &mut String, faults: &mut Vec<Fault>) -> Result<(), Fault> {
        let whole = Value::Source(record);
        let stored = if record.kind() == Kind::Object { whole.get(&self.field) } else { whole };
        match stored.kind() {
            Kind::Array => self.perform(record, &stored, out, faults),
            Kind::String => {
                let text = stored.str();
                let inner = Document::parse(&text).at("messages")?;
                self.perform(record, &list(&inner.value())?, out, faults)
            }
            Kind::Absent => {
                let expected = "an array of messages, or name their key with the `field` option";
                Err(mismatch(&stored, expected).at("messages").into())
            }
            _ => Err(mismatch(&stored, "an array of messages").at("messages").into()),
        }
    }

    /// Whether the first item of an array is a chat, and so not a message.
    pub(crate) fn is_record(&self, item: &[u8]) -> bool {
        let Ok(document) = json::utf8(item).and_then(Document::parse) else { return false };
        let has = |key| !document.value().get(key).is_absent();
        match document.root().kind() {
            Kind::Object => has(&self.field) || !(has("role") || has("parts")),
            kind => matches!(kind, Kind::Array | Kind::String),
        }
    }

    fn perform(
        &self,
        record: Json<'_>,
        messages: &Messages<'_>,
        out: &mut String,
        faults: &mut Vec<Fault>,
    ) -> Result<(), Fault> {
        match &self.task {
            Task::Convert(conversion) => {
                let ignore = conversion.ignore_incomplete_tool_calls;
                let mut finish = |model: &Messages<'_>| self.write_converted(conversion, record, model, out);
                match &conversion.hooks {
                    Some(host) => convert_with(&**host, messages, ignore, finish),
                    None => finish(&convert(messages, ignore, &mut NoHooks)?.value),
                }
            }
            Task::Upgrade => {
                let upgraded = ui_messages(messages)?.into();
                // What could not be converted afterwards is a bad record now.
                convert(&upgraded, false, &mut NoHooks)?;
                self.write(record, &upgraded, &Value::Absent, out)
            }
            Task::Validate if messages.items().next().is_none() => Ok(validate(messages).map(drop)?),
            Task::Validate => {
                let verdicts = messages.items().enumerate().map(|(index, message)| {
                    upgrade::current(&message)
                        .and_then(|message| validate_message(&message, &mut false))
                        .at(index)
                });
                faults.extend(verdicts.filter_map(|verdict| verdict.at("messages").err()).map(Fault::from));
                Ok(())
            }
        }
    }

    fn write_converted(
        &self,
        conversion: &Conversion,
        record: Json<'_>,
        model: &Messages<'_>,
        out: &mut String,
    ) -> Result<(), Fault> {
        let Some(format) = conversion.to else {
            let messages = if conversion.repair { repair(model)? } else { model.clone() };
            return self.write(record, &messages, &Value::Absent, out);
        };
        let request = format.to_request(model)?;
        let (messages, system) = (request.get("messages").or(request.get("input")), request.get("system"));
        if system.is_set() && record.kind() != Kind::Object {
            // An array has no key for the system prompt, so it goes first.
            let first = std::iter::once(object! { "role": "system", "content": system });
            return Ok(first.chain(messages.items()).collect::<Messages<'_>>().write(out)?);
        }
        self.write(record, &messages, &system, out)
    }

    /// Writes the record with `messages` in place of its own, and `system`, if there is one, before them.
    fn write(
        &self,
        record: Json<'_>,
        messages: &Messages<'_>,
        system: &Messages<'_>,
        out: &mut String,
    ) -> Result<(), Fault> {
        if record.kind() != Kind::Object {
            return Ok(messages.write(out)?);
        }
        if system.is_set() && record.get("system").is_some() {
            let reason = "the chat's system messages would replace this key; rename it";
            return Err(Error::validation(reason).at("system").into());
        }
        let mut messages = Some(messages);
        out.push('{');
        for (key, value) in record.members() {
            let value = match key.is(&self.field).then(|| messages.take()) {
                None => &Value::Source(value),
                Some(None) => continue,
                Some(Some(messages)) => {
                    if system.is_set() {
                        out.push_str("\"system\":");
                        system.write(out)?;
                        out.push(',');
                    }
                    messages
                }
            };
            key.copy_to(out);
            out.push(':');
            value.write(out)?;
            out.push(',');
        }
        close_list('}', out);
        Ok(())
    }
}
