//! Model messages back to UI messages.

use foldhash::HashMap;

use super::restore_tool::RestoredCall;
use super::{content_url, list};
use crate::json::{Kind, Source, Value};
use crate::schema::Rule::{Anything, MapOf, Object, OneOf, Text};
use crate::schema::message::{FILENAME, MEDIA_TYPE, TEXT, TOOL_CALL_ID, URL};
use crate::schema::{Field, mismatch, optional, read, required, tag};
use crate::{Error, Place, Result, object};

pub(super) const OPTIONS: Field = optional("providerOptions", MapOf(&Object));
const ROLE: Field = required("role", OneOf(&["system", "user", "assistant", "tool"]));

/// Each run of assistant and tool messages becomes one message, with a step for each assistant message.
pub fn restore<S: Source>(
    input: &Value<S>,
    mut new_id: impl FnMut() -> Result<Value<S>>,
) -> Result<Value<S>> {
    let restored = join(input)?.into_iter();
    restored
        .map(|(first, parts)| Ok(object! { "id": new_id()?, "role": first.get("role"), "parts": parts }))
        .collect()
}

/// [`restore`] for stored messages. Each keeps the other keys, such as `id`, of the first message of its run.
pub fn restore_stored<S: Source>(input: &Value<S>) -> Result<Vec<Value<S>>> {
    let with_parts = |(first, parts): (Value<S>, Value<S>)| {
        // The options of a string have gone to its text part.
        let options =
            if first.get("content").kind() == Kind::String { Value::Absent } else { first.get(OPTIONS.key) };
        first.with("content", Value::Absent).with(OPTIONS.key, options).with("parts", parts)
    };
    Ok(join(input)?.into_iter().map(with_parts).collect())
}

/// The first model message of each UI message, and the UI message's parts.
fn join<S: Source>(input: &Value<S>) -> Result<Vec<(Value<S>, Value<S>)>> {
    let mut history = History {
        messages: Vec::new(),
        calls: Vec::new(),
        steps: Vec::new(),
        count: 0,
        by_id: HashMap::default(),
        by_approval: HashMap::default(),
    };
    for (index, message) in list(input)?.items().enumerate() {
        history.add(&message).at(index).at("messages")?;
    }
    let finish = |slot| match slot {
        Slot::Part(part) => part,
        Slot::Step(index) => history.steps[index].to_part(),
        Slot::Tool(index) => history.calls[index].to_part(),
    };
    Ok(history
        .messages
        .into_iter()
        .map(|(first, slots)| (first, slots.into_iter().map(finish).collect()))
        .collect())
}

enum Slot<S> {
    Part(Value<S>),
    /// A tool part, which later messages may still add to.
    Tool(usize),
    /// A `step-start`, for which the same holds.
    Step(usize),
}

struct RestoredStep<S> {
    /// The index of its UI message.
    message: usize,
    acknowledgements: Vec<Value<S>>,
    late_ids: Vec<Value<S>>,
}

impl<S: Source> RestoredStep<S> {
    fn to_part(&self) -> Value<S> {
        let list = |items: &Vec<Value<S>>| (!items.is_empty()).then(|| items.clone());
        object! {
            "type": "step-start", "runningToolResults": list(&self.acknowledgements), "lateToolCallIds": list(&self.late_ids),
        }
    }
}

struct History<S> {
    messages: Vec<(Value<S>, Vec<Slot<S>>)>,
    calls: Vec<RestoredCall<S>>,
    steps: Vec<RestoredStep<S>>,
    /// How many model messages have been begun.
    count: usize,
    /// The latest call with each id: some providers number their calls afresh in each step.
    by_id: HashMap<String, usize>,
    by_approval: HashMap<String, usize>,
}

impl<S: Source> History<S> {
    fn add(&mut self, message: &Value<S>) -> Result<()> {
        let [role, content, options] = read(message, &[ROLE, required("content", Anything), OPTIONS])?;
        let mut slots = Vec::new();
        self.count += 1;
        if role.is("assistant") {
            let continues = self.messages.last().is_some_and(|(last, _)| last.get("role").is("assistant"));
            slots.push(self.new_step(self.messages.len() - usize::from(continues)));
        }
        match (content.kind(), &*role.str()) {
            (Kind::String, "assistant") if content.is("") => {}
            (Kind::String, "system" | "user" | "assistant") => {
                slots.push(Slot::Part(
                    object! { "type": "text", "text": content, "providerMetadata": options },
                ));
            }
            (Kind::Array, role @ ("user" | "assistant" | "tool")) => {
                for (index, part) in content.items().enumerate() {
                    slots.extend(self.part(role, &part).at(index).at("content")?);
                }
            }
            (_, "system") => return Err(mismatch(&content, "a string").at("content")),
            (_, "tool") => return Err(mismatch(&content, "an array").at("content")),
            _ => return Err(mismatch(&content, "a string or an array").at("content")),
        }
        match self.messages.last_mut() {
            _ if role.is("tool") => {}
            Some((last, steps)) if last.get("role").is("assistant") && role.is("assistant") => {
                steps.append(&mut slots)
            }
            _ => self.messages.push((message.clone(), slots)),
        }
        Ok(())
    }

    fn new_step(&mut self, message: usize) -> Slot<S> {
        self.steps.push(RestoredStep { message, acknowledgements: Vec::new(), late_ids: Vec::new() });
        Slot::Step(self.steps.len() - 1)
    }

