//! Keeps CPython 3.11's garbage collector from running while a value is built.
//!
//! It would run at every 700th container, and walk the unfinished value again and again. Later versions
//! only collect between bytecodes.

use pyo3::ffi;
use pyo3::prelude::*;

/// Pauses collection until it is dropped. Run no Python code meanwhile, since that could see the pause.
pub struct Pause<'py>(Option<Python<'py>>);

impl<'py> Pause<'py> {
    pub fn new(py: Python<'py>) -> Self {
        // SAFETY: the thread holds the GIL, as `py` shows.
        Self((py.version_info() < (3, 12) && unsafe { ffi::PyGC_Disable() } == 1).then_some(py))
    }
}

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        if self.0.is_some() {
            // SAFETY: the thread still holds the GIL, since the token is alive.
            unsafe { ffi::PyGC_Enable() };
        }
    }
}
