//! Keeps a history's lists and dicts from the garbage collector while a request or a reply holds them.
//!
//! Held for the length of a reply, they reach the oldest generation, where they both bring on full collections
//! and make them slow. They cannot be garbage while they are held, so the collector misses nothing, and it gets
//! them back afterwards, in case the application has tied them into a cycle.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyList};
use uimessage_core::json::{Json, Kind, Source};
use uimessage_core::stack::deeper;

use crate::arguments;
use crate::build::Builder;
use crate::error::Fallible;
use crate::large::detached;
use crate::lock;
use crate::object::{entries, items};

/// Containers that the collector has been told to forget, until this is dropped.
#[derive(Default)]
struct Containers(Vec<Py<PyAny>>);

/// Without the GIL, another thread could change an object's collector bits at the same time.
fn has_gil(py: Python<'_>) -> bool {
    static HAS_GIL: PyOnceLock<bool> = PyOnceLock::new();
    let ask = || py.import("sys")?.call_method0("_is_gil_enabled")?.is_truthy();
    *HAS_GIL.get_or_init(py, || ask().unwrap_or(true))
}

impl Containers {
    /// Takes the plain lists and dicts of a value, as far as they are tracked.
    fn take(&mut self, value: &Bound<'_, PyAny>) {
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
    fn of(value: Bound<'_, PyAny>, mut containers: Containers) -> Self {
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

    #[getter]
    fn value(&self, py: Python<'_>) -> Py<PyAny> {
        self.0.value.clone_ref(py)
    }
}

/// JSON of this size has too few containers to bring on a collection of its own.
const SLICE_BYTES: usize = 8 << 10;
/// JSON of this size takes about a millisecond to build.
const TURN_BYTES: usize = 256 << 10;

/// Builds objects a slice at a time, and untracks each slice before a collection can come upon it.
pub struct Loader<'py> {
    py: Python<'py>,
    pub builder: Builder<'py>,
    containers: Containers,
    /// The bytes that have been built since other threads last ran; `None` if they are not to run.
    turn: Option<usize>,
}

impl<'py> Loader<'py> {
    pub fn new(py: Python<'py>, shares_gil: bool) -> Self {
        Self {
            py,
            builder: Builder::new(py),
            containers: Containers::default(),
            turn: shares_gil.then_some(0),
        }
    }

    pub fn load(&mut self, json: Json<'_>) -> Fallible<Bound<'py, PyAny>> {
        let size = json.raw().len();
        let value = match json.kind() {
            Kind::Array if size > SLICE_BYTES => {
                let list = PyList::empty(self.py);
                self.containers.take(&list);
                for item in json.elements() {
                    list.append(deeper(|| self.load(item))?)?;
                }
                return Ok(list.into_any());
            }
            Kind::Object if size > SLICE_BYTES => {
                let dict = PyDict::new(self.py);
                for (key, value) in json.members() {
                    dict.set_item(self.builder.json(key)?, deeper(|| self.load(value))?)?;
                }
                dict.into_any()
            }
            _ => self.builder.json(json).inspect(|_| self.count(size))?,
        };
        self.containers.take(&value);
        Ok(value)
    }

    fn count(&mut self, size: usize) {
        let Some(built) = &mut self.turn else { return };
        *built += size;
        if *built > TURN_BYTES {
            *built = 0;
            // With no sleep, this thread would have the GIL back before a waiting one had woken.
            self.py.detach(|| std::thread::sleep(Duration::from_micros(50)));
        }
    }

    pub fn finish(self, value: Bound<'py, PyAny>) -> Untracked {
        Untracked::of(value, self.containers)
    }
}

/// The objects of some JSON. With `shares_gil`, other threads run about once a millisecond.
#[pyfunction]
#[pyo3(signature = (json, *, shares_gil = false))]
pub fn load_untracked(py: Python<'_>, json: &[u8], shares_gil: bool) -> Fallible<Untracked> {
    let document = detached(py, json.len(), || arguments::parse(json))?;
    let mut loader = Loader::new(py, shares_gil);
    let value = loader.load(document.root())?;
    Ok(loader.finish(value))
}
