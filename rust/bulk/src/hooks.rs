//! Conversion with an application's hooks.
//!
//! A first pass lists the questions, and is the result if there are none. So only a record that needs a
//! hook waits for the host, and it waits once.

use uimessage_core::json::{Document, Json, Value};
use uimessage_core::messages::convert::{Hooks, convert};
use uimessage_core::{Error, Result};

pub struct Question<'a> {
    /// `None` for a data part.
    pub tool: Option<String>,
    pub part: Value<Json<'a>>,
}

/// The application's hooks. They are asked from many threads.
pub trait Host: Send + Sync {
    /// Whether this tool has an output hook; `None` if there is no such tool.
    fn tool(&self, name: &str) -> Option<bool>;
    fn converts_data_parts(&self) -> bool;
    /// A JSON array with an answer to each question.
    fn answer(&self, questions: &[Question<'_>]) -> Result<String>;
}

struct Asking<'h, F>(&'h dyn Host, F);

type Part<'a> = Value<Json<'a>>;

impl<'a, F: FnMut(Option<&str>, &Part<'a>) -> Option<Part<'a>>> Hooks<Json<'a>> for Asking<'_, F> {
    fn knows_tool(&self, name: &str) -> bool {
        self.0.tool(name).is_some()
    }

    fn tool_output(&mut self, name: &str, part: &Part<'a>) -> Result<Option<Part<'a>>> {
        Ok(if self.0.tool(name) == Some(true) { self.1(Some(name), part) } else { None })
    }

    fn data_part(&mut self, part: &Part<'a>) -> Result<Option<Part<'a>>> {
        Ok(if self.0.converts_data_parts() { self.1(None, part).filter(Value::is_set) } else { None })
    }
}

/// Lends the model messages to `then`.
pub fn convert_with<'a, E: From<Error>>(
    host: &dyn Host,
    messages: &Part<'a>,
    ignore_incomplete: bool,
    then: impl FnOnce(&Part<'_>) -> Result<(), E>,
) -> Result<(), E> {
    let mut questions = Vec::new();
    let note = |tool: Option<&str>, part: &Part<'a>| {
        questions.push(Question { tool: tool.map(str::to_owned), part: part.clone() });
        None
    };
    let unanswered = convert(messages, ignore_incomplete, &mut Asking(host, note))?;
    if questions.is_empty() {
        return then(&unanswered.value);
    }
    let answers = host.answer(&questions)?;
    let answers = Document::parse(&answers)?;
    let mut answers = answers.root().elements().map(Value::Source);
    let take = |_: Option<&str>, _: &Part<'_>| answers.next();
    then(&convert(messages, ignore_incomplete, &mut Asking(host, take))?.value)
}
