//! What clients 5 and 6 get in place of the chunks that they would fail on.
//!
//! This comes before the assembler, so the saved message has the same parts as the browser's.

use foldhash::{HashMap, HashSet};

use crate::assemble::Assembler;
use crate::chunk::{Chunk, ChunkType, Fields};
use crate::messages::{DENIED, WRAPPED_CUSTOM};
use crate::{Error, Result, object};

/// The major version of the `ai` package that the protocol follows.
pub const CURRENT: u8 = 7;

pub struct OldClient {
    version: u8,
    /// The call of each automatic approval. The client is told the outcome alone.
    automatic: HashMap<String, String>,
    /// Calls whose denial has been sent as an error.
    denied: HashSet<String>,
    /// `finish-step` closes these clients' open parts, so it waits until there are none.
    held_steps: usize,
}

impl OldClient {
    /// `None` for the current version.
    pub fn new(version: i64) -> Result<Option<Self>> {
        match u8::try_from(version) {
            Ok(CURRENT) => Ok(None),
            Ok(version @ (5 | 6)) => Ok(Some(Self {
                version,
                automatic: HashMap::default(),
                denied: HashSet::default(),
                held_steps: 0,
            })),
            _ => Err(Error::validation("expected 5, 6 or 7").at("client_version")),
        }
    }

    pub fn version(&self) -> u8 {
        self.version
    }

    pub(super) fn lower_to(&mut self, version: u8) {
        self.version = self.version.min(version);
    }

    /// Remembers what a chunk that was accepted means for later ones.
    pub(super) fn note(&mut self, kind: ChunkType, fields: &Fields<'_>) {
        let text = |key| fields.get(key).str().into_owned();
        match kind {
            ChunkType::FinishStep => self.held_steps += 1,
            ChunkType::ToolApprovalRequest if fields.get("isAutomatic").is_true() => {
                self.automatic.insert(text("approvalId"), text("toolCallId"));
            }
            ChunkType::ToolApprovalResponse => {
                let call = self.automatic.remove(&text("approvalId"));
                self.denied.extend(call.filter(|_| !fields.get("approved").is_true()));
            }
            ChunkType::ToolOutputDenied => drop(self.denied.remove(&text("toolCallId"))),
            _ => {}
        }
    }

    /// How many `finish-step` chunks can be sent now.
    pub(super) fn take_held_steps(&mut self, message: &Assembler) -> usize {
        if message.has_open_parts() { 0 } else { std::mem::take(&mut self.held_steps) }
    }

    /// The chunk to send in this one's place, if any.
    pub(super) fn adapt<'a>(
        &self,
        kind: ChunkType,
        fields: Fields<'a>,
        message: &Assembler,
    ) -> Result<Option<Chunk<'a>>> {
        use ChunkType::*;
        let text = |key| fields.get(key).str().into_owned();
        let (kind, fields) = match kind {
            Custom if fields.get("providerMetadata").is_set() => {
                (Data, object! { "type": WRAPPED_CUSTOM, "data": fields.with("type", Fields::Absent) })
            }
            Custom | ReasoningFile => return Ok(None),
            ResetStep if message.step_is_empty() && !message.has_open_parts() => return Ok(None),
            // The first releases of client 5 refuse any key that they do not know.
            Finish if self.version == 5 => (kind, fields.with("finishReason", Fields::Absent)),
            File => (kind, fields.with("filename", Fields::Absent)),
            Finish if fields.get("finishReason").is("interrupted") => {
                (kind, fields.with("finishReason", "other"))
            }
            ToolApprovalRequest if fields.get("isAutomatic").is_true() => return Ok(None),
            ToolApprovalResponse => {
                match (self.automatic.get(&text("approvalId")), fields.get("approved").is_true()) {
                    (Some(_), true) => return Ok(None),
                    (Some(call), false) => denial(call.clone(), fields.get("reason")),
                    (None, approved) if message.decision(&text("approvalId")) == Some(approved) => {
                        return Ok(None);
                    }
                    (None, _) => return Err(self.refusal(kind)),
                }
            }
            ToolOutputDenied if self.denied.contains(&text("toolCallId")) => return Ok(None),
            ToolOutputDenied if self.version == 5 => denial(text("toolCallId"), Fields::Absent),
            ToolApprovalRequest if self.version == 5 => return Err(self.refusal(kind)),
            ResetStep | SteeringMessage => return Err(self.refusal(kind)),
            _ => (kind, fields),
        };
        // Client 5 looks for the call among dynamic or static parts only, as the chunk says.
        if self.version == 5 && matches!(kind, ToolOutputAvailable | ToolOutputError | ToolInputError) {
            let dynamic = message.is_dynamic_call(&fields.get("toolCallId").str(), kind == ToolInputError);
            if let Some(dynamic) = dynamic.filter(|&dynamic| dynamic != fields.get("dynamic").is_true()) {
                return Ok(Some(Chunk::Other(kind, fields.with("dynamic", dynamic))));
            }
        }
        Ok(Some(Chunk::Other(kind, fields)))
    }

    fn refusal(&self, kind: ChunkType) -> Error {
        let (version, name) = (self.version, kind.name());
        Error::protocol(format!(
            "client {version} fails on `{name}`, and nothing is safe in its place; upgrade the client"
        ))
        .at("type")
    }
}

/// The model sees the same result for this error as for a denial.
fn denial(call: String, reason: Fields<'_>) -> (ChunkType, Fields<'_>) {
    (
        ChunkType::ToolOutputError,
        object! { "type": "tool-output-error", "toolCallId": call, "errorText": reason.or(DENIED) },
    )
}
