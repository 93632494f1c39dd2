//! Chunks that rebuild a message.
