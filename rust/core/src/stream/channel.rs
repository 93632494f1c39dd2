//! The one way that a chunk gets into a reply, whichever of the reply's scopes it comes from.
//!
//! A scope is one `execute` or merged stream. Scope 0 is the stream's own, and its message is the reply.

use std::collections::VecDeque;

use foldhash::HashSet;

use super::calls::{CalledTool, CloseCause, Executor, OpenCalls, pending_calls};
use super::outbox::Outbox;
use super::transcript::Transcript;
use super::{OldClient, Options, Producer, Sequencer};
use crate::assemble::Assembler;
use crate::chunk::{Chunk, ChunkType, Fields};
use crate::json::Document;
use crate::limits::REPLY_PARTS;
use crate::replay::Replay;
use crate::{Error, Result};

/// Room beyond a limit, so that an error about the limit still fits.
const ERROR_ROOM: usize = 64 << 10;

pub type ScopeId = usize;

/// Where a chunk comes from.
#[derive(Clone, Copy, Default)]
pub struct Inlet {
    pub scope: ScopeId,
    pub producer: Producer,
}

/// The message that a scope begins with.
#[derive(Clone)]
pub struct Draft {
    pub message: Assembler,
    /// The message is an earlier one, which the scope adds to.
    pub continues: bool,
    /// The application chose the message's id.
    pub has_own_id: bool,
    pub client_version: i64,
}

/// What a scope's callbacks will ask for.
#[derive(Clone, Copy)]
pub struct Needs {
    pub message: bool,
    pub steps: bool,
    pub checkpoints: bool,
}

/// A callback that a scope's chunks or tools have made due.
#[derive(Clone, Copy, PartialEq)]
pub enum Due {
    Step,
    Checkpoint,
}

#[derive(Clone, Copy)]
pub struct Limits {
    pub unsent_bytes: usize,
    pub reply_bytes: usize,
}

/// What a scope's chunks have said of its end.
#[derive(Default)]
pub struct Ending {
    pub is_aborted: bool,
    pub finish_reason: Option<String>,
    pub error_text: Option<String>,
}

#[derive(Default)]
struct Scope {
    parent: Option<ScopeId>,
    /// The id for this scope's `start`, if it is not to be the reply's.
    own_id: Option<String>,
    /// Only the results of open calls are still taken.
    sealed: bool,
    ending: Ending,
    message: Option<Box<Transcript>>,
    steps: Option<Box<Transcript>>,
    needs_checkpoints: bool,
}

pub struct Channel {
    sequencer: Sequencer,
    pub outbox: Outbox,
    calls: OpenCalls,
    scopes: Vec<Scope>,
    has_transcripts: bool,
    /// The callbacks that are waiting to be taken, oldest first.
    due: VecDeque<(ScopeId, Due)>,
    /// The scope of each producer. The first of a scope is its writer, and the others are its sources.
    producers: Vec<Option<ScopeId>>,
    limits: Limits,
    /// The option that sets the limit on the reply's bytes.
    limit_name: &'static str,
    /// The JSON of the message that the reply continues.
    continued: Option<String>,
    /// Ids that nested streams made up for themselves, and that so do not name the reply.
    nested_ids: HashSet<String>,
}

impl Channel {
    pub fn new(draft: Draft, needs: Needs, add_start: bool, limits: Limits) -> Result<Self> {
        let Draft { message, continues, client_version, .. } = draft;
        let steps = needs.steps.then(|| Box::new(Transcript::new(message.clone())));
        let options = Options { old_client: OldClient::new(client_version)?, continues, add_start };
        Ok(Self {
            outbox: Outbox::default(),
            calls: OpenCalls::carried_by(&message),
            has_transcripts: needs.steps,
            scopes: vec![Scope { steps, needs_checkpoints: needs.checkpoints, ..Scope::default() }],
            due: VecDeque::new(),
            nested_ids: HashSet::default(),
            producers: vec![None],
            limits,
            limit_name: "max_reply_bytes",
            continued: continues.then(|| message.message()),
            sequencer: Sequencer::new(message, options),
        })
    }

