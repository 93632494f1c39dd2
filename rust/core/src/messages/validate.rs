//! Checks that UI messages have the protocol's shape.

use super::{Noted, ui_messages};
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

pub fn validate_message<S: Source>(message: &Value<S>, has_raw_input: &mut bool) -> Result<Value<S>> {
    let [_, role, parts] = schema::read(message, MESSAGE)?;
    if parts.items().next().is_none() && !role.is("assistant") {
        let reason = "expected at least one part; only an assistant message may be empty";
        return Err(Error::validation(reason).at("parts"));
    }
    let cleaned = schema::check_items(&parts, |part| check_part(part, has_raw_input)).at("parts")?;
    Ok(cleaned.map_or_else(|| message.clone(), |parts| message.with("parts", parts)))
}

/// A replacement for the part, or `None` if it is good as it stands.
fn check_part<S: Source>(value: &Value<S>, has_raw_input: &mut bool) -> Result<Option<Value<S>>> {
    let kind = schema::tag(value, "type")?;
    let kind = kind.str();
    let fields = part(&kind).ok_or_else(|| {
        Error::validation("not a type of part; the type of a custom part starts with `data-` or `tool-`")
            .at("type")
    })?;
    let cleaned = schema::check_record(value, fields)?;
    if !is_tool(&kind) {
        return Ok(cleaned);
    }
    *has_raw_input |= value.get("state").is("output-error") && !value.get("rawInput").is_absent();
    let fields = schema::variant(value, "state", TOOL_STATES)?;
    Ok(schema::check_record(cleaned.as_ref().unwrap_or(value), fields)?.or(cleaned))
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
