//! What a browser that resumes a continuation must be sent.
//!
//! It rebuilds the message from the replay alone, while the stream holds only what is new. So the replay
//! opens with chunks that assemble to the message being continued.

pub mod follow;

use foldhash::HashSet;

use crate::assemble::{Assembler, Survivor};
use crate::chunk::{Chunk, ChunkType, Fields};
use crate::json::{Document, Value};
use crate::messages::DENIED;
use crate::schema::message::{STEP, is_tool};
use crate::stream::{CURRENT, OldClient, Options, Sequencer};
use crate::{Result, object};

pub struct Replay {
    /// The events that rebuild the message.
    pub opening: String,
    /// Calls whose denial the opening has told as an error, so the stream must not tell it again.
    denied: HashSet<String>,
}

impl Replay {
    pub fn new(message: &Fields<'_>, id: &str, client_version: i64) -> Result<Self> {
        let mut rebuilder = Rebuilder::new(client_version);
        rebuilder.chunks.push(
            object! { "type": "start", "messageId": id.to_owned(), "messageMetadata": message.get("metadata").or(Value::Absent) },
        );
        for (index, part) in message.get("parts").items().enumerate() {
            rebuilder.part(&part, index)?;
        }
        rebuilder.finish_step();
        let options = Options { old_client: OldClient::new(client_version)?, ..Options::default() };
        let (mut sequencer, mut opening) = (Sequencer::new(Assembler::new(id), options), String::new());
        for chunk in &rebuilder.chunks {
            // A stored part that this client would fail on is left out, so that the rest arrives.
            let _ =
                Chunk::parse(&chunk.to_json()?, |chunk| sequencer.send(&[0], chunk, &mut opening).map(drop));
        }
        Ok(Self { opening, denied: rebuilder.denied })
    }

    /// What follows the opening in place of some whole events of the stream; `None` for those events.
    pub fn follow(&mut self, events: &str) -> Option<String> {
        if self.denied.is_empty() {
            return None;
        }
        let mut is_told = |chunk: Chunk<'_>| match chunk {
            Chunk::Other(ChunkType::ToolOutputDenied, fields) => {
                Ok(self.denied.remove(&*fields.get("toolCallId").str()))
            }
            _ => Ok(false),
        };
        let kept = events.split_inclusive("\n\n").filter(|event| {
            !Chunk::parse(event.trim_start_matches("data: ").trim_end(), &mut is_told).unwrap_or(false)
        });
        Some(kept.collect())
    }
}

/// Appends the events that give a client these parts again.
pub fn resend(parts: &[Survivor], out: &mut String) -> Result<()> {
    for (index, Survivor { json, open_id }) in parts.iter().enumerate() {
        let document = Document::parse(json)?;
        let part = document.value();
        let mut rebuilder = Rebuilder::new(CURRENT.into());
        rebuilder.part(&open_id.iter().fold(part, |part, id| part.with("id", id.clone())), index)?;
        rebuilder.write(out)?;
    }
    Ok(())
}

struct Rebuilder<'a> {
    client_version: i64,
    chunks: Vec<Fields<'a>>,
    denied: HashSet<String>,
    /// What the step's `step-start` says of tools that run across steps. It is sent after their calls.
    step: Fields<'a>,
}

impl<'a> Rebuilder<'a> {
    fn new(client_version: i64) -> Self {
        Self { client_version, chunks: Vec::new(), denied: HashSet::default(), step: Value::Absent }
    }

    fn write(&self, events: &mut String) -> Result<()> {
        for chunk in &self.chunks {
            events.extend(["data: ", &chunk.to_json()?, "\n\n"]);
        }
        Ok(())
    }

    fn finish_step(&mut self) {
        let step = std::mem::take(&mut self.step);
        if STEP.iter().any(|field| step.get(field.key).is_set()) {
            self.chunks.push(step.with("type", "finish-step"));
        }
    }

    fn part(&mut self, part: &Fields<'a>, index: usize) -> Result<()> {
        match &*part.get("type").str() {
            "step-start" => {
                self.finish_step();
                self.step = part.clone();
                self.chunks.push(object! { "type": "start-step" });
            }
            kind @ ("text" | "reasoning") => self.text(kind, part, index),
            kind if is_tool(kind) => self.call(kind, part)?,
            // Every other part arrived as one chunk of the same shape.
            kind if is_whole_part(kind) => self.chunks.push(part.clone()),
            _ => {}
        }
        Ok(())
    }

    fn text(&mut self, kind: &str, part: &Fields<'a>, index: usize) {
        let id = part.get("id").or(format!("replay-{index}"));
        let chunk = |stage| object! { "type": format!("{kind}-{stage}"), "id": &id };
        self.chunks.push(chunk("start").with("providerMetadata", part.get("providerMetadata")));
        self.chunks.push(chunk("delta").with("delta", part.get("text")));
        if !part.get("state").is("streaming") {
            self.chunks.push(chunk("end").with("citations", part.get("citations")));
        }
    }

