//! What becomes of a call that a provider ran, in a later request.
//!
//! | the call                                      | goes                                   |
//! | --------------------------------------------- | -------------------------------------- |
//! | is the recipient's own, and its API takes it  | as it came                             |
//! | is any other, and its result is known         | as an ordinary call with that result   |
//! | is any other, and its result was never told   | not at all                             |
//!
//! So a tool's output is never in the assistant's role, where the model would take it for its own words.
//! An ordinary call stands where the result came, so a late result changes nothing that was sent before.

use foldhash::{HashMap, HashSet};

use super::canonical::json_text;
use super::deferred::was_interrupted;
use super::prompt::is_failure;
use super::recipient::Recipient;
use super::{Format, anthropic, google, neutral, openai_responses};
use crate::json::{Document, Kind, Source, Value};
use crate::model::repair::{INTERRUPTED, Step};
use crate::model::{Message, Part, PartType, Role};
use crate::object;
use crate::stack::deeper;
use crate::stream::STOPPED;

/// A run of this many characters of base64 is taken for a blob.
const BLOB_LENGTH: usize = 200;

/// Where the Responses API reports, in an output, what the tool was asked.
const ASKED: [&str; 3] = ["action", "queries", "prompt"];
/// The keys of an output that is only the call's own item.
const OF_ITEM: [&str; 7] = ["type", "id", "callId", "name", "status", "input", "arguments"];

fn is_hosted_call<S: Source>(part: &Part<S>) -> bool {
    part.kind == PartType::Call && part.is_hosted()
}

/// The steps, in which the only hosted calls left are those that go as they came.
pub fn settle<S: Source>(steps: Vec<Step<S>>, format: Format, to: &Recipient) -> Vec<Step<S>> {
    if !steps.iter().flat_map(|step| &step.lead.parts).any(is_hosted_call) {
        return steps;
    }
    let mut whole = match format {
        Format::Anthropic => anthropic::whole_calls(&steps, to),
        Format::OpenAiResponses => openai_responses::whole_calls(&steps, to),
        _ => HashSet::default(),
    };
    let mut settler = Settler { steps: Vec::with_capacity(steps.len()), taken_out: HashMap::default() };
    let mut steps = steps.into_iter().peekable();
    while let Some(step) = steps.next() {
        match format {
            Format::Google => whole = google::whole_calls(&step, to),
            Format::Neutral => whole = neutral::whole_calls(&step),
            _ => {}
        }
        let goes_on = steps.peek().is_some_and(|next| next.lead.role == Role::Assistant);
        settler.add(step, &mut whole, goes_on);
    }
    settler.steps
}

struct Settler<S> {
    steps: Vec<Step<S>>,
    /// The calls that cannot go as they came, until their results are found.
    taken_out: HashMap<String, Part<S>>,
}

impl<S: Source> Settler<S> {
    /// Adds a step, cut in two after each ordinary call, so that what the model then said follows the result.
    fn add(&mut self, mut step: Step<S>, whole: &mut HashSet<String>, goes_on: bool) {
        let parts = std::mem::take(&mut step.lead.parts);
        // What precedes another model's takeover is judged by the step that has the takeover.
        let takeover = parts.iter().rposition(|part| part.is_custom("anthropic.fallback")).unwrap_or(0);
        let mut open = HashSet::default();
        let mut results = Vec::new();
        for (index, part) in parts.into_iter().enumerate() {
            let id = part.call_id();
            if is_hosted_call(&part) && !whole.remove(&id) {
                self.taken_out.insert(id, part);
                continue;
            }
            let (part, result) = match self.taken_out.remove(&id).map(|call| (call, part.kind)) {
                Some((call, PartType::Result)) => match as_ordinary(call, &part, goes_on) {
                    Some((call, result)) => (call, Some(result)),
                    None => continue,
                },
                Some((call, _)) => {
                    self.taken_out.insert(id, call);
                    continue;
                }
                None => (part, None),
            };
            if !results.is_empty() && open.is_empty() && index > takeover {
                let said = Message::new(Role::Assistant, std::mem::take(&mut step.lead.parts));
                self.push(said.into(), std::mem::take(&mut results));
            }
            match part.kind {
                PartType::Call if result.is_none() => drop(open.insert(id)),
                PartType::Result => drop(open.remove(&id)),
                _ => {}
            }
            step.lead.parts.push(part);
            results.extend(result);
        }
        // A result in a tool message, such as a denial, stays where it is.
        let answered = step.results().filter_map(|result| {
            as_ordinary(self.taken_out.remove(&result.call_id())?, result, goes_on).map(|(call, _)| call)
        });
        let answered: Vec<_> = answered.collect();
        step.lead.parts.extend(answered);
        self.push(step, results);
    }

    fn push(&mut self, mut step: Step<S>, results: Vec<Part<S>>) {
        results.into_iter().for_each(|result| step.add_result(result));
        self.steps.push(step);
    }
}

