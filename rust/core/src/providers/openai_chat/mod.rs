//! OpenAI's Chat Completions, and the servers that copy it.

mod request;
mod stream;

pub use request::{request, tool};
pub use stream::Decoder;
