//! What a format's decoder writes to: the brackets, ids and checks that all formats share.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use foldhash::{HashMap, HashSet};

use super::call_ids::{ClaimedCallIds, new_call_id};
use super::deferred;
use crate::chunk::{Chunk, Delta, Fields, Lane};
use crate::json::{Document, Json, Kind, Source, Value, string};
use crate::messages::url_scheme;
use crate::{Error, Result, object};

pub type Emit<'a> = &'a mut dyn FnMut(Chunk<'_>) -> Result<()>;

/// Tokens. The input includes those that were cached, and the output those spent on reasoning.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub input: Option<u64>,
    pub output: Option<u64>,
    pub cached: Option<u64>,
    pub cache_write: Option<u64>,
    pub reasoning: Option<u64>,
}

impl Usage {
    fn plus(self, other: Self) -> Self {
        let sum = |a: Option<u64>, b: Option<u64>| a.into_iter().chain(b).reduce(u64::saturating_add);
        Self {
            input: sum(self.input, other.input),
            output: sum(self.output, other.output),
            cached: sum(self.cached, other.cached),
            cache_write: sum(self.cache_write, other.cache_write),
            reasoning: sum(self.reasoning, other.reasoning),
        }
    }
}

/// What a provider says about one response.
#[derive(Clone, Default)]
pub struct ResponseReport {
    pub id: Option<String>,
    pub model: Option<String>,
    pub usage: Usage,
    /// The provider's own usage object, as JSON.
    pub raw_usage: Option<String>,
    pub finish_reason: Option<&'static str>,
    /// The provider broke off a long turn, and carries on if it is asked again.
    pub paused: bool,
    /// The provider waits for the user to approve a call of its own, so the reply ends with this step.
    pub awaits_approval: bool,
    /// The calls that the provider took back after it had finished them. They are not to be run.
    pub withdrawn: Vec<String>,
    /// The provider stopped in mid-response, and sends the rest for the same request with this token.
    pub(super) continuation: Option<String>,
    /// What the requests cost that this one continues.
    pub(super) earlier_usage: Usage,
}

impl ResponseReport {
    /// Takes the provider's usage object, if it is one, and what it comes to.
    pub(super) fn count(&mut self, raw: &Fields<'_>, usage: Usage) {
        if raw.is_set() {
            self.usage = usage.plus(self.earlier_usage);
            let json = self.raw_usage.get_or_insert_default();
            json.clear();
            // JSON that was read can always be written.
            let _ = raw.write(json);
        }
    }

    /// Takes the `id` and `model` of an object. Azure opens with a chunk in which both are empty.
    pub(super) fn identify(&mut self, response: &Fields<'_>) {
        for (slot, key) in [(&mut self.id, "id"), (&mut self.model, "model")] {
            if slot.is_none() {
                *slot = response.get(key).text().filter(|text| !text.is_empty()).map(Into::into);
            }
        }
    }
}

/// An error that a provider sent in place of an event.
#[derive(Debug)]
pub struct ProviderFailure {
    pub status: Option<u64>,
    pub code: Option<String>,
}

impl fmt::Display for ProviderFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.code.as_deref().unwrap_or("no code"))
    }
}

impl std::error::Error for ProviderFailure {}

/// The error for a provider's error object, or for the string that some servers send in its place.
#[cold]
pub fn failure(error: &Fields<'_>) -> Error {
    let status = ["status_code", "status", "code"].into_iter().find_map(|key| count(&error.get(key)));
    let code = ["code", "type"].into_iter().find_map(|key| error.get(key).text().map(String::from));
    let said = error.get("message").or(error);
    let said = said.str().split_whitespace().collect::<Vec<_>>().join(" ");
    let failure = ProviderFailure { status: status.filter(|status| (400..600).contains(status)), code };
    Error::protocol(format!("the provider sent an error ({:.40}): {said:.200}", failure.to_string()))
        .caused_by(failure)
}

pub fn count(value: &Fields<'_>) -> Option<u64> {
    value.number().map(|number| number as u64)
}

/// The first of a response's alternatives, which is the only one that is read.
#[inline(always)]
pub fn first_choice<'a>(choices: &Fields<'a>) -> Option<Fields<'a>> {
    let Value::Source(choices) = choices else { return None };
    let is_first = |index: Json<'_>| matches!(index.raw(), "0" | "null");
    choices.elements().find(|choice| choice.get("index").is_none_or(is_first)).map(Value::Source)
}

/// The body of a string of the event, escapes and all; empty for any other value.
#[inline(always)]
pub fn body<'a>(value: &Fields<'a>) -> &'a str {
    match value {
        Value::Source(json) => json.body().unwrap_or_default(),
        _ => "",
    }
}

