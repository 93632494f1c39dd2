//! Decides which of the application's schemas applies to what in valid messages, and what a mismatch means.

use super::{WRAPPED_CUSTOM, each_part};
use crate::error::excerpt;
use crate::json::{Kind, Source, Value};
use crate::{Error, ErrorKind, Place, Result};

#[derive(Clone, Copy)]
pub enum Subject<'a> {
    Metadata,
    Data(&'a str),
    ToolInput(&'a str),
    ToolOutput(&'a str),
}

/// The application's schemas.
pub trait Schemas<S> {
    fn checks_metadata(&self) -> bool;
    /// Whether this data part has a schema; `None` if data parts are not checked at all.
    fn knows_data(&self, name: &str) -> Option<bool>;
    /// Whether this tool exists; `None` if tools are not checked at all.
    fn knows_tool(&self, name: &str) -> Option<bool>;
    /// The value as the schema reads it. A mismatch is a validation error.
    fn read(&self, subject: Subject<'_>, value: &Value<S>) -> Result<Value<S>>;
    /// [`read`](Self::read) for its verdict alone, which costs much less.
    fn check(&self, subject: Subject<'_>, value: &Value<S>) -> Result<()>;
}

pub fn apply<S: Source>(messages: &Value<S>, schemas: &impl Schemas<S>) -> Result<Value<S>> {
    let checked =
        messages.items().enumerate().map(|(index, message)| check_message(message, schemas).at(index));
    checked.collect::<Result<_>>().at("messages")
}

fn check_message<S: Source>(mut message: Value<S>, schemas: &impl Schemas<S>) -> Result<Value<S>> {
    if schemas.checks_metadata() {
        let given = message.get("metadata");
        message = message.with("metadata", schemas.read(Subject::Metadata, &given).at("metadata")?.or(given));
    }
    let mut parts = Vec::new();
    each_part(&message.get("parts"), |part| {
        let kind = part.get("type");
        parts.push(match kind.str().split_once('-') {
            Some(("data", name)) if !kind.is(WRAPPED_CUSTOM) => check_data(part, name, schemas).at("data")?,
            Some(("tool", name)) => check_tool(part, name, schemas)?,
            _ => part,
        });
        Ok(())
    })?;
    Ok(message.with("parts", parts))
}

fn check_data<S: Source>(part: Value<S>, name: &str, schemas: &impl Schemas<S>) -> Result<Value<S>> {
    match schemas.knows_data(name) {
        None => Ok(part),
        Some(true) => Ok(part.with("data", schemas.read(Subject::Data(name), &part.get("data"))?)),
        Some(false) => {
            Err(Error::validation(format!("`{}` has no schema; add it to data_schemas", excerpt(name))))
        }
    }
}

fn check_tool<S: Source>(part: Value<S>, name: &str, schemas: &impl Schemas<S>) -> Result<Value<S>> {
    let state = part.get("state");
    // A finished call must stay loadable when its tool has gone or changed, but not under that tool's type.
    let retired =
        || part.with("type", "dynamic-tool").with("toolName", name.to_owned()).with("dynamic", false);
    match schemas.knows_tool(name) {
        None => return Ok(part),
        Some(false) if state.str().starts_with("output-") => return Ok(retired()),
        Some(false) => {
            return Err(
                Error::validation(format!("no tool is `{}`; add it to tools", excerpt(name))).at("input")
            );
        }
        Some(true) => {}
    }
    let input = part.get("input");
    let succeeded = state.is("output-available");
    let may_retire = state.is("output-error")
        || (succeeded && input.kind() == Kind::Object && input.entries().next().is_none());
    let fits = match check_input(&part, name, schemas).at("input") {
        Err(error) if may_retire && error.kind() == ErrorKind::Validation => false,
        verdict => verdict.map(|()| true)?,
    };
    if succeeded {
        schemas.check(Subject::ToolOutput(name), &part.get("output")).at("output")?;
    }
    Ok(if fits { part } else { retired() })
}

fn check_input<S: Source>(part: &Value<S>, name: &str, schemas: &impl Schemas<S>) -> Result<()> {
    let (input, original) = (part.get("input"), part.get("approval").get("inputSchemaInput"));
    if part.get("state").is("input-streaming") || (input.is_absent() && original.is_absent()) {
        return Ok(());
    }
    if original.is_absent() {
        return schemas.check(Subject::ToolInput(name), &input);
    }
    if schemas.read(Subject::ToolInput(name), &original)?.equals(&input) {
        return Ok(());
    }
    Err(Error::validation("is not what the tool's schema makes of `approval.inputSchemaInput`"))
}
