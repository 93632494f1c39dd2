//! Messages that AI SDK 4 stored, in their current form.
//!
//! Nothing in a message gives its version, so it counts as old only on evidence that no current message
//! has. Every history passes through that test, so it reads each key once and allocates nothing.

use std::collections::BTreeMap;
use std::convert::Infallible;

use foldhash::HashSet;

use super::upgrade_parts::{attachment, invocation, is_old_part, step_of, upgrade_part};
use crate::json::{Kind, Source, Value};
use crate::schema::Rule::{Array, Text};
use crate::schema::{Field, optional, read};
use crate::{Error, Place, Result, object};

const OLD_FIELDS: &[Field; 4] = &[
    optional("content", Text),
    optional("reasoning", Text),
    optional("toolInvocations", Array),
    optional("experimental_attachments", Array),
];

/// One message in its current form, whichever version stored it.
pub fn current<S: Source>(message: &Value<S>) -> Result<Value<S>> {
    Ok(upgrade(message)?.unwrap_or_else(|| message.clone()))
}

/// The current form of an old message; `None` for any other value.
#[inline]
pub fn upgrade<S: Source>(message: &Value<S>) -> Result<Option<Value<S>>> {
    if is_old(message) { rebuild(message).map(Some) } else { Ok(None) }
}

#[inline]
fn is_old<S: Source>(message: &Value<S>) -> bool {
    let (mut parts, mut content, mut has_old_list) = (Value::Absent, Kind::Absent, false);
    let Ok(()) = message.each_entry::<Infallible>(
        #[inline(always)]
        |key, value| {
            match key {
                "parts" => parts = value,
                "content" => content = value.kind(),
                "toolInvocations" | "experimental_attachments" => has_old_list |= value.is_set(),
                _ => {}
            }
            Ok(())
        },
    );
    match parts.kind() {
        Kind::Array => {
            has_old_list
                || parts.items().any(|part| is_old_part(&part))
                || (content == Kind::String && is_plain_text(&parts))
        }
        Kind::Absent | Kind::Null => {
            has_old_list || !matches!(content, Kind::Absent | Kind::Null) || is_data_message(message)
        }
        _ => false,
    }
}

fn is_data_message<S: Source>(message: &Value<S>) -> bool {
    message.get("role").is("data")
}

/// Plain text has one shape in both versions. Beside parts with any newer key, such as `state`, a `content`
/// is the application's own.
#[cold]
fn is_plain_text<S: Source>(parts: &Value<S>) -> bool {
    parts.items().all(|part| {
        matches!((&*part.get("type").str(), part.entries().count()), ("step-start", 1) | ("text", 2))
    })
}

#[cold]
fn rebuild<S: Source>(message: &Value<S>) -> Result<Value<S>> {
    let stored = message.get("parts");
    if !stored.is_set() && message.get("content").kind() == Kind::Array {
        let reason = "expected a string, got an array; if these are model messages, use to_ui_messages";
        return Err(Error::validation(reason).at("content"));
    }
    if !stored.is_set() && is_mastra_content(&message.get("content")) {
        let inner: Value<S> = message.get("content").with("format", Value::Absent);
        let outer =
            message.entries().filter(|(key, _)| !key.is("content") && inner.get(&key.str()).is_absent());
        return current(&outer.chain(inner.entries()).collect()).at("content");
    }
    let [content, reasoning, invocations, attachments] = read(message, OLD_FIELDS)?;
    let rest = OLD_FIELDS.iter().fold(message.clone(), |rest, field| rest.with(field.key, Value::Absent));
    if is_data_message(message) {
        // The role is gone. The SDK's migration guide gives its data this place.
        let part = object! { "type": "data-custom", "data": message.get("data").or(content.or(Value::Null)) };
        return Ok(rest.with("role", "assistant").with("data", Value::Absent).with("parts", vec![part]));
    }
    let is_reply = message.get("role").is("assistant");
    let mut parts = match stored.items().next() {
        Some(_) => from_parts(&stored).at("parts")?,
        None if is_reply => from_reply_fields(&content, &reasoning, &invocations)?,
        None if content.str().is_empty() && attachments.items().next().is_some() => Vec::new(),
        None => vec![object! { "type": "text", "text": content.or("") }],
    };
    add_attachments(&mut parts, &attachments).at("experimental_attachments")?;
    Ok(rest.with("parts", parts))
}

/// Whether this is what Mastra stores as a message's `content`: the rest of a message, with its version.
pub fn is_mastra_content<S: Source>(content: &Value<S>) -> bool {
    matches!(content.get("format").number(), Some(2.0 | 3.0)) && content.get("parts").kind() == Kind::Array
}

/// Appends a file part for each of AI SDK 4's attachments that is not among the parts already.
pub fn add_attachments<S: Source>(parts: &mut Vec<Value<S>>, attachments: &Value<S>) -> Result<()> {
    // An application that is half way through its own migration stores a file in both places.
    let files = parts.iter().filter(|part| part.get("type").is("file"));
    let stored: HashSet<_> = files.map(|part| part.get("url").str().into_owned()).collect();
    for (index, old) in attachments.items().enumerate() {
        if !stored.contains(&*old.get("url").str()) {
            parts.push(attachment(&old).at(index)?);
        }
    }
    Ok(())
}

fn step_start<S: Source>() -> Value<S> {
    object! { "type": "step-start" }
}

/// Early releases stored no `step-start`. There a call ends its step, unless a call of the same step follows.
fn from_parts<S: Source>(stored: &Value<S>) -> Result<Vec<Value<S>>> {
    let has_steps = stored.items().any(|part| part.get("type").is("step-start"));
    let (mut parts, mut step_of_last_call) = (Vec::new(), None);
    for (index, part) in stored.items().enumerate() {
        let is_old = is_old_part(&part);
        let step =
            (is_old && part.get("type").is("tool-invocation")).then(|| step_of(&part.get("toolInvocation")));
        let is_said = step.is_some() || matches!(&*part.get("type").str(), "text" | "reasoning" | "file");
        if is_said
            && !has_steps
            && std::mem::replace(&mut step_of_last_call, step).is_some_and(|last| Some(last) != step)
        {
            parts.push(step_start());
        }
        if is_old { upgrade_part(&part, &mut parts).at(index)? } else { parts.push(part) }
    }
    Ok(parts)
}

fn from_reply_fields<S: Source>(
    content: &Value<S>,
    reasoning: &Value<S>,
    invocations: &Value<S>,
) -> Result<Vec<Value<S>>> {
    let mut calls = BTreeMap::<_, Vec<_>>::new();
    for (index, call) in invocations.items().enumerate() {
        calls.entry(step_of(&call)).or_default().push(invocation(&call).at(index).at("toolInvocations")?);
    }
    let mut steps: Vec<_> = calls.into_values().collect();
    if !content.str().is_empty() {
        steps.push(vec![object! { "type": "text", "text": content }]);
    }
    if !reasoning.str().is_empty() {
        let thought = object! { "type": "reasoning", "text": reasoning };
        match steps.last_mut() {
            Some(last) => last.insert(0, thought),
            None => steps.push(vec![thought]),
        }
    }
    Ok(steps.into_iter().flat_map(|step| std::iter::once(step_start()).chain(step)).collect())
}
