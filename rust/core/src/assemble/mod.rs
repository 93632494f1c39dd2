//! Folds chunks into the message that the browser shows.
//!
//! A chunk that is refused changes nothing, so a writer can report the fault and carry on.

mod index;
mod metadata;
mod part;
mod reset;
#[cfg(test)]
mod tests;
mod tool;

use foldhash::HashMap;

use self::index::{Index, Latest};
use self::metadata::Metadata;
use self::part::{Part, Slot};
pub use self::reset::Survivor;
use crate::chunk::{Chunk, ChunkType, Delta, Fields, Lane};
use crate::error::excerpt;
use crate::json::{Source, Value, close_list, string};
use crate::messages::upgrade;
use crate::schema::Rule::Text;
use crate::schema::message::{PARTS, ROLE, is_tool};
use crate::schema::{self, optional};
use crate::stream::Producer;
use crate::{Error, Place, Result};

#[derive(Clone, Default)]
pub struct Assembler {
    id: String,
    /// Keys of a continued message that the protocol does not know.
    extra: Part,
    metadata: Option<Metadata>,
    metadata_revision: u64,
    parts: Vec<Part>,
    /// The position of the first part after the last `step-start`.
    step: usize,
    /// The deltas of each part, as the body of a JSON string.
    buffers: Vec<String>,
    open_text: HashMap<String, usize>,
    open_reasoning: HashMap<String, usize>,
    latest_text: Option<Latest>,
    inputs: HashMap<String, tool::StreamedInput>,
    calls: Index,
    approvals: Index,
    data: Index,
    /// Who writes the next parts.
    author: Producer,
    /// Ticks at each change to the message.
    clock: u64,
    has_chunks: bool,
    finish_reason: Option<String>,
    errors: Vec<String>,
}

/// Whether a reply that follows this message adds to it, and so is no message of its own.
pub fn is_continued<S: Source>(message: &Value<S>) -> bool {
    message.get("role").is("assistant")
}

impl Assembler {
    pub fn new(id: &str) -> Self {
        Self::default().or_id(id)
    }

    /// Gives the message this id, if it has none.
    pub fn or_id(mut self, id: &str) -> Self {
        if self.id.is_empty() {
            self.id = id.to_owned();
        }
        self
    }

    /// Carries on from an assistant message. Of any other message it takes only the id.
    pub fn continuing(message: &Fields<'_>) -> Result<Self> {
        let message = &upgrade::current(message)?;
        let [id, _, parts] = schema::read(message, &[optional("id", Text), ROLE, PARTS])?;
        let mut assembler = Self::new(&id.str());
        if !is_continued(message) {
            return Ok(assembler);
        }
        assembler.extra = Part::copy_of(
            &["id", "role", "parts", "metadata"]
                .iter()
                .fold(message.clone(), |rest, key| rest.with(key, Value::Absent)),
        );
        let metadata = message.get("metadata");
        assembler.metadata = (!metadata.is_absent()).then(|| Metadata::new(&metadata));
        for (index, part) in parts.items().enumerate() {
            schema::tag(&part, "type").at(index).at("parts")?;
            assembler.push(Part::copy_of(&part));
        }
        assembler.resume_inputs();
        Ok(assembler)
    }

    /// Applies a chunk, and says whether a browser would draw the message again.
    #[inline]
    pub fn add(&mut self, chunk: &Chunk<'_>) -> Result<bool> {
        match chunk {
            Chunk::Delta(delta) => self.add_delta(delta).map(|()| true),
            Chunk::Other(kind, fields) => {
                self.latest_text = None;
                self.add_other(*kind, fields).inspect(|_| self.has_chunks = true)
            }
        }
    }

    #[inline(always)]
    pub fn add_delta(&mut self, delta: &Delta<'_>) -> Result<()> {
        if delta.lane == Lane::ToolInput { self.add_input_delta(delta) } else { self.add_text_delta(delta) }?;
        self.has_chunks = true;
        Ok(())
    }

    fn add_other(&mut self, kind: ChunkType, chunk: &Fields<'_>) -> Result<bool> {
        use ChunkType::*;
        match kind {
            Start => return self.start(chunk),
            Finish | MessageMetadata => {
                let merged = self.merge_metadata(chunk)?;
                if let (Finish, Some(reason)) = (kind, chunk.get("finishReason").text()) {
                    self.finish_reason = Some(reason.into_owned());
                }
                return Ok(merged);
            }
            Error => {
                self.errors.push(chunk.get("errorText").str().into_owned());
                return Ok(false);
            }
            StartStep => {
                self.push(Part::copy_of(&crate::object! { "type": "step-start" }));
                return Ok(false);
            }
            FinishStep => return Ok(self.finish_step(chunk)),
            Abort | TextDelta | ReasoningDelta | ToolInputDelta => return Ok(false),
            ResetStep => return Ok(self.reset_step()),
            Data if chunk.get("transient").is_true() => return Ok(false),
            Data => self.add_data(chunk),
            TextStart => self.open(Lane::Text, chunk),
            ReasoningStart => self.open(Lane::Reasoning, chunk),
            TextEnd => self.end(Lane::Text, chunk)?,
            ReasoningEnd => self.end(Lane::Reasoning, chunk)?,
            ToolInputStart | ToolInputAvailable | ToolInputError => self.add_input(kind, chunk),
            ToolOutputAvailable | ToolOutputError | ToolOutputDenied => self.add_output(kind, chunk)?,
            ToolApprovalRequest => self.request_approval(chunk)?,
            ToolApprovalResponse => self.answer_approval(chunk)?,
            Custom | SourceUrl | SourceDocument | File | ReasoningFile | SteeringMessage => {
                let mut part = Part::default();
                part.set("type", kind.name());
                for field in kind.fields() {
                    part.update(field.key, chunk.get(field.key));
                }
                self.push(part);
            }
        }
        Ok(true)
    }

