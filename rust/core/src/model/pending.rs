//! The calls that a history leaves open, and what an approval's signature covers.

use std::collections::BTreeMap;
use std::fmt::Write;

use foldhash::HashMap;
use indexmap::IndexMap;

use super::repair::is_placeholder;
use super::{PartType, Role, history};
use crate::json::{Json, Kind, Source, Value, close_list, string};
use crate::{Result, object};

struct Open<S> {
    call: Value<S>,
    state: &'static str,
    request: Value<S>,
}

/// The calls since the user last spoke that are not settled, each as `{state, call, approvalId, signature}`.
///
/// `call` is the chunk that announced it. `state` is `hosted` for a call that the provider has yet to
/// finish. For the application's calls, of which only the last step's count, it is `called`, `asked`,
/// `approved` or `denied`. Nothing here is vouched for: the history may be a browser's.
pub fn open_calls<S: Source>(input: &Value<S>) -> Result<Value<S>> {
    let messages = history(input)?;
    let turn = messages.iter().rposition(|message| message.role == Role::User).map_or(0, |at| at + 1);
    let (mut open, mut asked) = (IndexMap::<String, Open<S>>::new(), HashMap::default());
    for message in &messages[turn..] {
        if message.role == Role::Assistant {
            open.retain(|_, call| call.state == "hosted");
            asked.clear();
        }
        for part in &message.parts {
            match part.kind {
                PartType::Call => {
                    let state = if part.is_hosted() { "hosted" } else { "called" };
                    let call = object! {
                        "type": "tool-input-available",
                        "toolCallId": part.get("toolCallId"),
                        "toolName": part.get("toolName"),
                        "input": part.get("input").or(Value::Null),
                        "providerExecuted": part.is_hosted().then_some(true),
                        "providerMetadata": part.get("providerOptions"),
                    };
                    open.insert(part.call_id(), Open { call, state, request: Value::Absent });
                }
                PartType::ApprovalRequest => {
                    if let Some(call) = open.get_mut(&part.call_id()).filter(|call| call.state == "called") {
                        (call.state, call.request) = ("asked", part.value.clone());
                        asked.insert(part.approval_id(), part.call_id());
                    }
                }
                PartType::ApprovalResponse => {
                    let call = asked.get(&part.approval_id()).and_then(|id| open.get_mut(id));
                    if let Some(call) = call.filter(|call| call.state == "asked") {
                        call.state = if part.get("approved").is_true() { "approved" } else { "denied" };
                    }
                }
                PartType::Result if !is_placeholder(part) => {
                    // Conversion adds this result to a denial that the client has yet to see confirmed.
                    let is_denial = part.get("output").get("type").is("execution-denied");
                    match open.get_mut(&part.call_id()) {
                        Some(call) if is_denial && call.state == "denied" => {}
                        Some(call) => call.state = "settled",
                        None => {}
                    }
                }
                _ => {}
            }
        }
    }
    let describe = |Open { call, state, request }| {
        object! {
            "state": state, "call": call, "approvalId": request.get("approvalId"), "signature": request.get("signature"),
        }
    };
    Ok(open.into_values().filter(|call| call.state != "settled").map(describe).collect())
}

/// Appends the one spelling of a value that survives a browser or a database: keys sorted, `1.0` as `1`.
///
/// Integers stay exact, so one that a browser has rounded is another value.
pub fn write_canonical(json: Json<'_>, out: &mut String) {
    match json.kind() {
        Kind::String => string::quote(&json.string().unwrap_or_default(), out),
        Kind::Number if json.is_complex() || json.raw() == "-0" => {
            let _ = write!(out, "{}", json.number().unwrap_or_default() + 0.0);
        }
        Kind::Array => {
            out.push('[');
            for item in json.elements() {
                write_canonical(item, out);
                out.push(',');
            }
            close_list(']', out);
        }
        Kind::Object => {
            let sorted: BTreeMap<_, _> = json.members().map(|(key, value)| (key.string(), value)).collect();
            out.push('{');
            for (key, value) in sorted {
                string::quote(&key.unwrap_or_default(), out);
                out.push(':');
                write_canonical(value, out);
                out.push(',');
            }
            close_list('}', out);
        }
        _ => out.push_str(json.raw()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::Document;

    fn canonical(text: &str) -> String {
        let mut out = String::new();
        write_canonical(Document::parse(text).unwrap().root(), &mut out);
        out
    }

    #[test]
    fn spelling_does_not_count_and_every_digit_does() {
        assert_eq!(
            canonical(r#"{"b": [1.0, -0.0, 1e20], "a": "\u00e9"}"#),
            canonical(r#"{"a":"é","b":[1,0,100000000000000000000]}"#)
        );
        assert_ne!(canonical("9007199254740993"), canonical("9007199254740992"));
    }
}