/// A hosted call and its result as the application's would be, unless the result is unknown.
fn as_ordinary<S: Source>(mut call: Part<S>, result: &Part<S>, goes_on: bool) -> Option<(Part<S>, Part<S>)> {
    let output = result.get("output");
    let value = output.get("value");
    let mut input = unsealed(&call.get("input"));
    let output = match &*output.get("type").str() {
        "execution-denied" | "content" => output,
        // A call that the reply went on without was still open in the requests of its later steps.
        _ if goes_on && was_interrupted(result) => return None,
        _ if is_failure(result) => object! { "type": "error-text", "value": error_text(&value)? },
        _ => {
            let is_asked = |key: &Value<S>| ASKED.contains(&&*key.str());
            let mut value = unsealed(&value);
            if input.entries().next().is_none() && value.kind() == Kind::Object {
                input = value.entries().filter(|(key, value)| is_asked(key) && value.is_set()).collect();
                value = value.entries().filter(|(key, _)| !is_asked(key)).collect();
            }
            if !tells_result(&value) {
                return None;
            }
            object! { "type": "text", "value": shown(&value) }
        }
    };
    let head = |kind: &'static str| {
        object! { "type": kind, "toolCallId": call.get("toolCallId"), "toolName": call.get("toolName") }
    };
    let mut result = result.clone();
    result.value = head("tool-result").with("output", output);
    let input = input.entries().map(|(key, value)| (key, readable(&value))).collect::<Value<S>>();
    call.value = head("tool-call").with("input", input);
    call.text_input = None;
    Some((call, result))
}

/// Whether an output says what the tool found. Providers leave that out unless asked, or keep it for good.
fn tells_result<S: Source>(output: &Value<S>) -> bool {
    let is_item = output.get("type").str().ends_with("_call");
    let tells = |(key, value): (Value<S>, Value<S>)| match &*key.str() {
        "search_suggestions" => false,
        "sources" => value.items().next().is_some(),
        key => value.is_set() && !(is_item && OF_ITEM.contains(&key)),
    };
    if output.kind() == Kind::Object { output.entries().any(tells) } else { output.is_set() }
}

/// What the provider said of a failure; `None` if the error only marks a result that never came.
fn error_text<S: Source>(error: &Value<S>) -> Option<String> {
    let Some(text) = error.text() else { return Some(shown(&unsealed(error))) };
    // A UI message keeps an error as JSON text.
    match Document::parse(&text) {
        _ if text == INTERRUPTED || text == STOPPED => None,
        Ok(error) if matches!(&*error.value().get("status").str(), "searching" | "in_progress") => None,
        Ok(error) => Some(shown(&unsealed(&error.value()))),
        Err(_) => Some(without_blobs(&text)),
    }
}

/// An output as text with no blobs. One that JSON cannot hold must not fail the turn.
fn shown<S: Source>(value: &Value<S>) -> String {
    let text = if value.kind() == Kind::String { Ok(value.clone()) } else { json_text(value) };
    text.map_or_else(|_| "…".into(), |text| without_blobs(&text.str()))
}

fn readable<S: Source>(value: &Value<S>) -> Value<S> {
    value.text().map_or_else(|| value.clone(), |text| without_blobs(&text).into())
}

fn is_seal(key: &str) -> bool {
    key.starts_with("encrypted") || matches!(key, "containerId" | "fingerprint" | "thoughtSignature")
}

fn unsealed<S: Source>(value: &Value<S>) -> Value<S> {
    match value.kind() {
        Kind::Array => deeper(|| value.items().map(|item| unsealed(&item)).collect()),
        Kind::Object => deeper(|| {
            let kept = value.entries().filter(|(key, value)| !value.is_absent() && !is_seal(&key.str()));
            kept.map(|(key, value)| (key, unsealed(&value))).collect()
        }),
        Kind::Absent => Value::Null,
        _ => value.clone(),
    }
}

fn without_blobs(text: &str) -> String {
    let is_base64 = |char: char| char.is_ascii_alphanumeric() || "+/=_-".contains(char);
    let mut kept = String::with_capacity(text.len());
    for piece in text.split_inclusive(|char| !is_base64(char)) {
        let run = piece.trim_end_matches(|char| !is_base64(char));
        // A gene, a hash or a long number has only some of these.
        let kinds = [u8::is_ascii_uppercase, u8::is_ascii_lowercase, |byte: &u8| !byte.is_ascii_alphabetic()];
        let is_mixed = || kinds.iter().all(|is_kind| run.as_bytes().iter().any(is_kind));
        let is_blob = run.len() >= BLOB_LENGTH && (kept.ends_with(";base64,") || is_mixed());
        kept.extend([if is_blob { "<binary data>" } else { run }, &piece[run.len()..]]);
    }
    kept
}
