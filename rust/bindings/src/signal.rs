//! An asyncio future that can be resolved from any thread.

use std::thread::{self, ThreadId};

use pyo3::intern;
use pyo3::prelude::*;

pub struct Waiter {
    future: Py<PyAny>,
    loop_thread: ThreadId,
}

fn this_thread() -> ThreadId {
    thread_local!(static ID: ThreadId = thread::current().id());
    ID.with(|id| *id)
}

impl Waiter {
    /// Call this on the future's loop.
    pub fn new(future: Bound<'_, PyAny>) -> Self {
        Self { future: future.unbind(), loop_thread: this_thread() }
    }

    pub fn wake(self, py: Python<'_>) -> PyResult<()> {
        let future = self.future.into_bound(py);
        if this_thread() == self.loop_thread {
            return resolve(&future);
        }
        future
            .call_method0("get_loop")?
            .call_method1("call_soon_threadsafe", (wrap_pyfunction!(resolve, py)?, &future))?;
        Ok(())
    }
}

/// A future whose task was cancelled is done already, and that is no fault.
#[pyfunction]
fn resolve(future: &Bound<'_, PyAny>) -> PyResult<()> {
    let py = future.py();
    match future.call_method1(intern!(py, "set_result"), (py.None(),)) {
        Err(error) if !future.call_method0("done")?.is_truthy()? => Err(error),
        _ => Ok(()),
    }
}