/// The keys of an object of the event as they are written, with their values, less those that are null.
#[inline(always)]
pub fn members<'a>(object: &Fields<'a>) -> impl Iterator<Item = (&'a str, Fields<'a>)> + use<'a> {
    let mut members = if let Value::Source(json) = object { Some(json.members()) } else { None };
    std::iter::from_fn(
        #[inline(always)]
        move || {
            let (key, value) = members.as_mut()?.find(|(_, value)| value.kind() != Kind::Null)?;
            Some((key.body().unwrap_or_default(), Value::Source(value)))
        },
    )
}

/// An open text or reasoning part.
#[derive(Clone)]
pub struct OpenPart {
    pub lane: Lane,
    number: usize,
    id: String,
}

/// Who runs a call, as the provider's events say.
#[derive(Clone, Copy, PartialEq)]
pub enum Runner {
    Application,
    Provider,
    /// The provider, with a tool whose name no client knows beforehand, such as an MCP server's.
    ProviderDynamic,
}

/// A call that the model is writing or has written.
pub struct ToolCall {
    pub id: String,
    pub name: String,
    pub runner: Runner,
    /// The input so far, as the body of a JSON string.
    pub body: String,
    /// The call was announced before, so its input is not streamed again.
    is_repeat: bool,
}

impl ToolCall {
    pub fn new(id: &str, name: &str, runner: Runner) -> Self {
        Self { id: id.into(), name: name.into(), runner, body: String::new(), is_repeat: false }
    }

    fn chunk<'a>(&self, kind: &'static str, state: &mut ReplyState) -> Fields<'a> {
        // A provider must be given back its own id for a call that it runs.
        if self.runner == Runner::Application {
            state.call_ids.claim(&self.id);
        }
        object! {
            "type": kind,
            "toolCallId": state.call_ids.get(&self.id).to_owned(),
            "toolName": state.tool_names.get(&self.name).unwrap_or(&self.name).clone(),
            "providerExecuted": (self.runner != Runner::Application).then_some(true),
            "dynamic": (self.runner == Runner::ProviderDynamic).then_some(true),
        }
    }
}

/// What a transcoder keeps from one event to the next, and across the responses of a reply.
#[derive(Default)]
pub struct ReplyState {
    pub report: ResponseReport,
    pub calls: Vec<String>,
    /// The application's name for each tool, by the name that the provider was told.
    pub tool_names: HashMap<String, String>,
    pub call_ids: ClaimedCallIds,
    origin: Option<String>,
    pub in_step: bool,
    parts: usize,
    open: BTreeMap<usize, OpenPart>,
    sources: HashSet<String>,
    /// The calls that this response has a part for, or may bring the result of.
    known_calls: HashMap<String, CallProgress>,
    /// The carried calls that have no result yet.
    waiting: BTreeSet<String>,
}

/// How much of a call has been sent.
#[derive(Clone, Copy, PartialEq)]
enum CallProgress {
    Started,
    Ended,
    /// A hosted call that has ended.
    Hosted,
    /// A hosted call that ended in an earlier response.
    Carried,
}

impl ReplyState {
    pub fn begin(&mut self, origin: Option<String>, hosted_calls: impl IntoIterator<Item = String>) {
        (self.report, self.in_step, self.origin) = (ResponseReport::default(), false, origin);
        self.known_calls = hosted_calls.into_iter().map(|id| (id, CallProgress::Carried)).collect();
        self.waiting = self.known_calls.keys().cloned().collect();
    }

    /// Forgets the open parts and the sources, which the client no longer has.
    pub fn forget_sent(&mut self) {
        self.open.clear();
        self.sources.clear();
    }
}

/// Turns what a decoder finds into chunks.
pub struct Out<'a> {
    state: &'a mut ReplyState,
    emit: Emit<'a>,
    is_silent: bool,
}

impl<'a> Out<'a> {
    #[inline]
    pub fn new(state: &'a mut ReplyState, emit: Emit<'a>) -> Self {
        Self { state, emit, is_silent: true }
    }

    /// Whether nothing has been sent.
    pub fn is_silent(&self) -> bool {
        self.is_silent
    }

    /// Whose response this is, to be stored beside a seal; absent if the model's name is not known.
    pub fn origin<'v>(&self) -> Fields<'v> {
        self.state.origin.as_ref().map(Value::string).into()
    }

    /// The names that the provider was told for the application's tools.
    pub fn tools(&self) -> impl Iterator<Item = &String> {
        self.state.tool_names.keys()
    }

    /// Whether this hosted call ended in an earlier response, and waits for its result.
    pub fn is_carried(&self, id: &str) -> bool {
        self.state.known_calls.get(id) == Some(&CallProgress::Carried)
    }

    /// Whether a hosted call with this id has ended, so that its result may come.
    pub fn is_hosted(&self, id: &str) -> bool {
        matches!(self.state.known_calls.get(id), Some(CallProgress::Hosted | CallProgress::Carried))
    }