    /// Adds the scope of a merged stream.
    pub fn add_scope(&mut self, parent: ScopeId, draft: &Draft, needs: Needs) -> Result<ScopeId> {
        if let Some(client) = OldClient::new(draft.client_version)? {
            self.sequencer.serve(client);
        }
        let transcript =
            |is_needed: bool| is_needed.then(|| Box::new(Transcript::new(draft.message.clone())));
        self.has_transcripts |= needs.message || needs.steps;
        self.scopes.push(Scope {
            parent: Some(parent),
            own_id: (draft.has_own_id || draft.continues).then(|| draft.message.id().to_owned()),
            message: transcript(needs.message),
            steps: transcript(needs.steps),
            needs_checkpoints: needs.checkpoints,
            ..Scope::default()
        });
        Ok(self.scopes.len() - 1)
    }

    /// Says that a stream which begins with this draft is being read by one of this channel's producers.
    pub fn nest(&mut self, draft: &Draft) {
        if !(draft.has_own_id || draft.continues) {
            self.nested_ids.insert(draft.message.id().to_owned());
        }
    }

    /// A way in for one more producer.
    pub fn inlet(&mut self, scope: ScopeId) -> Inlet {
        self.producers.push(Some(scope));
        Inlet { scope, producer: self.producers.len() - 1 }
    }

    /// A producer, and then all that it has merged.
    fn with_merged(&self, inlet: Inlet) -> Vec<Producer> {
        let is_writer = !self.producers[..inlet.producer].contains(&Some(inlet.scope));
        let is_within = |scope| self.lineage(scope).any(|around| around == inlet.scope);
        let later = inlet.producer + 1..self.producers.len();
        let merged = later.filter(|&other| is_writer && self.producers[other].is_some_and(is_within));
        std::iter::once(inlet.producer).chain(merged).collect()
    }

    /// Checks a chunk of about `size` bytes, and sends it. A chunk that is refused changes nothing.
    #[inline(always)]
    pub fn send(&mut self, inlet: Inlet, chunk: Chunk<'_>, size: usize) -> Result<()> {
        if self.is_sealed(inlet.scope) && !self.calls.awaits(&chunk, self.sequencer.assembler()) {
            return Ok(());
        }
        let room = if matches!(chunk.kind(), ChunkType::Error | ChunkType::Abort) { ERROR_ROOM } else { 0 };
        let exceeds = |used: usize, limit| (used + size).saturating_sub(room) > limit;
        if exceeds(self.outbox.unread(), self.limits.unsent_bytes) {
            return Err(self.too_much_unsent());
        }
        if exceeds(self.outbox.total(), self.limits.reply_bytes)
            || self.sequencer.assembler().revisions().len().saturating_sub(room) > REPLY_PARTS
        {
            return Err(self.too_long());
        }
        self.force(inlet, chunk)
    }

    /// Sends a chunk of the stream's own, whatever the seal and the limits say.
    #[inline(always)]
    pub fn force(&mut self, inlet: Inlet, chunk: Chunk<'_>) -> Result<()> {
        match chunk {
            Chunk::Other(kind, fields) => self.force_other(inlet, kind, fields),
            Chunk::Delta(mut delta) => {
                self.sequencer.send_delta(inlet.producer, &mut delta, &mut self.outbox.events)?;
                if self.has_transcripts {
                    self.transcribe(inlet.scope, &[], &Chunk::Delta(delta))
                } else {
                    Ok(())
                }
            }
        }
    }

    fn force_other(&mut self, inlet: Inlet, kind: ChunkType, mut fields: Fields<'_>) -> Result<()> {
        if kind == ChunkType::Start && self.nested_ids.contains(&*fields.get("messageId").str()) {
            fields = fields.with("messageId", Fields::Absent);
        }
        if kind == ChunkType::Start
            && !fields.get("messageId").is_set()
            && let Some(id) = self.lineage(inlet.scope).find_map(|scope| self.scopes[scope].own_id.clone())
        {
            fields = fields.with("messageId", id);
        }
        // An old client may not be sent the reason.
        let reason = fields.get("finishReason").text().map(String::from);
        let authors =
            if kind == ChunkType::ResetStep { &self.with_merged(inlet)[..] } else { &[inlet.producer] };
        let sent = self.sequencer.send(authors, Chunk::Other(kind, fields), &mut self.outbox.events)?;
        let Some(chunk @ Chunk::Other(kind, fields)) = &sent else { return Ok(()) };
        if let Some(owner) = self.calls.note(*kind, fields, inlet) {
            self.ask_for_checkpoints(owner);
        }
        self.each_in_lineage(inlet.scope, |_, Scope { ending, .. }| {
            match kind {
                ChunkType::Abort => ending.is_aborted = true,
                ChunkType::Finish if reason.is_some() => ending.finish_reason.clone_from(&reason),
                ChunkType::Error => ending.error_text = fields.get("errorText").text().map(String::from),
                _ => {}
            }
            Ok(())
        })?;
        self.transcribe(inlet.scope, authors, chunk)
    }

