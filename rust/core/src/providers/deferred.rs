//! Results of a provider's own tools that came in a later response than their call.
//!
//! A stored message keeps such a result with its call, and the tool loop has it in the step that brought
//! it. Both go back at the start of the step after the last one that waited for it. The stored form
//! needs marks for that, which are kept in provider metadata under `uimessage`.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::prompt::is_failure;
use crate::json::{Source, Value};
use crate::model::repair::Step;
use crate::model::{Message, Part, PartType, Role};
use crate::object;

/// The most results that a call is marked as coming before. A provider has a few calls open at a time.
const MOST_WAITING: usize = 32;

/// The metadata of a result, marked as one that came later than its call.
pub fn mark_result<S: Source>(metadata: &Value<S>) -> Value<S> {
    metadata.with("uimessage", metadata.get("uimessage").with("deferred", true))
}

/// The metadata of an error in plain text, marked as the provider's own.
pub fn mark_reported<S: Source>(metadata: &Value<S>) -> Value<S> {
    metadata.with("uimessage", object! { "reported": true })
}

/// The metadata of a call, marked as one that came while these earlier calls had no result.
pub fn mark_before<S: Source>(metadata: &Value<S>, waiting: &BTreeSet<String>) -> Value<S> {
    let ids: Value<S> = waiting.iter().take(MOST_WAITING).map(Value::string).collect();
    metadata.with("uimessage", object! { "before": ids })
}

/// The steps, with each deferred result in a step of its own at the place where it came.
pub fn place<S: Source>(mut steps: Vec<Step<S>>) -> Vec<Step<S>> {
    // For each hosted call: its step, and the last step that waited for it.
    let mut calls: HashMap<String, (usize, usize)> = HashMap::default();
    let mut late = Vec::new();
    for (index, step) in steps.iter_mut().enumerate().filter(|(_, step)| step.lead.role == Role::Assistant) {
        step.lead.parts.retain(|part| {
            match part.kind {
                PartType::Call => {
                    for id in if calls.is_empty() { Vec::new() } else { awaited(part) } {
                        calls.entry(id).and_modify(|(_, last)| *last = index);
                    }
                    calls.extend(part.is_hosted().then(|| (part.call_id(), (index, index))));
                }
                PartType::Result => {
                    let Some(&(called, _)) = calls.get(&part.call_id()) else { return true };
                    if called < index || is_marked(part) || was_interrupted(part) {
                        late.push((part.call_id(), called, part.clone()));
                        return false;
                    }
                }
                _ => {}
            }
            true
        });
    }
    if late.is_empty() {
        return steps;
    }
    // By the step that each follows, and then by the call's id, which is the same in both forms.
    let mut late: Vec<_> = late
        .into_iter()
        .map(|(id, called, part)| {
            (calls.get(&id).filter(|call| call.0 == called).map_or(called, |call| call.1), id, part)
        })
        .collect();
    late.sort_by(|a, b| (a.0, &a.1).cmp(&(b.0, &b.1)));
    let (mut late, mut placed) = (late.into_iter().peekable(), Vec::with_capacity(steps.len()));
    for (index, step) in steps.into_iter().enumerate() {
        placed.extend((!step.lead.parts.is_empty()).then_some(step));
        let results: Vec<_> =
            std::iter::from_fn(|| late.next_if(|next| next.0 == index)).map(|next| next.2).collect();
        placed.extend((!results.is_empty()).then(|| Step::from(Message::new(Role::Assistant, results))));
    }
    placed
}

/// The hosted calls that had no result when this call came: those in its mark, and the one whose code made it.
fn awaited<S: Source>(call: &Part<S>) -> Vec<String> {
    let options = call.get("providerOptions");
    let callers = options
        .entries()
        .map(|(_, own)| own.get("caller").get("toolId").or(own.get("caller").get("callerId")));
    options
        .get("uimessage")
        .get("before")
        .items()
        .chain(callers)
        .filter_map(|id| id.text().map(Into::into))
        .collect()
}

fn is_marked<S: Source>(result: &Part<S>) -> bool {
    result.options("uimessage").get("deferred").is_true()
}

/// Whether the result is an error that this side wrote. A provider's is stored as JSON, unless it is an
/// MCP server's or is marked.
pub fn was_interrupted<S: Source>(result: &Part<S>) -> bool {
    let error = result.get("output").get("value");
    is_failure(result)
        && !result.options("anthropic").get("type").is("mcp-tool-use")
        && !result.options("uimessage").get("reported").is_true()
        && error.text().is_some_and(|text| !text.starts_with(['{', '[']))
}
