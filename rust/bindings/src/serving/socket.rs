//! The frames of a chat's WebSocket.

use pyo3::prelude::*;
use uimessage_core::Place;
use uimessage_core::json::{self, Document};
use uimessage_core::request::{self, socket};

use crate::arguments;
use crate::error::Fallible;
use crate::large::detached;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(frame_request_id, module)?)?;
    module.add_function(wrap_pyfunction!(read_frame, module)?)?;
    module.add_class::<ChunkFrames>()
}

#[pyfunction]
fn frame_request_id(frame: &Bound<'_, PyAny>, max_values: usize) -> Fallible<String> {
    let bytes = arguments::bytes_argument(frame)?;
    Ok(detached(frame.py(), bytes.len(), || {
        let document =
            json::utf8(&bytes).and_then(|text| Document::parse_body(text, max_values)).at("frame")?;
        socket::request_id(&document.value())
    })?)
}

/// A frame's type, its chat's id, and the number of the first chunk that it asks for.
#[pyfunction]
fn read_frame(frame: &Bound<'_, PyAny>, max_bytes: usize) -> Fallible<(String, String, u64)> {
    let bytes = arguments::bytes_argument(frame)?;
    request::check_size(bytes.len(), max_bytes)?;
    let parse = || socket::parse(&arguments::parse(&bytes).at("frame")?.value());
    let socket::Frame { kind, chat_id, first } = detached(frame.py(), bytes.len(), parse)?;
    Ok((kind, chat_id, first))
}

#[pyclass(module = "uimessage._core")]
struct ChunkFrames(socket::ChunkFrames);

#[pymethods]
impl ChunkFrames {
    #[new]
    fn new(request_id: &str, first: u64) -> Self {
        Self(socket::ChunkFrames::new(request_id, first))
    }

    fn feed(&mut self, py: Python<'_>, piece: &[u8]) -> Fallible<Vec<String>> {
        Ok(detached(py, piece.len(), || self.0.feed(piece))?)
    }
}
