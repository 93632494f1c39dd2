//! Keeps a history's lists and dicts from the garbage collector while a request or a reply holds them.
//!
//! Held for the length of a reply, they reach the oldest generation, where they both bring on full collections
//! and make them slow. They cannot be garbage while they are held, so the collector misses nothing, and it gets
//! them back afterwards, in case the application has tied them into a cycle.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyList};

use crate::collector::Pause;
use crate::lock;
use crate::object::{entries, items};

/// Containers that the collector has been told to forget, until this is dropped.
#[derive(Default)]
pub struct Containers(Vec<Py<PyAny>>);

/// Without the GIL, another thread could change an object's collector bits at the same time.
fn has_gil(py: Python<'_>) -> bool {
    static HAS_GIL: PyOnceLock<bool> = PyOnceLock::new();
    let ask = || py.import("sys")?.call_method0("_is_gil_enabled")?.is_truthy();
    *HAS_GIL.get_or_init(py, || ask().unwrap_or(true))
}

impl Containers {
    /// Takes the plain lists and dicts of a value, as far as they are tracked.
    pub fn take(&mut self, value: &Bound<'_, PyAny>) {
        // Asking for the first time allocates, which would bring on the collection that this is to spare.
        let _pause = Pause::new(value.py());
        if !has_gil(value.py()) {
            return;
        }
        let mut next = self.0.len();
        self.take_one(value.clone());
        while let Some(container) = self.0.get(next).map(|container| container.bind(value.py()).clone()) {
            entries(&container).for_each(|(_, child)| self.take_one(child));
            items(&container).for_each(|child| self.take_one(child));
            next += 1;
        }
    }

    #[inline]
    fn take_one(&mut self, value: Bound<'_, PyAny>) {
        if !(value.is_exact_instance_of::<PyDict>() || value.is_exact_instance_of::<PyList>()) {
            return;
        }
        // SAFETY: We hold the GIL, and the object is a tracked list or dict. The collector takes whatever an
        // untracked object refers to as alive, and both types may be changed and freed while untracked.
        unsafe {
            if ffi::PyObject_GC_IsTracked(value.as_ptr()) != 0 {
                ffi::PyObject_GC_UnTrack(value.as_ptr().cast());
                self.0.push(value.unbind());
            }
        }
    }
}

impl Drop for Containers {
    fn drop(&mut self) {
        Python::try_attach(|py| {
            for container in self.0.drain(..) {
                // SAFETY: We hold the GIL and a reference. Tracking an object twice is fatal, and CPython may
                // have tracked a dict again when it was changed, hence the check.
                unsafe {
                    if ffi::PyObject_GC_IsTracked(container.as_ptr()) == 0 {
                        ffi::PyObject_GC_Track(container.as_ptr().cast());
                    }
                }
                container.drop_ref(py);
            }
        });
    }
}

struct Held {
    value: Py<PyAny>,
    _containers: Containers,
}

/// By the address of the value, so that a reply shares the hold of the request that it got its history from.
static HELD: Mutex<BTreeMap<usize, Weak<Held>>> = Mutex::new(BTreeMap::new());

impl Drop for Held {
    fn drop(&mut self) {
        lock(&HELD).remove(&self.value.as_ptr().addr());
    }
}

/// Holds a value, whose lists and dicts the collector does not visit for as long as this lives.
#[pyclass(frozen, module = "uimessage._core")]
pub struct Untracked(Arc<Held>);

impl Untracked {
    /// Holds a value, some of whose containers may have been taken already.
    pub fn of(value: Bound<'_, PyAny>, mut containers: Containers) -> Self {
        containers.take(&value);
        let address = value.as_ptr().addr();
        let held = Arc::new(Held { value: value.unbind(), _containers: containers });
        lock(&HELD).insert(address, Arc::downgrade(&held));
        Self(held)
    }
}

#[pymethods]
impl Untracked {
    #[new]
    fn new(value: Bound<'_, PyAny>) -> Self {
        let shared = lock(&HELD).get(&value.as_ptr().addr()).and_then(Weak::upgrade);
        shared.map_or_else(|| Self::of(value, Containers::default()), Self)
    }

    /// Hold what `build(argument)` returns, before any collection can come upon it.
    #[staticmethod]
    fn built(build: &Bound<'_, PyAny>, argument: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self::of(build.call1((argument,))?, Containers::default()))
    }

    #[getter]
    fn value(&self, py: Python<'_>) -> Py<PyAny> {
        self.0.value.clone_ref(py)
    }
}
