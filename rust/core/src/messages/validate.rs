//! Checks that UI messages have the protocol's shape.

use super::{Noted, each_part, ui_messages};
use crate::json::{Source, Value};
use crate::schema::message::{MESSAGE, TOOL_STATES, is_tool, part};
use crate::{Error, Place, Result, schema};

/// The messages as they are, less the nulls that stand for absent fields.
pub fn validate<S: Source>(input: &Value<S>) -> Result<Noted<S>> {
    let mut messages = ui_messages(input)?;
    if messages.is_empty() {
        return Err(Error::validation("expected at least one message").at("messages"));
    }
    let mut has_raw_input = false;
    for (index, message) in messages.iter_mut().enumerate() {
        *message = validate_message(message, &mut has_raw_input).at(index).at("messages")?;
    }
    Ok(Noted { value: messages.into(), has_raw_input })
}

/// One message, with its own shell around its parts.
pub fn validate_message<S: Source>(message: &Value<S>, has_raw_input: &mut bool) -> Result<Value<S>> {
    let message = schema::clean(message.clone(), MESSAGE)?;
    let mut parts = Vec::new();
    each_part(&message.get("parts"), |part| validate_part(part, has_raw_input).map(|part| parts.push(part)))?;
    if parts.is_empty() && !message.get("role").is("assistant") {
        return Err(Error::validation("expected at least one part; only an assistant message may be empty")
            .at("parts"));
    }
    Ok(message.with("parts", parts))
}

fn validate_part<S: Source>(value: Value<S>, has_raw_input: &mut bool) -> Result<Value<S>> {
    let kind = schema::tag(&value, "type")?;
    let kind = kind.str();
    let fields = part(&kind).ok_or_else(|| {
        Error::validation("not a type of part; the type of a custom part starts with `data-` or `tool-`")
            .at("type")
    })?;
    let value = schema::clean(value, fields)?;
    if !is_tool(&kind) {
        return Ok(value);
    }
    *has_raw_input |= value.get("state").is("output-error") && !value.get("rawInput").is_absent();
    let fields = schema::variant(&value, "state", TOOL_STATES)?;
    schema::clean(value, fields)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::json::Document;

    fn verdict(part: serde_json::Value) -> String {
        let text = json!([{"id": "m", "role": "assistant", "parts": [part]}]).to_string();
        let document = Document::parse(&text).unwrap();
        validate(&document.value()).map_or_else(|error| error.path(), |_| "valid".into())
    }

    #[test]
    fn an_approval_must_fit_the_state() {
        let part = |state, approved| json!({"type": "tool-f", "toolCallId": "c", "state": state, "input": 1, "approval": {"id": "a", "approved": approved}});
        assert_eq!(verdict(part("output-denied", json!(false))), "valid");
        assert_eq!(verdict(part("approval-requested", json!(null))), "valid");
        assert_eq!(verdict(part("output-denied", json!(true))), "messages[0].parts[0].approval.approved");
        assert_eq!(verdict(part("input-available", json!(true))), "messages[0].parts[0].approval");
    }
}