    fn start(&mut self, chunk: &Fields<'_>) -> Result<bool> {
        let id = chunk.get("messageId");
        if !self.has_chunks && id.is_set() && !id.is(&self.id) {
            // The stream is another reply, not more of the given message.
            *self = Self { clock: self.clock, ..Self::default() };
        }
        let merged = self.merge_metadata(chunk)?;
        if let Some(id) = id.text() {
            self.id = id.into_owned();
        }
        Ok(merged || id.is_set())
    }

    fn merge_metadata(&mut self, chunk: &Fields<'_>) -> Result<bool> {
        let update = chunk.get("messageMetadata");
        match &mut self.metadata {
            _ if !update.is_set() => return Ok(false),
            Some(metadata) => metadata.merge(&update).at("messageMetadata")?,
            None => self.metadata = Some(Metadata::new(&update)),
        }
        self.clock += 1;
        self.metadata_revision = self.clock;
        Ok(true)
    }

    #[inline(always)]
    fn open_parts(&mut self, lane: Lane) -> &mut HashMap<String, usize> {
        if lane == Lane::Text { &mut self.open_text } else { &mut self.open_reasoning }
    }

    fn open(&mut self, lane: Lane, chunk: &Fields<'_>) {
        let (id, mut part) = (chunk.get("id"), Part::default());
        match lane {
            Lane::Text => part.set("type", "text"),
            _ => part.set("type", "reasoning").set("id", &id),
        };
        part.put("text", Slot::Streamed)
            .update("providerMetadata", chunk.get("providerMetadata"))
            .set("state", "streaming");
        part.streamed = (self.new_buffer(String::new()), 0);
        let position = self.push(part);
        self.open_parts(lane).insert(id.str().into_owned(), position);
    }

    #[inline(always)]
    fn add_text_delta(&mut self, delta: &Delta<'_>) -> Result<()> {
        let position = match &self.latest_text {
            Some(latest) if latest.is_for(delta) => latest.position,
            _ => self.find_text(delta)?,
        };
        let buffer = &mut self.buffers[self.parts[position].streamed.0];
        buffer.push_str(delta.body);
        let length = buffer.len();
        self.clock += 1;
        let part = &mut self.parts[position];
        (part.streamed.1, part.revision) = (length, self.clock);
        if !delta.fields.is_absent() {
            self.edit(position).update("providerMetadata", delta.fields.get("providerMetadata"));
        }
        Ok(())
    }

    fn find_text(&mut self, delta: &Delta<'_>) -> Result<usize> {
        let position =
            *self.open_parts(delta.lane).get(&*delta.id).ok_or_else(|| not_open(delta.lane, &delta.id))?;
        self.latest_text = Latest::new(delta, position);
        Ok(position)
    }

    fn end(&mut self, lane: Lane, chunk: &Fields<'_>) -> Result<()> {
        let id = chunk.get("id");
        let position = self.open_parts(lane).remove(&*id.str()).ok_or_else(|| not_open(lane, &id.str()))?;
        let part = self
            .edit(position)
            .set("state", "done")
            .update("providerMetadata", chunk.get("providerMetadata"));
        if lane == Lane::Text {
            part.update("citations", chunk.get("citations"));
        }
        Ok(())
    }

    fn add_data(&mut self, chunk: &Fields<'_>) {
        let key = chunk.get("id").text().map(|id| data_key(&chunk.get("type").str(), &id));
        match key.and_then(|key| self.data.get(&key).first().copied()) {
            Some(position) => drop(self.edit(position).set("data", chunk.get("data"))),
            None => drop(self.push(Part::copy_of(chunk))),
        }
    }

    /// Puts each acknowledgement on the step of its call, which a merged stream's step may have followed.
    fn finish_step(&mut self, chunk: &Fields<'_>) -> bool {
        let [running, late] = ["runningToolResults", "lateToolCallIds"].map(|key| chunk.get(key));
        for result in running.items() {
            let call = self.calls.get(&result.get("toolCallId").str()).last().copied().unwrap_or(0);
            if let Some(step) = self.parts[..call].iter().rposition(is_step_start) {
                self.edit(step).extend("runningToolResults", [result]);
            }
        }
        if late.is_set() && self.step > 0 {
            self.edit(self.step - 1).extend("lateToolCallIds", late.items());
        }
        running.is_set() || late.is_set()
    }

