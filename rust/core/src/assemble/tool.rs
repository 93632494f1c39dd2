//! The states of a tool call, static and dynamic alike.
//!
//! | chunk                    | finds its part                       | state after          |
//! | ------------------------ | ------------------------------------ | -------------------- |
//! | `tool-input-start`       | in this step, or adds one            | `input-streaming`    |
//! | `tool-input-delta`       | in this step, or adds one            | `input-streaming`    |
//! | `tool-input-available`   | in this step, or adds one            | `input-available`    |
//! | `tool-input-error`       | in this step, or adds one            | `output-error`       |
//! | `tool-approval-request`  | in this step, else the latest before | `approval-requested` |
//! | `tool-approval-response` | by approval id                       | `approval-responded` |
//! | `tool-output-available`  | in this step, else the latest before | `output-available`   |
//! | `tool-output-error`      | in this step, else the latest before | `output-error`       |
//! | `tool-output-denied`     | in this step, else the latest before | `output-denied`      |
//!
//! As in the browser, any state may follow any other: the only fault is a part that cannot be found.

use super::part::{Part, Slot};
use super::{Assembler, not_open};
use crate::chunk::{ChunkType, Delta, Fields, Lane};
use crate::error::excerpt;
use crate::json::{Value, string};
use crate::schema::ToolState;
use crate::schema::message::is_tool;
use crate::stream::Producer;
use crate::{Error, Result, object};

/// A call whose input may still get deltas.
#[derive(Clone)]
pub(super) struct StreamedInput {
    buffer: usize,
    /// The fields that each delta puts back on the part.
    header: Part,
    /// The part that the last delta went to, and its revision after that.
    last: Option<(usize, u64)>,
}

impl StreamedInput {
    pub fn author(&self) -> Producer {
        self.header.author
    }
}

const HEADER: &[&str] = &["type", "toolName", "toolCallId", "title", "toolMetadata", "inputEncoding"];

pub(super) fn approval_id(part: &Part) -> Option<String> {
    part.read("approval", |approval| approval.get("id").text().map(Into::into))
}

fn is_dynamic(part: &Part) -> bool {
    part.read("type", |kind| kind.is("dynamic-tool"))
}

fn state(part: &Part) -> Option<ToolState> {
    part.read("state", |state| ToolState::from_name(&state.str()))
}

fn is_approved(part: &Part) -> bool {
    state(part) == Some(ToolState::ApprovalResponded)
        && part.read("approval", |approval| approval.get("approved").is_true())
}

/// Moves a part to a state, and drops what belonged to the last one.
fn enter(part: &mut Part, state: ToolState) -> &mut Part {
    part.set("state", state)
        .remove("output")
        .remove("errorText")
        .remove("preliminary")
        .remove("inputEncoding")
}

/// Takes over what a chunk about an input or an output may say besides.
fn annotate(part: &mut Part, chunk: &Fields<'_>, metadata_key: &'static str) {
    part.update("providerExecuted", chunk.get("providerExecuted"))
        .update("toolMetadata", chunk.get("toolMetadata"))
        .update(metadata_key, chunk.get("providerMetadata"));
}

impl Assembler {
    fn calls_in_step(&self, id: &str) -> &[usize] {
        let calls = self.calls.get(id);
        &calls[calls.partition_point(|&position| position < self.step)..]
    }

    fn latest_call(&self, id: &str) -> Option<usize> {
        self.calls_in_step(id).first().or(self.calls.get(id).last()).copied()
    }

    fn find_call(&self, chunk: &Fields<'_>) -> Result<usize> {
        let id = chunk.get("toolCallId");
        self.latest_call(&id.str()).ok_or_else(|| {
            let id = excerpt(&id.str());
            Error::protocol(format!("no tool call is `{id}`; send its `tool-input-available` first"))
                .at("toolCallId")
        })
    }

    /// Whether the call's part is a `dynamic-tool`; `None` if it has no part (`in_step`: in this step).
    pub fn is_dynamic_call(&self, id: &str, in_step: bool) -> Option<bool> {
        self.latest_call(id).filter(|&at| !in_step || at >= self.step).map(|at| is_dynamic(&self.parts[at]))
    }

    /// Whether the message has a part for this call.
    pub fn has_call(&self, id: &str) -> bool {
        self.latest_call(id).is_some()
    }

