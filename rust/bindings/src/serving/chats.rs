//! The rules of stored chats. Messages come from the database as JSON bytes, and go back as that.

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBytes, PyDict};
use uimessage_core::assemble::is_continued;
use uimessage_core::json::{self, Document, Json, Source, Value};
use uimessage_core::messages::{self, validate::validate};
use uimessage_core::replay::follow;
use uimessage_core::request::ClientTools;
use uimessage_core::request::plan::{self, Changes, Chat, Plan, Status};
use uimessage_core::{Place, Result};

use super::request::Head;
use crate::arguments;
use crate::error::Fallible;
use crate::large::{self, detached};

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(request_key, module)?)?;
    module.add_function(wrap_pyfunction!(plan_turn, module)?)?;
    module.add_function(wrap_pyfunction!(message_rows, module)?)?;
    module.add_function(wrap_pyfunction!(message_ids, module)?)?;
    module.add_function(wrap_pyfunction!(continued_reply, module)?)?;
    module.add_class::<Follower>()
}

/// A message's role and its JSON.
type Row<Text> = (String, Text);

fn rows<S: Source>(messages: &[Value<S>]) -> Result<Vec<Row<String>>> {
    let row = |message: &Value<S>| Ok((message.get("role").str().into_owned(), message.to_json()?));
    messages.iter().enumerate().map(|(index, message)| row(message).at(index).at("messages")).collect()
}

fn with_bytes(py: Python<'_>, rows: Vec<Row<String>>) -> PyResult<Vec<Row<Bound<'_, PyBytes>>>> {
    rows.into_iter().map(|(role, json)| Ok((role, large::bytes(py, json)?))).collect()
}

fn size(rows: &[PyBackedBytes]) -> usize {
    rows.iter().map(|row| row.len()).sum()
}

fn parse_each(rows: &[PyBackedBytes]) -> Result<Vec<Document<'_>>> {
    rows.iter().map(|row| arguments::parse(row)).collect()
}

fn values<'a>(documents: &'a [Document<'_>]) -> Vec<Value<Json<'a>>> {
    documents.iter().map(Document::value).collect()
}

/// What two requests share if one is a copy of the other.
#[pyfunction]
fn request_key<'py>(
    py: Python<'py>,
    request: Head,
    sent: &[u8],
    extra: &[u8],
) -> Fallible<Bound<'py, PyBytes>> {
    let key = detached(py, sent.len(), || {
        let (sent, extra) = (arguments::parse(sent)?, arguments::parse(extra)?);
        plan::key(&request.with(&sent.value()), &extra.value()).to_json()
    })?;
    Ok(large::bytes(py, key)?)
}

/// Python's `StoredChat`, whose fields are those of [`Chat`].
#[derive(FromPyObject)]
struct StoredChat {
    messages: Vec<PyBackedBytes>,
    set_aside: Vec<PyBackedBytes>,
    deleted: Vec<String>,
    status: Option<String>,
    has_same_key: bool,
    is_known_edit: bool,
}

/// What a turn writes, and the history to answer from.
struct Writes {
    kept: usize,
    answered: Option<String>,
    added: Vec<Row<String>>,
    continues: bool,
    title: Option<String>,
    history: String,
}

fn writes(request: &Head, sent: &[u8], stored: &StoredChat, tools: &ClientTools) -> Result<Option<Writes>> {
    let (sent, messages, set_aside) =
        (arguments::parse(sent)?, parse_each(&stored.messages)?, parse_each(&stored.set_aside)?);
    let chat = Chat {
        messages: &values(&messages),
        set_aside: &values(&set_aside),
        deleted: &stored.deleted,
        status: match stored.status.as_deref() {
            Some("streaming") => Status::Streaming,
            Some("aborted") => Status::Aborted,
            Some("failed") => Status::Failed,
            _ => Status::Completed,
        },
        has_same_key: stored.has_same_key,
        is_known_edit: stored.is_known_edit,
    };
    let Plan::Answer(Changes { history, kept, is_answered }) =
        plan::plan(&request.with(&sent.value()), &chat, tools)?
    else {
        return Ok(None);
    };
    let keeps_title = history[..kept].iter().any(|message| message.get("role").is("user"));
    Ok(Some(Writes {
        kept,
        answered: is_answered.then(|| history[kept - 1].to_json()).transpose()?,
        added: rows(&history[kept..])?,
        continues: history.last().is_some_and(is_continued),
        title: (!keeps_title).then(|| plan::title(&history)),
        history: Value::from(history).to_json()?,
    }))
}

