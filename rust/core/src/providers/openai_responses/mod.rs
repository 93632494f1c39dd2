//! OpenAI's Responses.

mod builtin;
mod parallel;
mod request;
mod stream;

pub use request::{request, tool};
pub use stream::Decoder;
