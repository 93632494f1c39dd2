//! Model messages, provider requests, and provider streams.

mod history;
mod reply;

use pyo3::prelude::*;
use uimessage_core::providers::Format;
use uimessage_core::{Error, Result};

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(history::repair_model_messages, module)?)?;
    module.add_function(wrap_pyfunction!(history::prune, module)?)?;
    module.add_function(wrap_pyfunction!(history::load_model_messages, module)?)?;
    module.add_function(wrap_pyfunction!(history::open_calls, module)?)?;
    module.add_function(wrap_pyfunction!(history::canonical_json, module)?)?;
    module.add_function(wrap_pyfunction!(history::to_request, module)?)?;
    module.add_function(wrap_pyfunction!(history::tool_definition, module)?)?;
    module.add_class::<reply::Reply>()?;
    let class = module.py().get_type::<reply::ProviderError>();
    class.setattr("status", module.py().None())?;
    class.setattr("code", module.py().None())?;
    module.add("ProviderError", class)
}

fn format(name: &str) -> Result<Format> {
    Format::from_name(name).ok_or_else(|| Error::validation("not the name of a provider format").at("format"))
}
