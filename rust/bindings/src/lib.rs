//! `uimessage._core`: carries values between Python and the core crate. No protocol rule lives here.

mod arguments;
mod assembler;
mod build;
mod bulk;
mod channel;
mod chunks;
mod containers;
mod cursor;
mod decoders;
mod encode;
mod error;
mod fit;
mod inlet;
mod large;
mod main_thread;
mod messages;
mod models;
mod object;
mod pieces;
mod schemas;
mod scratch;
mod serving;
mod signal;
mod string_cache;
mod strings;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Only a panic poisons a lock, and that has been reported already.
#[inline]
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[pyo3::pymodule]
mod _core {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::assembler::{Assembler, Snapshots};
    #[pymodule_export]
    use crate::channel::Channel;
    #[pymodule_export]
    use crate::chunks::{dumps, encode_sse, parse_partial_json, word_ends};
    #[pymodule_export]
    use crate::cursor::Cursor;
    #[pymodule_export]
    use crate::decoders::{SSEDecoder, Upstream};
    #[pymodule_export]
    use crate::fit::{Fit, estimate_input, estimate_output, fit_messages, head};
    #[pymodule_export]
    use crate::inlet::{Draft, Inlet, load_reply};
    #[pymodule_export]
    use crate::large::is_large;
    #[pymodule_export]
    use crate::main_thread::call_in_main_thread;
    #[pymodule_export]
    use crate::messages::{check_tool_output, convert, convert_json, hook_calls, load_messages, validate};
    #[pymodule_export]
    use crate::pieces::Pieces;
    #[pymodule_export]
    use crate::schemas::apply_schemas;
    #[pymodule_export]
    use crate::signal::Signal;

    #[pymodule_export]
    const EVENT_BYTES: usize = uimessage_core::limits::EVENT_BYTES;
    #[pymodule_export]
    const LARGE_BYTES: usize = crate::large::LARGE_BYTES;
    #[pymodule_export]
    const NOTE_TOKENS: u64 = uimessage_core::fit::NOTE_TOKENS;
    #[pymodule_export]
    const REPLY_BYTES: usize = uimessage_core::limits::REPLY_BYTES;
    #[pymodule_export]
    const DONE: &[u8] = uimessage_core::sse::DONE.as_bytes();

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        crate::serving::register(module)?;
        crate::models::register(module)?;
        crate::bulk::register(module)?;
        crate::error::register(module)?;
        // The stub says what is here, and no one imports `*` from a private module.
        module.delattr("__all__")
    }
}
