//! An application's hooks, as the threads of a job call them.
//!
//! A first conversion lists the calls, and is the result if there are none. So only a record that needs a
//! hook waits for the host, and it waits once.

use uimessage_core::Result;
use uimessage_core::json::{Document, Value};
use uimessage_core::messages::hooks::HookPlan;

use super::locate::Stored;
use super::{Node, Outcome, tool_name};
use crate::Tally;

/// One call of a hook, with its arguments.
pub enum HookCall<'a> {
    /// A tool's name, and its part that has an output. The answer is what the model sees of it.
    ToolOutput(String, Node<'a>),
    /// The same for a part that has an `errorText`. The answer is the text in its place, or null for none.
    ToolError(String, Node<'a>),
    /// The answer is a text or file part, or null.
    DataPart(Node<'a>),
    /// The answer is the record in its place, or null to leave it out.
    Record(Node<'a>),
}

/// Runs hooks, for many threads at once.
pub trait Host: Send + Sync {
    /// A JSON array with the answer to each call.
    fn call(&self, calls: &[HookCall<'_>]) -> Result<String>;
}

/// Which hooks a job has, and who runs them.
pub struct Hooks {
    pub plan: HookPlan,
    pub has_record_hook: bool,
    pub host: Box<dyn Host>,
}

/// What stands for an error's text that its tool's hook could not vouch for.
const WITHHELD: &str = "The tool failed.";

impl Hooks {
    /// Lends `then` the model messages, and the data parts that became part of them.
    pub(super) fn convert<'a, R>(
        &self,
        stored: &Stored<'_>,
        messages: &Node<'a>,
        ignore_incomplete: bool,
        then: impl FnOnce(&Node<'_>, &[Node<'_>]) -> Outcome<R>,
    ) -> Outcome<R> {
        let mut calls = Vec::new();
        let listed = self.plan.convert(messages, ignore_incomplete, |tool, part: &Node<'a>| {
            calls.push(match tool {
                Some(name) => HookCall::ToolOutput(name.into(), part.clone()),
                None => HookCall::DataPart(part.clone()),
            });
            Ok(None)
        });
        let unanswered = listed.map_err(|error| stored.fault(messages, error))?;
        if calls.is_empty() {
            return then(&unanswered.value, &[]);
        }
        let answers = self.host.call(&calls)?;
        let answers = Document::parse(&answers)?;
        let (mut answers, mut shown) = (answers.root().elements().map(Value::Source), Vec::new());
        let answered = self.plan.convert(messages, ignore_incomplete, |tool, part| {
            let answer = answers.next().filter(|answer| tool.is_some() || answer.is_set());
            shown.extend((tool.is_none() && answer.is_some()).then(|| part.clone()));
            Ok(answer)
        });
        then(&answered.map_err(|error| stored.fault(messages, error))?.value, &shown)
    }

    /// Passes the text of each failed call through its tool's hook, since a hook that hides what a tool
    /// returns would otherwise let the same data through in an error.
    pub(super) fn filter_errors<'a>(&self, messages: &mut [Node<'a>], tally: &mut Tally) -> Result<()> {
        let hooked = |part: &Node<'a>| {
            let has_text = part.get("state").is("output-error") && part.get("errorText").text().is_some();
            has_text.then(|| tool_name(part)).flatten().filter(|name| self.plan.has_output_hook(name))
        };
        for message in messages {
            let mut parts: Vec<_> = message.get("parts").items().collect();
            let (failed, calls): (Vec<_>, Vec<_>) = (parts.iter().enumerate())
                .filter_map(|(index, part)| Some((index, HookCall::ToolError(hooked(part)?, part.clone()))))
                .unzip();
            if calls.is_empty() {
                continue;
            }
            let answers = self.host.call(&calls)?;
            for (index, answer) in failed.into_iter().zip(Document::parse(&answers)?.root().elements()) {
                let text = answer.string();
                tally
                    .left_out("error texts that to_model_output could not read", usize::from(text.is_none()));
                parts[index] =
                    parts[index].with("errorText", Value::string(text.as_deref().unwrap_or(WITHHELD)));
            }
            *message = message.with("parts", parts);
        }
        Ok(())
    }
}