    /// Gives a chunk that was accepted to the transcripts of its scope, and of the scopes around that.
    fn transcribe(&mut self, from: ScopeId, authors: &[Producer], chunk: &Chunk<'_>) -> Result<()> {
        let mut due = std::mem::take(&mut self.due);
        let result = self.each_in_lineage(from, |id, scope| {
            let renamed = match (chunk, &scope.own_id) {
                (Chunk::Other(ChunkType::Start, fields), Some(own)) => {
                    Some(Chunk::Other(ChunkType::Start, fields.with("messageId", own.clone())))
                }
                _ => None,
            };
            due.extend(
                (scope.steps.is_some() && chunk.kind() == ChunkType::FinishStep).then_some((id, Due::Step)),
            );
            let mut transcripts = scope.message.iter_mut().chain(&mut scope.steps);
            transcripts.try_for_each(|transcript| transcript.push(authors, renamed.as_ref().unwrap_or(chunk)))
        });
        self.due = due;
        result
    }

    /// A scope, and then each one that it is merged into.
    #[inline]
    fn lineage(&self, scope: ScopeId) -> impl Iterator<Item = ScopeId> {
        std::iter::successors(Some(scope), |&scope| self.scopes[scope].parent)
    }

    fn each_in_lineage(
        &mut self,
        from: ScopeId,
        mut visit: impl FnMut(ScopeId, &mut Scope) -> Result<()>,
    ) -> Result<()> {
        let mut next = Some(from);
        while let Some(id) = next {
            visit(id, &mut self.scopes[id])?;
            next = self.scopes[id].parent;
        }
        Ok(())
    }

    #[cold]
    fn too_much_unsent(&self) -> Error {
        let limit = self.limits.unsent_bytes;
        Error::limit(format!(
            "over {limit} bytes are unsent; `await writer.drain()` between writes, or raise max_unsent_bytes"
        ))
    }

    #[cold]
    fn too_long(&self) -> Error {
        let (limit, name) = (self.limits.reply_bytes, self.limit_name);
        Error::limit(match self.sequencer.assembler().revisions().len() > REPLY_PARTS {
            true => format!("the reply has over {REPLY_PARTS} parts; end it, or make its data transient"),
            false => format!("the reply is over {limit} bytes; end it, or raise {name}"),
        })
    }

    /// Sends whole events that another channel has checked, and leaves them out of the message.
    pub fn forward(&mut self, inlet: Inlet, events: &str) {
        if !self.is_sealed(inlet.scope) {
            self.outbox.events.push_str(events);
        }
    }

    /// Keeps every byte, up to `max_bytes`, so that any number of readers can read from the start.
    pub fn record(&mut self, max_bytes: usize) {
        self.outbox.record();
        if max_bytes <= self.limits.reply_bytes {
            (self.limits.reply_bytes, self.limit_name) = (max_bytes, "max_bytes");
        }
    }

    /// What a reader needs who has not seen the message that the reply continues.
    pub fn replay(&self) -> Result<Option<Replay>> {
        let (id, version) = (self.sequencer.assembler().id(), self.sequencer.client_version());
        let replay = |json| Replay::new(&Document::parse(json)?.value(), id, version.into());
        self.continued.as_deref().map(replay).transpose()
    }

    /// A sealed scope's chunks are dropped, but for the results of open calls.
    pub fn seal(&mut self, scope: ScopeId, is_sealed: bool) {
        self.scopes[scope].sealed = is_sealed;
    }

    #[inline]
    pub fn is_sealed(&self, scope: ScopeId) -> bool {
        self.scopes[scope].sealed
    }

    /// Whether a scope's producers should pause. Those of a sealed one should, to be cancelled there.
    #[inline]
    pub fn is_behind(&self, scope: ScopeId) -> bool {
        self.is_sealed(scope) || self.outbox.is_behind()
    }

    /// Frees what a scope kept for its callbacks.
    pub fn release(&mut self, scope: ScopeId) {
        let scope = &mut self.scopes[scope];
        (scope.message, scope.steps) = (None, None);
    }
}

