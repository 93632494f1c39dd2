//! OpenAI's Responses.

mod request;

pub use request::{request, tool};
