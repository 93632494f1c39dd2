//! Fills dicts and lists, which is much of the cost of making a message.
//!
//! PyO3's own functions for this are not inlined, and pass their arguments and results through memory.

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::error::Fallible;

#[inline(always)]
pub fn insert(dict: &Bound<'_, PyDict>, key: Bound<'_, PyAny>, value: Bound<'_, PyAny>) -> Fallible<()> {
    // SAFETY: all three are live objects, and the dict takes references of its own.
    let status = unsafe { ffi::PyDict_SetItem(dict.as_ptr(), key.as_ptr(), value.as_ptr()) };
    if status == 0 { Ok(()) } else { Err(PyErr::fetch(dict.py()).into()) }
}

/// Moves the items from `start` on into a new list.
#[inline(always)]
pub fn take_list<'py>(
    py: Python<'py>,
    items: &mut Vec<Bound<'py, PyAny>>,
    start: usize,
) -> Fallible<Bound<'py, PyAny>> {
    let items = items.drain(start..);
    // SAFETY: `PyList_New` returns a new reference, or null with an exception set. The list has an empty slot
    // for each item, and each takes over an item's reference before any other code can run.
    unsafe {
        let list = Bound::from_owned_ptr_or_err(py, ffi::PyList_New(items.len() as ffi::Py_ssize_t))?;
        for (index, item) in (0..).zip(items) {
            ffi::PyList_SET_ITEM(list.as_ptr(), index, item.into_ptr());
        }
        Ok(list)
    }
}
