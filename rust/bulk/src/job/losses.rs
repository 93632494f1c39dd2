//! Counts what a stage of a conversion left out or made up, by holding its output against its input. So the
//! counts follow the rules of conversion and of each format, and do not repeat them.

use std::collections::HashSet;

use uimessage_core::error::excerpt;
use uimessage_core::json::{Kind, Value};
use uimessage_core::messages::WRAPPED_CUSTOM;
use uimessage_core::object;
use uimessage_core::providers::Target;
use uimessage_core::schema::message::is_tool;

use super::Node;
use super::stored::{TEXT_KEYS, is_filled};
use crate::Tally;

/// The items under `key` of all the messages.
fn parts<'a>(messages: &Node<'a>, key: &'static str) -> Vec<Node<'a>> {
    let mut parts = Vec::new();
    messages.items().for_each(|message| parts.extend(message.get(key).items()));
    parts
}

fn count(parts: &[Node<'_>], kind: &str) -> usize {
    parts.iter().filter(|part| part.get("type").is(kind)).count()
}

/// Counts the keys of messages that may hold content. Ids, dates and metadata are never for a model.
pub fn count_other_keys(messages: &[Node<'_>], keeps_weights: bool, tally: &mut Tally) {
    for (key, value) in messages.iter().flat_map(Value::entries) {
        let key = key.str();
        let is_content = match value.kind() {
            Kind::Array | Kind::Object => !matches!(&*key, "parts" | "metadata" | "createdAt"),
            _ if key == "weight" => !keeps_weights,
            _ => ["name", "content", "reasoning", "reasoning_content", "refusal"]
                .iter()
                .chain(TEXT_KEYS)
                .any(|known| key == *known),
        };
        if is_content && is_filled(&value) {
            let is_text = value.kind() == Kind::String && matches!(&*key, "content" | "reasoning");
            let what = if is_text { "texts that the parts beside them lack" } else { "keys of messages" };
            tally.left_out(&format!("`{}` {what}", excerpt(&key)), 1);
        }
    }
}

/// `shown` are the data parts that a hook put before the model, in order.
pub fn count_data_parts(messages: &Node<'_>, shown: &[Node<'_>], tally: &mut Tally) {
    let mut shown = shown.iter().peekable();
    for part in parts(messages, "parts") {
        let kind = part.get("type");
        let is_data = kind.str().starts_with("data-") && !kind.is(WRAPPED_CUSTOM);
        if is_data && shown.next_if(|next| next.get("type").is(&kind.str())).is_none() {
            tally.left_out(&format!("`{}` parts", excerpt(&kind.str())), 1);
        }
    }
}

pub fn count_open_calls(messages: &Node<'_>, model: &Node<'_>, tally: &mut Tally) {
    let stored = parts(messages, "parts").iter().filter(|part| is_tool(&part.get("type").str())).count();
    let converted = count(&parts(model, "content"), "tool-call");
    tally.left_out("tool calls with no result", stored.saturating_sub(converted));
}

/// Whether a message has two calls with one id.
pub fn repeats_a_call(model: &Node<'_>) -> bool {
    model.items().any(|message| {
        let (content, mut ids) = (message.get("content"), HashSet::new());
        let mut calls = content.items().filter(|part| part.get("type").is("tool-call"));
        content.items().nth(1).is_some()
            && calls.any(|call| !ids.insert(call.get("toolCallId").str().into_owned()))
    })
}

pub fn count_repairs(model: &Node<'_>, repaired: &Node<'_>, tally: &mut Tally) {
    let (before, after) = (parts(model, "content"), parts(repaired, "content"));
    let lost = |kind| count(&before, kind).saturating_sub(count(&after, kind));
    tally.left_out("reasoning parts with no answer after them", lost("reasoning"));
    tally.left_out("tool calls that repeat an id", lost("tool-call"));
    let added = count(&after, "tool-result").saturating_sub(count(&before, "tool-result"));
    tally.invented("results for tool calls that had none", added);
}

/// Counts the parts of the model messages that are not in the provider's request.
pub fn count_unsent(target: &Target, model: &Node<'_>, request: &Node<'_>, tally: &mut Tally) {
    tally.invented("placeholder texts that the format needs", count_placeholders(request));
    count_options(model, request, tally);
    let mut sent = None;
    for message in model.items() {
        for part in message.get("content").items() {
            let mut is_sent = |text: Node<'_>| sent.get_or_insert_with(|| Sent::of(request)).has(&text);
            let kind = match &*part.get("type").str() {
                "reasoning" if !part.get("text").is("") && !is_sent(part.get("text")) => "reasoning parts",
                "tool-call" if part.get("providerExecuted").is_true() && !is_sent(part.get("toolCallId")) => {
                    "calls of a provider's own tools"
                }
                "file" | "reasoning-file" | "custom" if !is_carried(target, &message.get("role"), &part) => {
                    if part.get("type").is("custom") {
                        "`custom` parts"
                    } else {
                        "files"
                    }
                }
                _ => continue,
            };
            tally.left_out(&format!("{kind} that the format does not take"), 1);
        }
    }
}

/// Counts the marks for a cache, and the weights for training, that the request lacks.
fn count_options(model: &Node<'_>, request: &Node<'_>, tally: &mut Tally) {
    let mut marks = 0;
    let mut weights = 0;
    for message in model.items() {
        let mut has_weight = false;
        // A result has the options of its call too.
        let parts = message.get("content");
        for holder in parts.items().chain([message.clone()]).filter(|_| !message.get("role").is("tool")) {
            let options = holder.get("providerOptions");
            if options.is_set() {
                marks += usize::from(
                    options
                        .get("anthropic")
                        .get("cacheControl")
                        .or(options.get("bedrock").get("cachePoint"))
                        .is_set(),
                );
                has_weight |= options.get("training").is_set();
            }
        }
        weights += usize::from(has_weight);
    }
    if marks + weights > 0 {
        let sent = count_keys(request, &["cache_control", "cachePoint"]);
        tally.left_out("marks for a cache (`cache_control`, `cachePoint`)", marks.saturating_sub(sent));
        tally.left_out("`weight` keys of messages", weights.saturating_sub(count_keys(request, &["weight"])));
    }
}

/// Counts the keys that rendering has made, and so none in a tool's input or output.
fn count_keys(value: &Node<'_>, keys: &[&str]) -> usize {
    if let Value::Source(_) = value {
        return 0;
    }
    let own = value.entries().filter(|(key, value)| value.is_set() && keys.contains(&&*key.str())).count();
    own + value
        .items()
        .chain(value.entries().map(|(_, child)| child))
        .map(|child| count_keys(&child, keys))
        .sum::<usize>()
}

/// Counts the texts that rendering puts in for a missing or empty message. The record's own are spans of it.
fn count_placeholders(value: &Node<'_>) -> usize {
    match value {
        Value::Array(items) => items.iter().map(count_placeholders).sum(),
        Value::Object(_) | Value::Record(_) => {
            value.entries().map(|(_, child)| count_placeholders(&child)).sum()
        }
        Value::Source(_) => 0,
        built => usize::from(built.is("…") || built.is("[Empty message]")),
    }
}

/// Whether the format carries this part, as a short history of its own shows: it does if the history is
/// taken, and the request changes with the part's content.
fn is_carried<'a>(target: &Target, role: &Node<'a>, part: &Node<'a>) -> bool {
    let text = object! { "type": "text", "text": "." };
    let request = |content: Vec<Node<'a>>| {
        let history =
            vec![object! { "role": "user", "content": "." }, object! { "role": role, "content": content }];
        target.to_request(&history.into()).and_then(|request| request.to_json())
    };
    let Ok(with) = request(vec![text.clone(), part.clone()]) else { return false };
    match part.get("data").get("url").text() {
        // A note in a file's place changes the request too, but has nothing of the file.
        Some(url) if role.is("assistant") => with.contains(url.rsplit(',').next().unwrap_or_default()),
        _ => request(vec![text]).is_ok_and(|without| without != with),
    }
}

/// The strings of a request.
#[derive(Default)]
struct Sent {
    /// The addresses of those that are spans of the record.
    spans: HashSet<*const u8>,
    /// Reasoning that was joined from several parts.
    joined: String,
}

impl Sent {
    fn of(request: &Node<'_>) -> Self {
        let mut sent = Self::default();
        sent.add(&Value::Absent, request);
        sent
    }

    fn add(&mut self, key: &Node<'_>, value: &Node<'_>) {
        match value {
            Value::Source(span) => _ = self.spans.insert(span.raw().as_ptr()),
            _ if value.kind() != Kind::String => {
                value.items().for_each(|item| self.add(key, &item));
                value.entries().for_each(|(key, child)| self.add(&key, &child));
            }
            Value::Text(text)
                if ["reasoning", "thinking", "id"].iter().any(|word| key.str().contains(word)) =>
            {
                self.joined.push_str(text);
            }
            _ => {}
        }
    }

    fn has(&self, text: &Node<'_>) -> bool {
        matches!(text, Value::Source(span) if self.spans.contains(&span.raw().as_ptr()))
            || self.joined.contains(&*text.str())
    }
}