/// What a request's turn writes; `None` if it repeats the last turn.
#[pyfunction]
fn plan_turn<'py>(
    py: Python<'py>,
    request: Head,
    sent: &[u8],
    stored: StoredChat,
    client_tools: Option<Vec<String>>,
) -> Fallible<Option<Bound<'py, PyDict>>> {
    let tools = client_tools.map_or(ClientTools::Unnamed, ClientTools::Named);
    let size = sent.len() + size(&stored.messages) + size(&stored.set_aside);
    let Some(writes) = detached(py, size, || writes(&request, sent, &stored, &tools))? else {
        return Ok(None);
    };
    let plan = PyDict::new(py);
    plan.set_item("kept", writes.kept)?;
    plan.set_item("answered", writes.answered.map(|json| large::bytes(py, json)).transpose()?)?;
    plan.set_item("added", with_bytes(py, writes.added)?)?;
    plan.set_item("continues", writes.continues)?;
    plan.set_item("title", writes.title)?;
    plan.set_item("history", large::bytes(py, writes.history)?)?;
    Ok(Some(plan))
}

fn checked_rows<S: Source>(input: &Value<S>) -> Result<(Vec<Row<String>>, String)> {
    let is_empty = messages::list(input)?.items().next().is_none();
    let valid: Vec<_> = if is_empty { Vec::new() } else { validate(input)?.value.items().collect() };
    plan::check_ids(&valid)?;
    Ok((rows(&valid)?, plan::title(&valid)))
}

/// Valid messages as rows, and their title.
#[pyfunction]
fn message_rows<'py>(messages: &Bound<'py, PyAny>) -> Fallible<(Vec<Row<Bound<'py, PyBytes>>>, String)> {
    let py = messages.py();
    let (rows, title) = match arguments::bytes_of(messages) {
        Some(json) => {
            detached(py, json.len(), || checked_rows(&arguments::parse(&json).at("messages")?.value()))
        }
        None => checked_rows(&arguments::objects(messages).at("messages")?),
    }?;
    Ok((with_bytes(py, rows)?, title))
}

#[pyfunction]
fn message_ids(py: Python<'_>, rows: Vec<PyBackedBytes>) -> Fallible<Vec<String>> {
    let id = |row: &PyBackedBytes| Ok(arguments::parse(row)?.value().get("id").str().into_owned());
    Ok(detached(py, size(&rows), || rows.iter().map(id).collect::<Result<_>>())?)
}

/// The browser's copy of the reply that a request continues, as a JSON array of that one message or of none.
#[pyfunction]
fn continued_reply<'py>(py: Python<'py>, request: Head, sent: &[u8]) -> Fallible<Bound<'py, PyBytes>> {
    let json = detached(py, sent.len(), || {
        let sent = arguments::parse(sent)?;
        request.with(&sent.value()).continued().cloned().into_iter().collect::<Value<_>>().to_json()
    })?;
    Ok(large::bytes(py, json)?)
}

#[pyclass(module = "uimessage._core")]
struct Follower(follow::Follower);

#[pymethods]
impl Follower {
    /// `shown` is what `continued_reply` gave.
    #[new]
    fn new(py: Python<'_>, shown: &[u8], client_version: i64) -> Fallible<Self> {
        Ok(Self(detached(py, shown.len(), || {
            let shown = arguments::parse(shown)?;
            follow::Follower::new(&shown.value().items().next().unwrap_or(Value::Null), client_version)
        })?))
    }

    fn advance<'py>(
        &mut self,
        py: Python<'py>,
        saved: &[u8],
        is_live: bool,
    ) -> Fallible<Bound<'py, PyBytes>> {
        let events = detached(py, saved.len(), || self.0.advance(json::utf8(saved)?, is_live))?;
        Ok(large::bytes(py, events)?)
    }
}
