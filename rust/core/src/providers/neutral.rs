//! Events in no provider's format, for a model that is written in the host's language. Its history is
//! model messages.

use foldhash::HashSet;
use indexmap::IndexMap;

use super::call_ids::new_call_id;
use super::out::{OpenPart, Out, Runner, ToolCall, body as string_body, count, failure};
use super::prompt::Prompt;
use super::transcoder::Decode;
use super::{RequestOptions, Usage, deferred, finish_reasons};
use crate::chunk::{Fields, Lane};
use crate::json::{Source, Value};
use crate::model::repair::Step;
use crate::model::{Message, Part, PartType, Role};
use crate::schema::Rule::{Count, Flag, Object, OneOf, Payload, Text};
use crate::schema::message::{PROVIDER_METADATA, TEXT, TOOL_CALL_ID, TOOL_NAME};
use crate::schema::{Field, optional, read, required, tag};
use crate::{Error, Place, Result, object};

const FINISH_REASONS: &[&str] = &["stop", "length", "content-filter", "tool-calls", "error", "other"];
const HOSTED: Field = optional("providerExecuted", Flag);

/// The hosted calls that the caller will give back as they came, and has marked so.
pub fn whole_calls<S: Source>(step: &Step<S>) -> HashSet<String> {
    let calls = step.lead.parts.iter().filter(|part| part.kind == PartType::Call);
    calls.filter(|call| call.options("uimessage").get("whole").is_set()).map(Part::call_id).collect()
}

/// The mended model messages, with every other hosted call as an ordinary one.
pub fn history<S: Source>(prompt: &Prompt<S>) -> Result<Value<S>> {
    let message = |role: Role, parts: Vec<Value<S>>| {
        (!parts.is_empty()).then(|| object! { "role": role.name(), "content": parts })
    };
    let lead =
        |lead: &Message<S>| message(lead.role, lead.parts.iter().map(|part| part.value.clone()).collect());
    let steps = prompt.conversation().iter().flat_map(|step| {
        let results = step.exchanges().into_iter().map(|(_, result)| result.value.clone());
        [lead(&step.lead), message(Role::Tool, results.collect())]
    });
    Ok(object! { "messages": prompt.system().map(lead).chain(steps).flatten().collect::<Value<S>>() })
}

pub fn body<S: Source>(_prompt: &Prompt<S>, _options: &RequestOptions<S>, _model: &str) -> Result<Value<S>> {
    Err(Error::validation("`neutral` has no request body; use the model messages as they are").at("format"))
}

#[derive(Default)]
pub struct Decoder {
    open: Option<OpenPart>,
    /// The calls whose input is being streamed, by id.
    streaming: IndexMap<String, Option<ToolCall>>,
    has_calls: bool,
}

impl Decode for Decoder {
    fn event(&mut self, event: &Fields<'_>, out: &mut Out<'_>) -> Result<()> {
        match string_body(&tag(event, "type")?) {
            "text" => self.write(Lane::Text, event, out),
            "reasoning" => self.write(Lane::Reasoning, event, out),
            "tool-input-start" => {
                let [id, name, hosted] = read(event, &[TOOL_CALL_ID, TOOL_NAME, HOSTED])?;
                self.end_part(out)?;
                let mut call = ToolCall::new(&id.str(), &name.str(), runner(&hosted));
                self.has_calls |= call.runner == Runner::Application;
                out.start_call(&mut call, false)?;
                self.streaming.insert(call.id.clone(), Some(call));
                Ok(())
            }
            "tool-input-delta" => {
                let [id, delta] = read(event, &[TOOL_CALL_ID, required("inputTextDelta", Text)])?;
                match self.streaming.get_mut(&*id.str()) {
                    Some(Some(call)) => out.write_input(call, string_body(&delta)),
                    _ => Err(Error::protocol("no open call has this id; send `tool-input-start` first")
                        .at("toolCallId")),
                }
            }
            "tool-call" => self.call(event, out),
            "tool-result" => self.end_part(out).and_then(|()| hosted_result(event, out)),
            "source-url" => out.send(event.with("sourceId", event.get("sourceId").or(event.get("url")))),
            "source-document" => out.send(event.clone()),
            "file" | "reasoning-file" => self.end_part(out).and_then(|()| out.file(event.clone())),
            "custom" => self.end_part(out).and_then(|()| out.send(event.clone())),
            "finish" => finish(event, out),
            "error" => Err(failure(&event.with("type", Value::Absent))),
            _ => Err(Error::validation(
                "expected text, reasoning, tool-call, tool-input-start, tool-input-delta, tool-result, \
                 source-url, source-document, file, reasoning-file, custom, finish or error",
            )
            .at("type")),
        }
    }

