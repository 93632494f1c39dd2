//! The AI SDK's UI message protocol, with no I/O and no Python.
//!
//! Streams: [`sse`] frames bytes into events, [`chunk`] checks each one, [`assemble`] folds chunks
//! into a message, and [`stream`] orders the chunks of several producers into one reply.
//!
//! Histories: the rules in [`messages`] map one [`json::Value`] to another, so each is written once
//! for JSON text and for a host's own objects.

#![forbid(unsafe_code)]

pub mod assemble;
pub mod chat;
pub mod chunk;
pub mod error;
pub mod fit;
pub mod json;
pub mod limits;
pub mod messages;
pub mod model;
pub mod providers;
pub mod replay;
pub mod request;
pub mod schema;
pub mod sse;
pub mod stack;
pub mod stream;
pub mod words;

pub use error::{Error, ErrorKind, Place, Result};