    /// Whether this call may be running: it has its input and any approval, and no final result.
    pub fn awaits_result(&self, id: &str) -> bool {
        self.latest_call(id).is_some_and(|position| {
            let part = &self.parts[position];
            match state(part) {
                Some(ToolState::InputAvailable) => true,
                Some(ToolState::OutputAvailable) => part.read("preliminary", |flag| flag.is_true()),
                _ => is_approved(part),
            }
        })
    }

    pub fn awaits_input(&self, id: &str) -> bool {
        self.latest_call(id)
            .is_some_and(|position| state(&self.parts[position]) == Some(ToolState::InputStreaming))
    }

    /// The application's calls in the last step that the user has approved, and that have no result.
    pub fn approved_calls(&self) -> impl Iterator<Item = String> {
        let is_ours = |part: &&Part| !part.read("providerExecuted", |flag| flag.is_true());
        let approved = self.parts[self.step..].iter().filter(|part| is_approved(part));
        approved.filter(is_ours).filter_map(|part| part.text("toolCallId"))
    }

    /// The calls that a provider runs, and whose results are still to come.
    pub fn hosted_calls(&self) -> impl Iterator<Item = String> {
        let waiting = self.parts.iter().filter(|part| state(part) == Some(ToolState::InputAvailable));
        let hosted = waiting.filter(|part| part.read("providerExecuted", |flag| flag.is_true()));
        hosted.filter_map(|part| part.text("toolCallId"))
    }

    /// Whether this approval was granted; `None` if it has not been answered.
    pub fn decision(&self, approval_id: &str) -> Option<bool> {
        let position = *self.approvals.get(approval_id).first()?;
        self.parts[position].read("approval", |approval| approval.get("approved").flag())
    }

    /// The part in this step with the header's call id and kind, new if need be, with the header on it.
    fn place_call(&mut self, id: &str, header: &Part, state: ToolState) -> usize {
        let dynamic = is_dynamic(header);
        let found = self.calls_in_step(id).iter().copied().find(|&at| is_dynamic(&self.parts[at]) == dynamic);
        let position = found.unwrap_or_else(|| {
            let mut part = Part::default();
            part.update_from(header, &HEADER[..3]);
            part.author = header.author;
            self.place(part)
        });
        enter(self.edit(position), state).update_from(header, HEADER);
        position
    }

    pub(super) fn add_input(&mut self, kind: ChunkType, chunk: &Fields<'_>) {
        let (id, name) = (chunk.get("toolCallId"), chunk.get("toolName"));
        let failed = kind == ChunkType::ToolInputError;
        let known = self.is_dynamic_call(&id.str(), true).filter(|_| failed);
        let dynamic = known.unwrap_or_else(|| chunk.get("dynamic").is_true());
        let mut header = Part::default();
        header.author = self.author;
        match dynamic {
            true => header.set("type", "dynamic-tool").set("toolName", name),
            false => header.set("type", format!("tool-{}", name.str())),
        };
        header.set("toolCallId", &id).update("toolMetadata", chunk.get("toolMetadata"));
        if !failed {
            header.update("title", chunk.get("title"));
        }

        let (state, input) = match kind {
            ChunkType::ToolInputStart => {
                header.update("inputEncoding", chunk.get("inputEncoding"));
                (ToolState::InputStreaming, Value::Absent)
            }
            ChunkType::ToolInputError => (ToolState::OutputError, chunk.get("input")),
            _ => (ToolState::InputAvailable, chunk.get("input")),
        };
        let position = self.place_call(&id.str(), &header, state);
        let part = self.parts[position].set("input", input).remove("rawInput");
        if failed {
            part.set("errorText", chunk.get("errorText"));
        }
        annotate(part, chunk, if failed { "resultProviderMetadata" } else { "callProviderMetadata" });
        if kind == ChunkType::ToolInputStart {
            self.expect_deltas(id.str().into_owned(), header, String::new());
        }
    }

    fn expect_deltas(&mut self, id: String, header: Part, body: String) {
        let buffer = self.new_buffer(body);
        self.inputs.insert(id, StreamedInput { buffer, header, last: None });
    }

    /// Lets the unfinished inputs in the last step of a continued message take more deltas.
    pub(super) fn resume_inputs(&mut self) {
        for position in self.step..self.parts.len() {
            let part = &self.parts[position];
            if part.read("type", |kind| is_tool(&kind.str()))
                && state(part) == Some(ToolState::InputStreaming)
                && let Some(id) = part.text("toolCallId")
            {
                let (mut header, mut body) = (Part::default(), String::new());
                header.update_from(part, HEADER);
                string::escape(&part.text("rawInput").unwrap_or_default(), &mut body);
                self.expect_deltas(id, header, body);
            }
        }
    }

