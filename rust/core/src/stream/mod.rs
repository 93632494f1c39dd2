//! One reply on its way to a client, from the chunks of several producers to the bytes that are sent.
//!
//! What is sent is what was assembled, so the saved message is the one that the browser shows. The one exception
//! is a reset that the protocol cannot express (`assemble/reset.rs`).

mod calls;
mod channel;
mod clients;
mod ids;
mod outbox;
mod sequencer;
mod transcript;

pub use self::calls::{CalledTool, CloseCause, Executor, STOPPED, pending_calls};
pub use self::channel::{Channel, Draft, Due, Ending, Inlet, Limits, Needs, ScopeId};
pub use self::clients::{CURRENT, OldClient};
pub use self::sequencer::{Options, Sequencer};

/// Tells apart the writers and the merged sources of one stream.
pub type Producer = usize;
