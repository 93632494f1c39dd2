//! Builds the objects of large JSON a slice at a time, in a thread that must not keep the GIL from the event loop.

use std::time::Duration;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};
use uimessage_core::json::{Json, Kind, Source};
use uimessage_core::stack::deeper;

use crate::arguments;
use crate::build::Builder;
use crate::collector::Pause;
use crate::error::Fallible;
use crate::large::{LARGE_BYTES, detached};
use crate::untracked::{Containers, Untracked};

/// A value of up to this size is built in one go.
const SLICE_BYTES: usize = 32 << 10;

/// The objects of some JSON. Other threads run after each few milliseconds of work.
#[pyfunction]
pub fn load_in_slices(py: Python<'_>, json: &[u8]) -> Fallible<Untracked> {
    let document = detached(py, json.len(), || arguments::parse(json))?;
    let mut loader = Loader {
        py,
        builder: Builder::new(py),
        containers: Containers::default(),
        built: 0,
        pause: Some(Pause::new(py)),
    };
    let value = loader.load(document.root())?;
    Ok(Untracked::of(value, loader.containers))
}

struct Loader<'py> {
    py: Python<'py>,
    builder: Builder<'py>,
    /// Each slice is untracked as soon as it is built, so that a collection meanwhile has nothing to walk.
    containers: Containers,
    /// The bytes that have been built since other threads last ran.
    built: usize,
    /// It is lifted while they run.
    pause: Option<Pause<'py>>,
}

impl<'py> Loader<'py> {
    fn load(&mut self, json: Json<'_>) -> Fallible<Bound<'py, PyAny>> {
        let size = json.raw().len();
        let value = match json.kind() {
            Kind::Array if size > SLICE_BYTES => {
                let list = PyList::empty(self.py);
                self.containers.take(&list);
                for item in json.elements() {
                    list.append(deeper(|| self.load(item))?)?;
                }
                list.into_any()
            }
            Kind::Object if size > SLICE_BYTES => {
                let dict = PyDict::new(self.py);
                for (key, value) in json.members() {
                    dict.set_item(self.builder.json(key)?, deeper(|| self.load(value))?)?;
                }
                dict.into_any()
            }
            _ => {
                self.share_gil_before(size);
                self.builder.json(json)?
            }
        };
        self.containers.take(&value);
        Ok(value)
    }

    fn share_gil_before(&mut self, size: usize) {
        if self.built >= LARGE_BYTES {
            (self.built, self.pause) = (0, None);
            // With no sleep, this thread would have the GIL back before a waiting one had woken.
            self.py.detach(|| std::thread::sleep(Duration::from_micros(50)));
            self.pause = Some(Pause::new(self.py));
        }
        self.built += size;
    }
}