    #[inline]
    pub(super) fn add_input_delta(&mut self, delta: &Delta<'_>) -> Result<()> {
        let input = self.inputs.get_mut(&*delta.id).ok_or_else(|| not_open(Lane::ToolInput, &delta.id))?;
        let buffer = &mut self.buffers[input.buffer];
        buffer.push_str(delta.body);
        let streamed = (input.buffer, buffer.len());
        match input.last {
            // Nothing has touched the part since the last delta, so only its length changes.
            Some((position, revision))
                if position >= self.step
                    && self.parts.get(position).is_some_and(|part| part.revision == revision) =>
            {
                self.clock += 1;
                input.last = Some((position, self.clock));
                (self.parts[position].streamed, self.parts[position].revision) = (streamed, self.clock);
            }
            _ => self.stream_into_part(&delta.id, streamed),
        }
        Ok(())
    }

    fn stream_into_part(&mut self, id: &str, streamed: (usize, usize)) {
        let Some((id, mut input)) = self.inputs.remove_entry(id) else { return };
        let position = self.place_call(&id, &input.header, ToolState::InputStreaming);
        let is_text = input.header.read("inputEncoding", |encoding| encoding.is("text"));
        let part = self.edit(position).put("input", if is_text { Slot::Streamed } else { Slot::Parsed });
        part.streamed = streamed;
        input.last = Some((position, part.put("rawInput", Slot::Streamed).revision));
        self.inputs.insert(id, input);
    }

    pub(super) fn add_output(&mut self, kind: ChunkType, chunk: &Fields<'_>) -> Result<()> {
        let part = self.edit(self.find_call(chunk)?);
        match kind {
            ChunkType::ToolOutputDenied => {
                part.set("state", ToolState::OutputDenied);
                return Ok(());
            }
            ChunkType::ToolOutputError => {
                if is_dynamic(part) {
                    part.remove("rawInput");
                }
                enter(part, ToolState::OutputError).set("errorText", chunk.get("errorText"))
            }
            _ => enter(part, ToolState::OutputAvailable)
                .remove("rawInput")
                .set("output", chunk.get("output"))
                .set("preliminary", chunk.get("preliminary")),
        };
        annotate(part, chunk, "resultProviderMetadata");
        Ok(())
    }

    pub(super) fn request_approval(&mut self, chunk: &Fields<'_>) -> Result<()> {
        let (position, id) = (self.find_call(chunk)?, chunk.get("approvalId"));
        if let Some(earlier) = approval_id(&self.parts[position]) {
            self.approvals.remove(&earlier, position);
        }
        self.approvals.insert(id.str().into_owned(), position);
        let approval = object! {
            "id": id,
            "descriptor": chunk.get("approvalDescriptor").or(Value::Absent),
            "inputSchemaInput": chunk.get("inputSchemaInput"),
            "requestReason": chunk.get("reason"),
            "isAutomatic": chunk.get("isAutomatic").is_true().then_some(true),
            "signature": chunk.get("signature"),
        };
        self.edit(position).set("state", ToolState::ApprovalRequested).set("approval", approval);
        Ok(())
    }

    pub(super) fn answer_approval(&mut self, chunk: &Fields<'_>) -> Result<()> {
        let id = chunk.get("approvalId");
        let position = *self.approvals.get(&id.str()).first().ok_or_else(|| {
            Error::protocol(format!(
                "no approval is `{}`; send its `tool-approval-request` first",
                excerpt(&id.str())
            ))
            .at("approvalId")
        })?;
        let part = self.edit(position);
        let approval = part.read("approval", |approval| {
            let reason =
                chunk.get("reason").text().map(Value::string).unwrap_or_else(|| approval.get("reason"));
            super::part::json(
                &approval.with("approved", chunk.get("approved").is_true()).with("reason", reason),
            )
        });
        part.set("state", ToolState::ApprovalResponded)
            .put("approval", Slot::Json(approval))
            .update("providerExecuted", chunk.get("providerExecuted"))
            .update("callProviderMetadata", chunk.get("providerMetadata"));
        Ok(())
    }
}
