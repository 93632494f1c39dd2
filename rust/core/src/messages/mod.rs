//! Rules for whole histories. Each maps a [`Value`] to a [`Value`], so they chain.

pub mod convert;
mod convert_tool;
pub mod hooks;
pub mod import;
mod late_results;
pub mod restore;
mod restore_tool;
pub mod schemas;
pub mod upgrade;
mod upgrade_parts;
pub mod validate;

pub use self::convert_tool::hook_output;
use crate::json::{Kind, Source, Value};
use crate::schema::mismatch;
use crate::{Place, Result};

/// What the model is told of a call that was denied with no reason given.
pub const DENIED: &str = "Tool call execution denied.";

/// The data part that holds a `custom` part for clients 5 and 6, which have none. They send it back unread.
pub const WRAPPED_CUSTOM: &str = "data-uimessage-custom";

/// A result, and what the caller should be told about the input that led to it.
pub struct Noted<S> {
    pub value: Value<S>,
    /// An `output-error` part has the deprecated `rawInput`.
    pub has_raw_input: bool,
}

/// The array of a `messages` argument: itself, or what an object has under `messages`.
pub fn list<S: Source>(input: &Value<S>) -> Result<Value<S>> {
    let list = if input.kind() == Kind::Object { input.get("messages") } else { input.clone() };
    if list.kind() == Kind::Array {
        Ok(list)
    } else {
        Err(mismatch(&list, "an array of messages").at("messages"))
    }
}

/// The UI messages of a `messages` argument, in their current form. Every reader of UI messages starts here.
pub fn ui_messages<S: Source>(input: &Value<S>) -> Result<Vec<Value<S>>> {
    let mut messages: Vec<_> = list(input)?.items().collect();
    for (index, message) in messages.iter_mut().enumerate() {
        if let Some(upgraded) = upgrade::upgrade(message).at(index).at("messages")? {
            *message = upgraded;
        }
    }
    Ok(messages)
}

/// Calls `visit` with each part, and names the part in its error.
#[inline]
pub fn each_part<S: Source>(parts: &Value<S>, mut visit: impl FnMut(Value<S>) -> Result<()>) -> Result<()> {
    parts.items().enumerate().try_for_each(|(index, part)| visit(part).at(index)).at("parts")
}

/// The scheme of an absolute URL, as it is written.
pub fn url_scheme(url: &str) -> Option<&str> {
    let url = url.trim_start_matches(|c| c <= ' ');
    let end = url.find(|c: char| !(c.is_ascii_alphanumeric() || matches!(c, '+' | '-' | '.')))?;
    (url.starts_with(|c: char| c.is_ascii_alphabetic()) && url[end..].starts_with(':')).then(|| &url[..end])
}

/// Content that is given as a URL or as base64, as a URL. Base64 has no colon, so the two cannot be confused.
fn content_url<S: Source>(content: &Value<S>, media_type: &Value<S>) -> Value<S> {
    let text = content.str();
    match url_scheme(&text) {
        Some(_) => content.clone(),
        None => format!("data:{};base64,{text}", media_type.str()).into(),
    }
}