    fn new_buffer(&mut self, body: String) -> usize {
        self.buffers.push(body);
        self.buffers.len() - 1
    }

    fn push(&mut self, mut part: Part) -> usize {
        part.author = self.author;
        self.place(part)
    }

    fn place(&mut self, part: Part) -> usize {
        let position = self.parts.len();
        self.each_index(&part, |index, id| index.insert(id, position));
        if is_step_start(&part) {
            self.step = position + 1;
        }
        self.parts.push(part);
        self.edit(position);
        position
    }

    /// Calls `visit` with each index that lists the part, and the id that it is listed under.
    fn each_index(&mut self, part: &Part, mut visit: impl FnMut(&mut Index, String)) {
        let kind = part.text("type").unwrap_or_default();
        if is_tool(&kind) {
            part.text("toolCallId").into_iter().for_each(|id| visit(&mut self.calls, id));
            tool::approval_id(part).into_iter().for_each(|id| visit(&mut self.approvals, id));
        } else if kind.starts_with("data-") {
            part.text("id").into_iter().for_each(|id| visit(&mut self.data, data_key(&kind, &id)));
        }
    }

    #[inline(always)]
    fn edit(&mut self, position: usize) -> &mut Part {
        self.clock += 1;
        let part = &mut self.parts[position];
        (part.revision, part.edited) = (self.clock, self.clock);
        part
    }
}

/// Reading the state so far.
impl Assembler {
    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn finish_reason(&self) -> Option<&str> {
        self.finish_reason.as_deref()
    }

    /// The text of each `error` chunk.
    pub fn errors(&self) -> &[String] {
        &self.errors
    }

    pub fn has_open_parts(&self) -> bool {
        !(self.open_text.is_empty() && self.open_reasoning.is_empty())
    }

    /// A number that changes whenever the message does.
    pub fn revision(&self) -> u64 {
        self.clock
    }

    pub fn step_is_empty(&self) -> bool {
        self.step == self.parts.len()
    }

    /// The message as JSON.
    pub fn message(&self) -> String {
        let mut out = String::new();
        self.write_head(&mut out);
        out.push_str("\"parts\":[");
        for part in &self.parts {
            part.write(&self.buffers, &mut out);
            out.push(',');
        }
        close_list(']', &mut out);
        out.push('}');
        out
    }

    /// The message without its parts, as JSON.
    pub fn head(&self) -> String {
        let mut out = String::new();
        self.write_head(&mut out);
        close_list('}', &mut out);
        out
    }

    /// One part as JSON.
    pub fn part(&self, position: usize) -> String {
        let mut out = String::new();
        self.parts[position].write(&self.buffers, &mut out);
        out
    }

    /// Together with the id, changes whenever [`head`](Self::head) does.
    pub fn head_revision(&self) -> u64 {
        self.metadata_revision
    }

    /// A number for each part that changes whenever the part does, and is never used again.
    pub fn revisions(&self) -> impl ExactSizeIterator<Item = u64> {
        self.parts.iter().map(|part| part.revision)
    }

    /// The length of a part's deltas so far, for [`text_since`](Self::text_since).
    pub fn streamed_length(&self, position: usize) -> usize {
        self.parts[position].streamed.1
    }

    /// The text that a part has gained, as the body of a JSON string, if that is all that has changed since it
    /// had this revision and this length.
    pub fn text_since(&self, position: usize, revision: u64, length: usize) -> Option<&str> {
        let part =
            Some(&self.parts[position]).filter(|part| part.edited <= revision && part.has_streamed_text())?;
        let (before, gained) = self.buffers[part.streamed.0][..part.streamed.1].split_at_checked(length)?;
        // Half a surrogate pair was shown as U+FFFD, and may have its other half now.
        string::split_trailing_half(before).1.is_empty().then_some(gained)
    }

    fn write_head(&self, out: &mut String) {
        out.push_str("{\"id\":");
        string::quote(&self.id, out);
        out.push_str(",\"role\":\"assistant\",");
        if let Some(metadata) = &self.metadata {
            out.push_str("\"metadata\":");
            metadata.write(out);
            out.push(',');
        }
        self.extra.write_fields(&[], out);
    }
}

fn is_step_start(part: &Part) -> bool {
    part.read("type", |kind| kind.is("step-start"))
}

/// The length keeps `("data-a", "bc")` apart from `("data-ab", "c")`.
fn data_key(kind: &str, id: &str) -> String {
    format!("{}:{kind}{id}", kind.len())
}

#[cold]
fn not_open(lane: Lane, id: &str) -> Error {
    let start = match lane {
        Lane::Text => ChunkType::TextStart,
        Lane::Reasoning => ChunkType::ReasoningStart,
        Lane::ToolInput => ChunkType::ToolInputStart,
    };
    Error::protocol(format!("`{}` is not open; send `{}` with this id first", excerpt(id), start.name()))
        .at(lane.id_key())
}