    /// Lets this response make a new call with the id of an earlier response's call.
    pub fn free_carried_id(&mut self, id: &str) {
        if self.is_carried(id) {
            self.state.known_calls.remove(id);
        }
    }

    fn has_ended(&self, call: &ToolCall) -> bool {
        self.state.known_calls.get(&call.id).is_some_and(|progress| *progress != CallProgress::Started)
    }

    pub fn report(&mut self) -> &mut ResponseReport {
        &mut self.state.report
    }

    /// A step starts at its first chunk, so a request that fails at once leaves no trace in the message.
    pub fn start_step(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.state.in_step, true) {
            return Ok(());
        }
        self.send(object! { "type": "start-step" })
    }

    /// Sends a chunk, checked like any other, since its values are the provider's.
    pub fn send(&mut self, chunk: Fields<'_>) -> Result<()> {
        self.start_step()?;
        self.is_silent = false;
        Chunk::parse(&chunk.to_json()?, &mut *self.emit)
    }

    /// Sends a `file` or `reasoning-file` chunk. A URL that is not absolute is refused, since a message with
    /// one could never be converted again.
    pub fn file(&mut self, chunk: Fields<'_>) -> Result<()> {
        if url_scheme(&chunk.get("url").str()).is_none() {
            return Err(
                Error::protocol("expected an absolute URL, such as `https://…` or `data:…`").at("url")
            );
        }
        self.send(chunk)
    }

    pub fn open(&mut self, lane: Lane, metadata: Fields<'_>) -> Result<OpenPart> {
        let part = OpenPart { lane, number: self.state.parts, id: self.state.parts.to_string() };
        self.state.parts += 1;
        let kind = if lane == Lane::Text { "text-start" } else { "reasoning-start" };
        self.send(object! { "type": kind, "id": part.id.clone(), "providerMetadata": metadata })?;
        self.state.open.insert(part.number, part.clone());
        Ok(part)
    }

    #[inline]
    pub fn write(&mut self, part: &OpenPart, body: &str) -> Result<()> {
        if body.is_empty() {
            return Ok(());
        }
        self.is_silent = false;
        (self.emit)(Chunk::Delta(Delta::new(part.lane, &*part.id, body)))
    }

    pub fn close(&mut self, part: OpenPart) -> Result<()> {
        self.close_with(part, Value::Absent, Vec::new())
    }

    pub fn close_with<'v>(
        &mut self,
        part: OpenPart,
        metadata: Fields<'v>,
        citations: Vec<Fields<'v>>,
    ) -> Result<()> {
        self.state.open.remove(&part.number);
        self.send(object! {
            "type": if part.lane == Lane::Text { "text-end" } else { "reasoning-end" },
            "id": part.id,
            "citations": (!citations.is_empty()).then_some(citations),
            "providerMetadata": metadata,
        })
    }

    pub fn close_all(&mut self) -> Result<()> {
        std::mem::take(&mut self.state.open).into_values().try_for_each(|part| self.close(part))
    }

    /// Announces a call whose input is JSON, or else `is_text`.
    ///
    /// A second `tool-input-start` would wipe the part's input, so a call that is opened twice gets none.
    pub fn start_call(&mut self, call: &mut ToolCall, is_text: bool) -> Result<()> {
        if call.id.is_empty() {
            call.id = new_call_id();
        }
        call.is_repeat = self.state.known_calls.contains_key(&call.id);
        if call.is_repeat {
            return Ok(());
        }
        self.state.known_calls.insert(call.id.clone(), CallProgress::Started);
        let chunk = call.chunk("tool-input-start", self.state);
        self.send(chunk.with("inputEncoding", is_text.then_some("text")))
    }

    /// Takes back the calls that have these ids, so that they are not run.
    pub fn withdraw(&mut self, ids: &[String]) {
        let ReplyState { report, call_ids, .. } = self.state;
        report.withdrawn.extend(ids.iter().map(|id| call_ids.get(id).to_owned()));
    }

    #[inline]
    pub fn write_input(&mut self, call: &mut ToolCall, body: &str) -> Result<()> {
        if body.is_empty() {
            return Ok(());
        }
        call.body.push_str(body);
        if call.is_repeat {
            return Ok(());
        }
        self.is_silent = false;
        (self.emit)(Chunk::Delta(Delta::new(Lane::ToolInput, self.state.call_ids.get(&call.id), body)))
    }

    /// Ends a call whose input is the JSON text that the model wrote, which may be anything.
    pub fn end_call(&mut self, call: &ToolCall, metadata: Fields<'_>) -> Result<()> {
        let text = string::unescape(&call.body);
        match Document::parse(if text.trim().is_empty() { "{}" } else { &text }) {
            Ok(input) => self.end_call_with(call, input.value(), metadata),
            Err(error) => self.refuse_call(call, &text, &error, metadata),
        }
    }

    pub fn end_call_with<'v>(
        &mut self,
        call: &ToolCall,
        input: Fields<'v>,
        metadata: Fields<'v>,
    ) -> Result<()> {
        let chunk = call
            .chunk("tool-input-available", self.state)
            .with("input", &input)
            .with("providerMetadata", &metadata);
        match Chunk::parse(&chunk.to_json()?, |_| Ok(())) {
            Ok(()) => self.hand_over(call, chunk),
            Err(error) => self.refuse_call(call, &input.to_json()?, &error, metadata),
        }
    }

    /// Ends a call that the model did not finish, so that it is not run on a part of its input.
    pub fn end_unfinished_call(&mut self, call: &ToolCall, metadata: Fields<'_>) -> Result<()> {
        self.refuse_call(call, &string::unescape(&call.body), &Error::validation("it was cut off"), metadata)
    }

    fn refuse_call(
        &mut self,
        call: &ToolCall,
        text: &str,
        error: &Error,
        metadata: Fields<'_>,
    ) -> Result<()> {
        let chunk = call.chunk("tool-input-error", self.state).with("input", Value::string(text));
        let chunk = chunk.with("errorText", format!("Invalid input: {}", error.reason()));
        self.hand_over(call, chunk.with("providerMetadata", metadata))
    }

    fn hand_over(&mut self, call: &ToolCall, mut chunk: Fields<'_>) -> Result<()> {
        if self.has_ended(call) {
            return Ok(());
        }
        let is_hosted = call.runner != Runner::Application;
        let progress = if is_hosted { CallProgress::Hosted } else { CallProgress::Ended };
        self.state.known_calls.insert(call.id.clone(), progress);
        if !self.state.waiting.is_empty() {
            let metadata = deferred::mark_before(&chunk.get("providerMetadata"), &self.state.waiting);
            chunk = chunk.with("providerMetadata", metadata);
        }
        if is_hosted {
            return self.send(chunk);
        }
        self.state.calls.push(chunk.to_json()?);
        self.start_step()
    }

    /// The output of a hosted call.
    pub fn output<'v>(&mut self, call: &ToolCall, output: Fields<'v>, metadata: Fields<'v>) -> Result<()> {
        let output = output.or(Value::Null);
        self.result(
            call,
            object! { "type": "tool-output-available", "output": output, "providerMetadata": metadata },
        )
    }

    pub fn output_error(&mut self, call: &ToolCall, error: Fields<'_>, metadata: Fields<'_>) -> Result<()> {
        let text = error.text().map_or_else(|| error.to_json(), |text| Ok(text.into_owned()))?;
        self.result(
            call,
            object! { "type": "tool-output-error", "errorText": text, "providerMetadata": metadata },
        )
    }

    /// A result whose call was in some other response gets a part of its own, unless that call is carried.
    /// Then it is marked, since the message will not show that it came later.
    pub fn result(&mut self, call: &ToolCall, mut chunk: Fields<'_>) -> Result<()> {
        if !self.has_ended(call) {
            self.end_call(call, Value::Absent)?;
        } else if self.is_carried(&call.id) {
            self.state.waiting.remove(&call.id);
            chunk = chunk.with("providerMetadata", deferred::mark_result(&chunk.get("providerMetadata")));
        }
        let chunk = chunk.with("toolCallId", call.id.clone()).with("providerExecuted", true);
        self.send(chunk.with("dynamic", (call.runner == Runner::ProviderDynamic).then_some(true)))
    }

    /// Sends a source, once in a reply. It is given as the `source` of a citation.
    pub fn source(&mut self, source: &Fields<'_>) -> Result<()> {
        let id = source.get("id");
        // OpenAI marks the pages that it cites, but not the same pages where it lists what it found.
        let key = id.str().trim_end_matches("utm_source=openai").trim_end_matches(['?', '&']).to_owned();
        if key.is_empty() || !self.state.sources.insert(key) {
            return Ok(());
        }
        let kind = format!("source-{}", source.get("sourceType").str());
        self.send(
            source
                .with("type", kind)
                .with("sourceType", Value::Absent)
                .with("id", Value::Absent)
                .with("sourceId", id),
        )
    }
}

pub fn url_source<'v>(url: Fields<'v>, title: Fields<'v>) -> Fields<'v> {
    object! { "type": "source", "sourceType": "url", "id": &url, "url": url, "title": title }
}

pub fn document_source<'v>(id: Fields<'v>, media_type: &'static str, title: Fields<'v>) -> Fields<'v> {
    object! { "type": "source", "sourceType": "document", "id": &id, "mediaType": media_type, "title": title.or(id) }
}