/// Calls.
impl Channel {
    pub fn declare(&mut self, inlet: Inlet, id: String, executor: Executor) {
        self.calls.declare(id, executor, inlet, self.sequencer.assembler());
    }

    /// Says that the tool of a declared call is about to run, which makes a checkpoint due.
    pub fn start_call(&mut self, scope: ScopeId, id: &str, tool: CalledTool) {
        self.calls.start(id, tool);
        self.ask_for_checkpoints(scope);
    }

    fn ask_for_checkpoints(&mut self, scope: ScopeId) {
        let is_wanted =
            |&id: &ScopeId| self.scopes[id].needs_checkpoints && !self.due.contains(&(id, Due::Checkpoint));
        let wanted: Vec<_> = self.lineage(scope).filter(is_wanted).collect();
        self.due.extend(wanted.into_iter().map(|id| (id, Due::Checkpoint)));
    }

    pub fn has_started_calls(&self) -> bool {
        self.calls.has_started()
    }

    pub fn is_open(&self, id: &str) -> bool {
        self.calls.is_open(id, self.sequencer.assembler())
    }

    /// Leaves a call of the server's pending, for the browser or for a later reply.
    pub fn release_call(&mut self, id: &str) {
        self.calls.release(id);
    }

    /// The open calls that a producer has declared, as [`pending_calls`] lists them.
    pub fn open_calls(&self, inlet: Inlet) -> Result<String> {
        pending_calls(self.reply(), |id| self.calls.is_run_by(id, inlet) && self.is_open(id))
    }

    /// Closes the approved calls that a producer has left with no result.
    pub fn close_approved_calls(&mut self, inlet: Inlet, error_text: &str) -> Result<()> {
        let closers = self.calls.approved_closers(inlet, error_text, self.sequencer.assembler());
        closers.into_iter().try_for_each(|closer| self.force(inlet, closer))
    }

    /// Adds to the message a call that the reader already has, so that its result has a place.
    pub fn carry(&mut self, call: Chunk<'_>) -> Result<()> {
        self.sequencer.add_unsent(&call)?;
        self.transcribe(0, &[], &call)
    }

    /// Closes the open calls of a scope, and of those merged into it.
    pub fn close_calls(&mut self, scope: ScopeId, cause: CloseCause) -> Result<()> {
        for (owner, closer) in self.calls.closers(cause, self.sequencer.assembler()) {
            if matches!(cause, CloseCause::SourceEnd { .. })
                || self.lineage(owner).any(|around| around == scope)
            {
                self.force(Inlet { scope: owner, producer: 0 }, closer)?;
            }
        }
        Ok(())
    }
}

/// What callbacks are told.
impl Channel {
    pub fn reply(&self) -> &Assembler {
        self.sequencer.assembler()
    }

    /// The JSON of a scope's message as it would be saved if the stream stopped now.
    pub fn checkpoint(&mut self, scope: ScopeId) -> String {
        let reply = self.sequencer.assembler();
        let mut closers = self.calls.closers(CloseCause::Stop, reply);
        closers.retain(|&(owner, _)| self.lineage(owner).any(|around| around == scope));
        let message = self.scopes[scope].message.as_mut().map_or(reply, |transcript| transcript.latest());
        if closers.is_empty() {
            return message.message();
        }
        let mut message = message.clone();
        // A call that another scope made has no part here.
        closers.iter().for_each(|(_, closer)| drop(message.add(closer)));
        message.message()
    }

    /// The JSON of a scope's message as it is.
    pub fn message(&mut self, scope: ScopeId) -> String {
        let reply = self.sequencer.assembler();
        self.scopes[scope].message.as_mut().map_or(reply, |transcript| transcript.latest()).message()
    }

    #[inline]
    pub fn has_due(&self) -> bool {
        !self.due.is_empty()
    }

    pub fn take_due(&mut self) -> Option<(ScopeId, Due)> {
        self.due.pop_front()
    }

    /// The JSON of a scope's message as of its next `finish-step`. Call it once for each [`Due::Step`].
    pub fn next_step(&mut self, scope: ScopeId) -> Option<String> {
        Some(self.scopes[scope].steps.as_mut()?.next_step().message())
    }

    pub fn ending(&self, scope: ScopeId) -> &Ending {
        &self.scopes[scope].ending
    }
}
