//! Anthropic's Messages.

mod hosted;
mod request;

pub use request::{request, tool};
