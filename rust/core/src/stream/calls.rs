//! The calls that a stream must not leave open.
//!
//! A call that is saved with no result looks like one that is still to run: the browser may answer it, or
//! send its approval again. So it is closed with an error.
//!
//! | who runs the call          | is closed                                                                 |
//! | -------------------------- | ------------------------------------------------------------------------- |
//! | the server                 | if the stream is stopped or fails                                         |
//! | the server, on an approval | also if its producer ends and has given no result                         |
//! | the browser                | never                                                                     |
//! | nobody has said            | if the stream is stopped, or its source breaks off, before its step's end |
//!
//! The last row covers another server's stream, another framework's, and chunks written by hand. For a call that
//! its step's end says is still running, it holds until the reply's end.
//!
//! A tool may start while the application's code still holds its call back. If the stream is then stopped or
//! fails, or is saved in case it will be, a *placeholder* stands for the call: its id and name, and an empty input.
//! The real input is not used, because the code that holds it may be about to redact it.

use indexmap::IndexMap;

use super::{Inlet, Producer, ScopeId};
use crate::assemble::Assembler;
use crate::chunk::{Chunk, ChunkType, Fields};
use crate::json::{Document, Value};
use crate::schema::ToolState;
use crate::schema::message::is_tool;
use crate::{Result, object};

/// What the browser and the model are told of a call that was closed.
pub const STOPPED: &str = "The reply stopped before this tool gave a result. The tool may have run.";

/// Who is to give a call its result.
#[derive(Clone, Copy, PartialEq)]
pub enum Executor {
    Server { is_approved: bool },
    Browser,
    Unknown,
}

/// Why calls are to be closed.
#[derive(Clone, Copy)]
pub enum CloseCause {
    Stop,
    Failure,
    /// The scope has ended well, but a stream that it was reading has not.
    Unread,
    /// A merged source is over. It broke off if it failed, or if its last chunk was `error` or `abort`.
    SourceEnd {
        source: Producer,
        has_failed: bool,
    },
}

struct OpenCall {
    executor: Executor,
    scope: ScopeId,
    /// `None` for a call that an earlier reply made.
    producer: Option<Producer>,
    /// Set once the server has begun to run the call.
    started: Option<CalledTool>,
    outlasts_step: bool,
}

/// All that a placeholder says of a call, beside its id.
pub struct CalledTool {
    pub name: String,
    pub is_dynamic: bool,
}

impl OpenCall {
    fn new(executor: Executor, inlet: Inlet) -> Self {
        Self {
            executor,
            scope: inlet.scope,
            producer: Some(inlet.producer),
            started: None,
            outlasts_step: false,
        }
    }

    fn is_on_server(&self) -> bool {
        matches!(self.executor, Executor::Server { .. })
    }
}

pub(super) struct OpenCalls {
    calls: IndexMap<String, OpenCall>,
    /// The producers whose latest chunk was `error` or `abort`.
    broken: Vec<Producer>,
}

impl OpenCalls {
    /// Begins with the approved calls of the message that the reply continues.
    pub fn carried_by(message: &Assembler) -> Self {
        let carried = || OpenCall {
            executor: Executor::Unknown,
            scope: 0,
            producer: None,
            started: None,
            outlasts_step: false,
        };
        Self { calls: message.approved_calls().map(|id| (id, carried())).collect(), broken: Vec::new() }
    }

    /// Says who runs a call, whose chunk may still be on its way. A tool's own model may use the id of
    /// the call that is running it, which changes nothing.
    pub fn declare(&mut self, id: String, executor: Executor, inlet: Inlet, message: &Assembler) {
        if self.calls.get(&id).is_none_or(|call| call.executor == Executor::Unknown)
            || !message.awaits_result(&id)
        {
            self.calls.insert(id, OpenCall::new(executor, inlet));
        }
    }

    /// Says that the tool of a declared call is about to run.
    pub fn start(&mut self, id: &str, tool: CalledTool) {
        if let Some(call) = self.calls.get_mut(id) {
            call.started = Some(tool);
        }
    }

    /// Makes a call the browser's, whoever was to run it.
    pub fn release(&mut self, id: &str) {
        if let Some(call) = self.calls.get_mut(id) {
            call.executor = Executor::Browser;
            call.started = None;
        }
    }

    /// Whether this producer has declared the call for the server.
    pub fn is_run_by(&self, id: &str, inlet: Inlet) -> bool {
        self.calls.get(id).is_some_and(|call| call.is_on_server() && call.producer == Some(inlet.producer))
    }

    /// Follows a chunk that the stream has accepted. For the result of a tool that ran, gives the call's scope.
    pub fn note(&mut self, kind: ChunkType, fields: &Fields<'_>, inlet: Inlet) -> Option<ScopeId> {
        use ChunkType::*;
        let id = fields.get("toolCallId");
        self.broken.retain(|&producer| producer != inlet.producer);
        match kind {
            Error | Abort => self.broken.push(inlet.producer),
            ToolInputAvailable if !fields.get("providerExecuted").is_true() => {
                self.calls.entry(id.str().into_owned()).or_insert(OpenCall::new(Executor::Unknown, inlet));
            }
            FinishStep | Finish => {
                for result in fields.get("runningToolResults").items() {
                    if let Some(call) = self.calls.get_mut(&*result.get("toolCallId").str()) {
                        call.outlasts_step = true;
                    }
                }
                self.calls.retain(|_, call| {
                    call.is_on_server()
                        || (call.outlasts_step && kind == FinishStep)
                        || call.producer.is_some_and(|own| own != inlet.producer)
                });
            }
            _ if is_result(kind, fields) => {
                let call = self.calls.swap_remove(&*id.str())?;
                return call.started.map(|_| call.scope);
            }
            _ => {}
        }
        None
    }

