//! A stream's channel behind a lock, with the tasks that wait on it.
//!
//! A write is checked, assembled and encoded here, and wakes the reader with no Python frame between.
//! Invariant: no Python code runs while the lock is held, so the lock cannot deadlock with the GIL or
//! with a finalizer that writes.

use std::sync::{Mutex, MutexGuard};

use pyo3::prelude::*;
use uimessage_core::Place;
use uimessage_core::stream::{self, Due};

use crate::chunks::with_chunk;
use crate::cursor::Cursor;
use crate::error::Fallible;
use crate::signal::{Signal, Waiters};

#[pyclass(frozen, module = "uimessage._core")]
pub struct Channel(Mutex<State>);

pub struct State {
    pub channel: stream::Channel,
    /// The last chunk has been written.
    pub finished: bool,
    /// Wait for bytes.
    pub readers: Waiters,
    /// Wait for the reader to come back for more.
    pub producers: Waiters,
    /// Waits for a callback that is due, or a job.
    supervisor: Waiters,
}

impl Channel {
    pub fn new(channel: stream::Channel) -> Self {
        let (readers, producers, supervisor) = Default::default();
        Self(Mutex::new(State { channel, finished: false, readers, producers, supervisor }))
    }

    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, State> {
        crate::lock(&self.0)
    }

    /// Wakes those who wait for what has been written.
    #[inline]
    pub fn notify(&self, py: Python<'_>) -> PyResult<()> {
        let waiters = self.lock().take_notified();
        waiters.into_iter().try_for_each(|waiters| waiters.raise(py))
    }

    /// Changes the state, and has every reader and producer look at it again.
    pub fn change(&self, py: Python<'_>, change: impl FnOnce(&mut State)) -> PyResult<()> {
        let waiters = {
            let state = &mut *self.lock();
            change(state);
            [state.readers.take(), state.producers.take()]
        };
        waiters.into_iter().try_for_each(|waiters| waiters.raise(py))
    }
}

impl State {
    /// Whether [`Channel::notify`] has anyone to wake.
    #[inline]
    pub fn has_waiters(&self) -> bool {
        !self.readers.is_empty() || self.channel.has_due()
    }

    #[inline]
    fn take_notified(&mut self) -> [Waiters; 2] {
        [
            self.readers.take(),
            if self.channel.has_due() { self.supervisor.take() } else { Waiters::default() },
        ]
    }
}

#[pymethods]
impl Channel {
    /// A reader's place in the stream. With `replay` it begins with the message that the reply continues.
    #[pyo3(signature = (signal, *, replay = false))]
    fn cursor(this: Py<Self>, signal: Py<Signal>, replay: bool) -> Fallible<Cursor> {
        let replay = if replay { this.get().lock().channel.replay()? } else { None };
        Ok(Cursor::new(this, signal, replay))
    }

    /// Keep every byte, up to `max_bytes`, for any number of readers.
    fn record(&self, max_bytes: usize) {
        self.lock().channel.record(max_bytes);
    }

    /// Stop keeping bytes, since the reader has left.
    fn drop_bytes(&self, py: Python<'_>) -> PyResult<()> {
        self.change(py, |state| state.channel.outbox.drop_bytes())
    }

    /// Whether the reader has dealt with every byte, or there is none to wait for.
    fn is_flushed(&self) -> bool {
        self.lock().channel.outbox.is_flushed()
    }

    /// Raise the signal when the reader next comes back for more.
    fn until_read(&self, signal: Py<Signal>, py: Python<'_>) -> Py<Signal> {
        self.lock().producers.push(signal.clone_ref(py));
        signal
    }

    /// Raise the signal when a callback is due, or at `wake_supervisor`.
    fn until_due<'py>(&self, signal: Bound<'py, Signal>) -> PyResult<Bound<'py, Signal>> {
        let has_due = {
            let state = &mut *self.lock();
            state.supervisor.push(signal.clone().unbind());
            state.channel.has_due()
        };
        if has_due {
            self.wake_supervisor(signal.py())?;
        }
        Ok(signal)
    }

    fn wake_supervisor(&self, py: Python<'_>) -> PyResult<()> {
        let supervisor = self.lock().supervisor.take();
        supervisor.raise(py)
    }

    /// The next callback that is due: its scope, and whether it is for a step or for a checkpoint.
    fn take_due(&self) -> Option<(usize, &'static str)> {
        let (scope, due) = self.lock().channel.take_due()?;
        Some((scope, if due == Due::Step { "step" } else { "checkpoint" }))
    }

    /// Add to the message a call that the reader already has.
    fn carry(&self, call: &Bound<'_, PyAny>) -> Fallible<()> {
        Ok(with_chunk(call, |call, _| self.lock().channel.carry(call)).at("chunk")?)
    }

    /// The calls that a provider runs, and whose results are still to come.
    fn hosted_calls(&self) -> Vec<String> {
        self.lock().channel.reply().hosted_calls().collect()
    }

    fn has_call(&self, id: &str) -> bool {
        self.lock().channel.reply().has_call(id)
    }

    /// Whether a stop would close this call.
    fn is_open(&self, id: &str) -> bool {
        self.lock().channel.is_open(id)
    }

    /// Whether a tool has started, and its result has not come.
    #[getter]
    fn has_started_calls(&self) -> bool {
        self.lock().channel.has_started_calls()
    }

    #[getter]
    fn message_id(&self) -> String {
        self.lock().channel.reply().id().to_owned()
    }

    /// A number that changes whenever the message does.
    #[getter]
    fn revision(&self) -> u64 {
        self.lock().channel.reply().revision()
    }

    #[getter]
    fn is_finished(&self) -> bool {
        self.lock().finished
    }
}