    /// A model in the host's language fails by raising, so one that stops has finished.
    fn close(&mut self, out: &mut Out<'_>) -> Result<()> {
        out.report().finish_reason.get_or_insert(if self.has_calls { "tool-calls" } else { "stop" });
        Ok(())
    }

    fn end(&mut self, out: &mut Out<'_>) -> Result<()> {
        self.streaming.values().flatten().try_for_each(|call| out.end_call(call, Value::Absent))
    }
}

impl Decoder {
    fn end_part(&mut self, out: &mut Out<'_>) -> Result<()> {
        self.open.take().map_or(Ok(()), |open| out.close(open))
    }

    /// Adds to the open part of this kind, or starts one. Metadata ends the part that it is for.
    fn write(&mut self, lane: Lane, event: &Fields<'_>, out: &mut Out<'_>) -> Result<()> {
        let [text, metadata] = read(event, &[TEXT, PROVIDER_METADATA])?;
        if text.is("") && !metadata.is_set() {
            return Ok(());
        }
        let part = match self.open.take() {
            Some(open) if open.lane == lane => open,
            other => {
                other.map_or(Ok(()), |open| out.close(open))?;
                out.open(lane, Value::Absent)?
            }
        };
        out.write(&part, string_body(&text))?;
        if metadata.is_set() {
            return out.close_with(part, metadata, Vec::new());
        }
        self.open = Some(part);
        Ok(())
    }

    fn call(&mut self, event: &Fields<'_>, out: &mut Out<'_>) -> Result<()> {
        const FIELDS: &[Field; 5] =
            &[optional("toolCallId", Text), TOOL_NAME, optional("input", Payload), PROVIDER_METADATA, HOSTED];
        let [id, name, input, metadata, hosted] = read(event, FIELDS)?;
        self.end_part(out)?;
        let id = id.text().map_or_else(new_call_id, Into::into);
        let streamed = self.streaming.get_mut(&id).and_then(Option::take);
        let call = streamed.unwrap_or_else(|| ToolCall::new(&id, &name.str(), runner(&hosted)));
        self.has_calls |= call.runner == Runner::Application;
        if input.is_set() { out.end_call_with(&call, input, metadata) } else { out.end_call(&call, metadata) }
    }
}

fn runner(provider_executed: &Fields<'_>) -> Runner {
    if provider_executed.is_true() { Runner::Provider } else { Runner::Application }
}

/// The output or the error of a call that the provider has run.
fn hosted_result(event: &Fields<'_>, out: &mut Out<'_>) -> Result<()> {
    const FIELDS: &[Field; 4] =
        &[TOOL_CALL_ID, optional("output", Payload), optional("error", Payload), PROVIDER_METADATA];
    let [id, output, error, metadata] = read(event, FIELDS)?;
    let call = ToolCall::new(&id.str(), "", Runner::Provider);
    if !out.is_hosted(&call.id) {
        let reason = "no call of this reply has this id; send a `tool-call` with `providerExecuted` first";
        return Err(Error::protocol(reason).at("toolCallId"));
    }
    if error.is_set() {
        let metadata = if error.text().is_some() { deferred::mark_reported(&metadata) } else { metadata };
        out.output_error(&call, error, metadata)?;
    } else {
        out.output(&call, output, metadata)?;
    }
    out.free_carried_id(&call.id);
    Ok(())
}

fn finish(event: &Fields<'_>, out: &mut Out<'_>) -> Result<()> {
    const FIELDS: &[Field; 3] = &[
        optional("finishReason", OneOf(FINISH_REASONS)),
        optional("rawFinishReason", Text),
        optional("usage", Object),
    ];
    const COUNTS: &[Field; 5] = &[
        optional("inputTokens", Count),
        optional("outputTokens", Count),
        optional("cachedInputTokens", Count),
        optional("cacheWriteTokens", Count),
        optional("reasoningTokens", Count),
    ];
    let [reason, raw_reason, usage] = read(event, FIELDS)?;
    let report = out.report();
    report.identify(event);
    // Whether it stopped for calls is known from the calls, which some providers' words do not tell.
    let cut_short = Some(finish_reasons::named(&raw_reason.str()))
        .filter(|name| matches!(*name, "length" | "content-filter"));
    report.finish_reason = FINISH_REASONS.iter().copied().find(|name| reason.is(name)).or(cut_short);
    if usage.is_set() {
        let [input, output, cached, cache_write, reasoning] =
            read(&usage, COUNTS).at("usage")?.map(|n| count(&n));
        report.count(&usage, Usage { input, output, cached, cache_write, reasoning });
    }
    Ok(())
}