    fn call(&mut self, kind: &str, part: &Fields<'a>) -> Result<()> {
        let (state, input, raw_input) = (part.get("state"), part.get("input"), part.get("rawInput"));
        let mut shared = object! {
            "toolCallId": part.get("toolCallId"),
            "providerExecuted": part.get("providerExecuted"),
            "dynamic": (kind == "dynamic-tool").then_some(true),
        };
        let start = typed("tool-input-start", &shared)
            .with("toolName", kind.strip_prefix("tool-").map_or_else(|| part.get("toolName"), Value::string))
            .with("title", part.get("title"))
            .with("toolMetadata", part.get("toolMetadata"))
            .with("providerMetadata", part.get("callProviderMetadata"));
        let available = start.with("type", "tool-input-available").with("input", input.or(Value::Null));

        // `tool-input-available` makes the browser run its tool, so a call that has its result avoids it.
        match &*state.str() {
            "input-streaming" if raw_input.is_set() || part.get("inputEncoding").is("text") => {
                self.stream_input(
                    start.with("inputEncoding", part.get("inputEncoding")),
                    raw_input.or(input),
                );
            }
            "output-error" if input.is_absent() && !raw_input.is_absent() => {
                let error = start.with("type", "tool-input-error").with("input", raw_input);
                let error = error.with("providerMetadata", part.get("resultProviderMetadata"));
                self.chunks.extend([start, error.with("errorText", part.get("errorText"))]);
                return Ok(());
            }
            // Client 5 takes a call's provider metadata from that chunk alone, but runs no provider's call.
            "output-available" | "output-error"
                if self.client_version == 5 && part.get("callProviderMetadata").is_set() =>
            {
                self.chunks.push(available.with("providerExecuted", true));
                shared = shared.with("providerExecuted", part.get("providerExecuted").or(false));
            }
            "input-streaming" | "output-available" | "output-error" => {
                self.stream_input(start, (!input.is_absent()).then(|| input.to_json()).transpose()?.into());
            }
            _ => self.chunks.push(available),
        }
        self.approval(part);
        self.result(part, &shared.with("providerMetadata", part.get("resultProviderMetadata")));
        Ok(())
    }

    fn stream_input(&mut self, start: Fields<'a>, text: Fields<'a>) {
        let delta = object! { "type": "tool-input-delta", "toolCallId": start.get("toolCallId"), "inputTextDelta": &text };
        self.chunks.push(start);
        self.chunks.extend(text.is_set().then_some(delta));
    }

    fn result(&mut self, part: &Fields<'a>, shared: &Fields<'a>) {
        let output = |value| typed("tool-output-available", shared).with("output", value);
        let error = |text| typed("tool-output-error", shared).with("errorText", text);
        let (id, state, approval) = (part.get("toolCallId"), part.get("state"), part.get("approval"));
        match &*state.str() {
            "output-available" => {
                self.chunks.push(output(part.get("output")).with("preliminary", part.get("preliminary")));
            }
            // An error alone would leave the delta's text behind as `rawInput`; an output clears it.
            "output-error" => self.chunks.extend([output(Value::Null), error(part.get("errorText"))]),
            // Without the decision a denied part is not valid, and the browser sends it back. The model
            // sees the same result for this error.
            _ if self.is_old() && approval.get("approved").flag() == Some(false) => {
                self.chunks.push(error(approval.get("reason").or(DENIED)));
                self.denied.extend(state.is("approval-responded").then(|| id.str().into_owned()));
            }
            "output-denied" => self.chunks.push(object! { "type": "tool-output-denied", "toolCallId": id }),
            _ => {}
        }
    }

    fn approval(&mut self, part: &Fields<'a>) {
        let approval = part.get("approval");
        let (id, approved) = (approval.get("id"), approval.get("approved"));
        if !approval.is_set() || (approved.is_set() && self.is_old()) {
            return;
        }
        self.chunks.push(object! {
            "type": "tool-approval-request",
            "approvalId": &id,
            "toolCallId": part.get("toolCallId"),
            "approvalDescriptor": approval.get("descriptor"),
            "inputSchemaInput": approval.get("inputSchemaInput"),
            "reason": approval.get("requestReason"),
            "isAutomatic": approval.get("isAutomatic"),
            "signature": approval.get("signature"),
        });
        if approved.is_set() {
            self.chunks.push(object! {
                "type": "tool-approval-response", "approvalId": id, "approved": approved, "reason": approval.get("reason"),
            });
        }
    }

    /// No chunk can tell these clients of a decision, so they are told its outcome alone.
    fn is_old(&self) -> bool {
        self.client_version < 7
    }
}

fn typed<'a>(kind: &'static str, fields: &Fields<'a>) -> Fields<'a> {
    std::iter::once(("type".into(), kind.into())).chain(fields.entries()).collect()
}

fn is_whole_part(kind: &str) -> bool {
    use ChunkType::*;
    matches!(
        ChunkType::from_name(kind),
        Some(Data | Custom | SourceUrl | SourceDocument | File | ReasoningFile | SteeringMessage)
    )
}
