//! How much of anything is taken before the answer is a limit error.

/// The deepest nesting of a payload.
pub const PAYLOAD_DEPTH: usize = 256;

/// The deepest nesting of a chunk: one object around its payloads.
pub const CHUNK_DEPTH: usize = PAYLOAD_DEPTH + 1;

/// The deepest nesting of anything else. The allowance covers the envelope of a request or a history,
/// so that a payload that was streamed can always be read back.
pub const DOCUMENT_DEPTH: usize = PAYLOAD_DEPTH + 8;

/// The default size of one server-sent event, and of a stream's unsent bytes.
pub const EVENT_BYTES: usize = 64 << 20;

/// Sources pause while the reader is more than this far behind.
pub const PAUSE_BYTES: usize = 256 << 10;