    /// Moves a call's first result to its step, since a later message has brought another. Only a step of the
    /// same UI message can say when that came.
    fn note_late_result(&mut self, call: usize) {
        let Some(acknowledgement) = self.calls[call].take_acknowledgement(self.count) else { return };
        let step = self.calls[call].step;
        let message = self.steps[step].message;
        if message + 1 == self.messages.len() {
            if step + 1 == self.steps.len() {
                let slot = self.new_step(message);
                self.messages[message].1.push(slot);
            }
            let last = self.steps.len() - 1;
            self.steps[last].late_ids.push(acknowledgement.get("toolCallId"));
        }
        self.steps[step].acknowledgements.push(acknowledgement);
    }

    /// `None` for a part that only adds to an earlier call.
    fn part(&mut self, role: &str, part: &Value<S>) -> Result<Option<Slot<S>>> {
        let kind = tag(part, "type")?;
        let restored = match (role, &*kind.str()) {
            ("user" | "assistant", "text") | ("assistant", "reasoning") => {
                let [text, options] = read(part, &[TEXT, OPTIONS])?;
                object! { "type": &kind, "text": text, "providerMetadata": options }
            }
            ("user" | "assistant", "file") | ("assistant", "reasoning-file") => file(&kind, part, "data")?,
            ("user", "image") => {
                let media_type = part.get("mediaType").or("image/*");
                file(&"file".into(), &part.with("mediaType", media_type), "image")?
            }
            ("assistant", "custom") => {
                let [kind, options] = read(part, &[required("kind", Text), OPTIONS])?;
                object! { "type": "custom", "kind": kind, "providerMetadata": options }
            }
            ("assistant", "tool-call") => {
                self.calls.push(RestoredCall::new(part, self.steps.len() - 1)?);
                self.by_id.insert(part.get("toolCallId").str().into_owned(), self.calls.len() - 1);
                return Ok(Some(Slot::Tool(self.calls.len() - 1)));
            }
            ("assistant" | "tool", "tool-result") => {
                let call = find(&self.by_id, part, TOOL_CALL_ID, "tool-call")?;
                if role == "tool" {
                    self.note_late_result(call);
                }
                return self.calls[call].add_result(part, self.count).map(|()| None);
            }
            ("assistant", "tool-approval-request") => {
                let call = find(&self.by_id, part, TOOL_CALL_ID, "tool-call")?;
                self.by_approval.insert(part.get("approvalId").str().into_owned(), call);
                return self.calls[call].add_request(part).map(|()| None);
            }
            ("tool", "tool-approval-response") => {
                let call =
                    find(&self.by_approval, part, required("approvalId", Text), "tool-approval-request")?;
                return self.calls[call].add_response(part).map(|()| None);
            }
            _ => {
                return Err(Error::validation(format!("not a type of part for the role `{role}`")).at("type"));
            }
        };
        Ok(Some(Slot::Part(restored)))
    }
}

/// The call that the id in `field` refers to.
fn find<S: Source>(
    calls: &HashMap<String, usize>,
    part: &Value<S>,
    field: Field,
    origin: &str,
) -> Result<usize> {
    let [id] = read(part, &[field])?;
    calls.get(&*id.str()).copied().ok_or_else(|| {
        Error::validation(format!("no earlier `{origin}` has this id; add it, or remove this part"))
            .at(field.key)
    })
}

fn file<S: Source>(kind: &Value<S>, part: &Value<S>, key: &'static str) -> Result<Value<S>> {
    let [media_type, filename, data, options] =
        read(part, &[MEDIA_TYPE, FILENAME, required(key, Anything), OPTIONS])?;
    let (url, reference) = file_data(&data, &media_type).at(key)?;
    Ok(object! {
        "type": kind, "mediaType": media_type, "filename": filename, "url": url,
        "providerReference": reference, "providerMetadata": options,
    })
}

/// The URL of a file, which is empty for one that only a provider holds, and the reference to it there.
fn file_data<S: Source>(data: &Value<S>, media_type: &Value<S>) -> Result<(Value<S>, Value<S>)> {
    let url = match (data.kind(), &*data.get("type").str()) {
        (Kind::String, _) => content_url(data, media_type),
        (Kind::Object, "url") => read(data, &[URL]).map(|[url]| url)?,
        (Kind::Object, "data") => {
            read(data, &[required("data", Text)]).map(|[data]| content_url(&data, media_type))?
        }
        (Kind::Object, "text") => {
            read(data, &[TEXT]).map(|[text]| text_url(&text.str(), &media_type.str()).into())?
        }
        (Kind::Object, "reference") => {
            return read(data, &[required("reference", MapOf(&Text))])
                .map(|[reference]| ("".into(), reference));
        }
        (Kind::Object, "") if data.entries().all(|(_, id)| id.kind() == Kind::String) => {
            return Ok(("".into(), data.clone()));
        }
        _ => {
            return Err(mismatch(
                data,
                "a URL, base64, or an object whose `type` is url, data, text or reference",
            ));
        }
    };
    Ok((url, Value::Absent))
}

/// In base64, because the SDK reads no other kind of data URL.
fn text_url(text: &str, media_type: &str) -> String {
    use base64::Engine;
    format!("data:{media_type};base64,{}", base64::engine::general_purpose::STANDARD.encode(text))
}
