//! Current UI messages to model messages, a provider's request or a training example.

use uimessage_core::json::Value;
use uimessage_core::messages::convert::{NoHooks, convert};
use uimessage_core::model::repair::repair;
use uimessage_core::object;
use uimessage_core::providers::Target;
use uimessage_core::schema::message::is_tool;

use super::edit::Found;
use super::envelope::Envelope;
use super::locate::Stored;
use super::training::TrainingFormat;
use super::{Node, Outcome, Verdict, Work, losses};
use crate::Tally;

pub struct Conversion {
    pub to: Destination,
    pub ignore_incomplete_tool_calls: bool,
}

/// The format that a conversion writes.
pub enum Destination {
    Model {
        repair: bool,
    },
    Provider(Target),
    Training {
        format: TrainingFormat,
        /// A JSON array of the application's tools, each with `name`, `description` and `parameters`.
        tools: String,
    },
}

/// The keys under which the formats have their list of messages.
const HISTORY_KEYS: &[&str] = &["messages", "input", "contents"];

impl Work<'_> {
    pub(super) fn convert<'a>(
        &mut self,
        conversion: &Conversion,
        stored: &Stored<'a>,
        mut messages: Vec<Node<'a>>,
        found: Found,
        envelope: &Envelope<'_>,
    ) -> Outcome {
        let (job, to) = (self.job, &conversion.to);
        if let Some(hooks) = job.hooks.as_ref().filter(|_| found.has_failed_calls) {
            hooks.filter_errors(&mut messages, &mut self.tally)?;
        }
        if !matches!(to, Destination::Model { .. }) {
            messages.iter_mut().for_each(|message| add_steps(message, &mut self.tally));
        }
        let messages: Node<'a> = messages.into();
        let ignore_incomplete =
            conversion.ignore_incomplete_tool_calls || matches!(to, Destination::Training { .. });
        let mut finish = |model: &Node<'_>, shown: &[Node<'_>]| {
            if found.has_data_parts {
                losses::count_data_parts(&messages, shown, &mut self.tally);
            }
            if found.has_open_calls {
                losses::count_open_calls(&messages, model, &mut self.tally);
            }
            self.write(to, stored, model, &found, envelope)
        };
        match &job.hooks {
            Some(hooks) => hooks.convert(stored, &messages, ignore_incomplete, finish),
            None => {
                let converted = convert(&messages, ignore_incomplete, &mut NoHooks);
                finish(&converted.map_err(|error| stored.fault(&messages, error))?.value, &[])
            }
        }
    }

    fn write<'a>(
        &mut self,
        to: &Destination,
        stored: &Stored<'_>,
        model: &Node<'a>,
        found: &Found,
        envelope: &Envelope<'a>,
    ) -> Outcome {
        let in_record = |error| stored.fault(model, error);
        let mut repaired = || {
            let repaired = repair(model).map_err(in_record)?;
            losses::count_repairs(model, &repaired, &mut self.tally);
            Outcome::Ok(repaired)
        };
        match to {
            Destination::Model { repair: false } => envelope.around(model.clone()).write(self.out)?,
            Destination::Model { repair: true } => envelope.around(repaired()?).write(self.out)?,
            Destination::Provider(target) => {
                // The request is repaired anyway. Doing it here too is only to count what that does to calls.
                let counted = if found.has_open_calls || losses::repeats_a_call(model) {
                    repaired()?
                } else {
                    model.clone()
                };
                let request = target.to_request(model).map_err(in_record)?;
                losses::count_unsent(target, &counted, &request, &mut self.tally);
                let (mut envelope, mut history) = (envelope.clone(), Value::Absent);
                for (key, value) in request.entries() {
                    if HISTORY_KEYS.contains(&&*key.str()) {
                        history = value
                    } else {
                        envelope.insert(key, value)?
                    }
                }
                envelope.around(history).write(self.out)?;
            }
            Destination::Training { format, tools } => {
                let repaired = repaired()?;
                let written = format.write(&repaired, tools, envelope, self.out, &mut self.tally);
                return written.map_err(|error| stored.fault(&repaired, error));
            }
        }
        Ok(Verdict::Good)
    }
}

/// Starts a step where a reply that was stored with no `step-start` goes on after a tool's result. The
/// answer would otherwise come before the result that it is drawn from.
fn add_steps(message: &mut Node<'_>, tally: &mut Tally) {
    let stored = message.get("parts");
    if !message.get("role").is("assistant") || stored.items().any(|part| part.get("type").is("step-start")) {
        return;
    }
    let (mut parts, mut has_result, mut added) = (Vec::new(), false, 0);
    for part in stored.items() {
        let kind = part.get("type");
        if has_result && matches!(&*kind.str(), "text" | "reasoning" | "file") {
            parts.push(object! { "type": "step-start" });
            (has_result, added) = (false, added + 1);
        }
        has_result |= is_tool(&kind.str())
            && part.get("state").str().starts_with("output-")
            && !part.get("providerExecuted").is_true();
        parts.push(part);
    }
    if added > 0 {
        tally.invented("starts of steps", added);
        *message = message.with("parts", parts);
    }
}
