//! Anthropic's Messages.

mod hosted;
mod request;
mod stream;

pub use request::{request, tool};
pub use stream::Decoder;