    /// Whether a stop would close this call.
    pub fn is_open(&self, id: &str, message: &Assembler) -> bool {
        match self.calls.get(id).map(|call| call.executor) {
            // The tool may be running while a generator still holds back the end of its input.
            Some(Executor::Server { .. }) => message.awaits_result(id) || message.awaits_input(id),
            Some(Executor::Unknown) => message.awaits_result(id),
            _ => false,
        }
    }

    /// Whether a stopping stream still takes this: the call of a tool that has started, an open call's result,
    /// or what the user has said.
    pub fn awaits(&self, chunk: &Chunk<'_>, message: &Assembler) -> bool {
        let Chunk::Other(kind, fields) = chunk else { return false };
        let id = fields.get("toolCallId");
        match kind {
            ChunkType::SteeringMessage => true,
            ChunkType::ToolInputAvailable => {
                self.calls.get(&*id.str()).is_some_and(|call| call.started.is_some())
            }
            _ => is_result(*kind, fields) && self.is_open(&id.str(), message),
        }
    }

    /// Whether a tool has started, and its result has not come.
    pub fn has_started(&self) -> bool {
        self.calls.values().any(|call| call.started.is_some())
    }

    /// The chunks that close the open calls, each with the scope that its call belongs to.
    pub fn closers(&self, cause: CloseCause, message: &Assembler) -> Vec<(ScopeId, Chunk<'static>)> {
        let is_affected = |call: &OpenCall| match cause {
            CloseCause::Stop => true,
            CloseCause::Failure | CloseCause::Unread => call.is_on_server(),
            CloseCause::SourceEnd { source, has_failed } => {
                (has_failed || self.broken.contains(&source))
                    && call.executor == Executor::Unknown
                    && call.producer.is_none_or(|own| own == source)
            }
        };
        let mut closers = Vec::new();
        for (id, call) in self.calls.iter().filter(|(_, call)| is_affected(call)) {
            if !self.is_open(id, message) {
                let (Some(tool), CloseCause::Stop | CloseCause::Failure) = (&call.started, cause) else {
                    continue;
                };
                closers.push((call.scope, placeholder(id, tool)));
            }
            closers.push((call.scope, closer(id, STOPPED)));
        }
        closers
    }

    /// The chunk that closes each of a producer's open calls that the user has approved.
    pub fn approved_closers(&self, inlet: Inlet, text: &str, message: &Assembler) -> Vec<Chunk<'static>> {
        let approved =
            self.calls.iter().filter(|(_, call)| call.executor == Executor::Server { is_approved: true });
        approved
            .filter(|(id, _)| self.is_run_by(id, inlet) && self.is_open(id, message))
            .map(|(id, _)| closer(id, text))
            .collect()
    }
}

/// Lists the chosen calls that have their input and no result, as JSON.
///
/// Each is `{call, approval, in_last_step}`: the chunk that announces it, and the part's approval or `null`.
pub fn pending_calls(message: &Assembler, is_chosen: impl Fn(&str) -> bool) -> Result<String> {
    use ToolState::*;
    let json = message.message();
    let document = Document::parse(&json)?;
    let parts: Vec<Fields<'_>> = document.value().get("parts").items().collect();
    let last_step = parts.iter().rposition(|part| part.get("type").is("step-start")).unwrap_or(0);
    let pending = parts.iter().enumerate().filter(|(_, part)| {
        let state = ToolState::from_name(&part.get("state").str());
        is_tool(&part.get("type").str())
            && matches!(state, Some(InputAvailable | ApprovalRequested | ApprovalResponded))
            && is_chosen(&part.get("toolCallId").str())
    });
    let listed = pending.map(|(position, part)| {
        let name = part.get("type").str().strip_prefix("tool-").map(Value::string);
        let call = object! {
            "type": "tool-input-available",
            "toolCallId": part.get("toolCallId"),
            "dynamic": name.is_none().then_some(true),
            "toolName": name.unwrap_or_else(|| part.get("toolName")),
            "input": part.get("input").or(Value::Null),
            "providerExecuted": part.get("providerExecuted").is_true().then_some(true),
        };
        let has_approval = !part.get("state").is(InputAvailable.name());
        let approval = if has_approval { part.get("approval").or(Value::Null) } else { Value::Null };
        object! { "call": call, "approval": approval, "in_last_step": position >= last_step }
    });
    listed.collect::<Fields<'_>>().to_json()
}

fn placeholder(id: &str, tool: &CalledTool) -> Chunk<'static> {
    let fields = object! {
        "type": "tool-input-available",
        "toolCallId": id.to_owned(),
        "toolName": tool.name.clone(),
        "input": Value::Object([].into()),
        "dynamic": tool.is_dynamic.then_some(true),
    };
    Chunk::Other(ChunkType::ToolInputAvailable, fields)
}

fn closer(id: &str, text: &str) -> Chunk<'static> {
    let fields =
        object! { "type": "tool-output-error", "toolCallId": id.to_owned(), "errorText": text.to_owned() };
    Chunk::Other(ChunkType::ToolOutputError, fields)
}

fn is_result(kind: ChunkType, fields: &Fields<'_>) -> bool {
    use ChunkType::*;
    matches!(kind, ToolOutputError | ToolOutputDenied | ToolInputError)
        || (kind == ToolOutputAvailable && !fields.get("preliminary").is_true())
}
