//! OpenAI's Chat Completions, and the servers that copy it.

mod request;

pub use request::{request, tool};
