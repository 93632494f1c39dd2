//! What a request holds beside the history, in no provider's format.

use foldhash::HashSet;

use super::tool_names;
use crate::error::excerpt;
use crate::json::{Kind, Source, Value};
use crate::stack::deeper;
use crate::{Error, Result, object};

pub struct Tool<S> {
    /// As the provider is told it.
    pub(super) name: Value<S>,
    pub(super) description: Value<S>,
    pub(super) schema: Value<S>,
}

impl<S: Source> Tool<S> {
    pub fn new(name: &Value<S>, description: &Value<S>, schema: Value<S>) -> Self {
        Self { name: tool_names::accepted_value(name), description: description.or(Value::Absent), schema }
    }
}

pub enum ToolChoice {
    Auto,
    None,
    Required,
    Named(String),
}

impl From<&str> for ToolChoice {
    fn from(choice: &str) -> Self {
        match choice {
            "auto" => Self::Auto,
            "none" => Self::None,
            "required" => Self::Required,
            name => Self::Named(tool_names::accepted(name).into_owned()),
        }
    }
}

pub struct RequestOptions<S> {
    pub tools: Vec<Tool<S>>,
    pub tool_choice: Option<ToolChoice>,
    /// An object of the provider's own fields.
    pub settings: Value<S>,
}

impl<S: Source> RequestOptions<S> {
    pub(super) fn check(&self) -> Result<()> {
        let mut names = HashSet::default();
        match self.tools.iter().find(|tool| !names.insert(tool.name.str())) {
            Some(tool) => Err(Error::validation(format!(
                "two tools would reach the provider as `{}`; rename one",
                excerpt(&tool.name.str())
            ))
            .at("tools")),
            None => Ok(()),
        }
    }

    /// Each tool as `define` makes it; absent if there is none.
    pub(super) fn definitions(&self, define: impl Fn(&Tool<S>) -> Value<S>) -> Value<S> {
        if self.tools.is_empty() { Value::Absent } else { self.tools.iter().map(define).collect() }
    }

    /// The choice, unless there is no tool to choose, in which case providers refuse it.
    pub(super) fn choice(&self) -> Option<&ToolChoice> {
        let has_tools = !self.tools.is_empty() || self.settings.get("tools").items().next().is_some();
        self.tool_choice.as_ref().filter(|_| has_tools)
    }

    /// The settings with `body` laid over them. A setting that forces a call is left out once the tools have
    /// answered, since the model could otherwise never reply.
    pub(super) fn beneath(&self, body: &Value<S>, follows_tools: bool) -> Value<S> {
        match follows_tools || self.tool_choice.is_some() {
            true => overlay(&without_forced_choice(&self.settings), body),
            false => overlay(&self.settings, body),
        }
    }
}

fn without_forced_choice<S: Source>(settings: &Value<S>) -> Value<S> {
    let (choice, config) = (settings.get("tool_choice"), settings.get("toolConfig"));
    let mode = choice.get("mode").or(choice.get("type")).or(&choice);
    if mode.is_set() && !(mode.is("auto") || mode.is("none")) {
        // A list of allowed tools still holds.
        let kept = choice.get("type").is("allowed_tools") && choice.get("mode").is_set();
        let free = choice
            .get("allowed_tools")
            .is_set()
            .then(|| choice.with("allowed_tools", choice.get("allowed_tools").with("mode", "auto")));
        return settings.with("tool_choice", if kept { Some(choice.with("mode", "auto")) } else { free });
    }
    // Gemini takes both spellings.
    for (outer, inner) in
        [("toolConfig", "functionCallingConfig"), ("tool_config", "function_calling_config")]
    {
        let config = settings.get(outer);
        if config.get(inner).get("mode").str().eq_ignore_ascii_case("ANY") {
            return settings.with(outer, config.with(inner, object! { "mode": "AUTO" }));
        }
    }
    if config.get("toolChoice").is_set() {
        return settings.with("toolConfig", config.with("toolChoice", Value::Absent));
    }
    settings.clone()
}

/// Merges two objects at every depth, and joins their lists of `tools`. Of any other two values, the upper counts.
fn overlay<S: Source>(lower: &Value<S>, upper: &Value<S>) -> Value<S> {
    let merged = upper.entries().map(|(key, value)| {
        let under = lower.get(&key.str());
        let value = match (under.kind(), value.kind()) {
            (Kind::Array, Kind::Array) if key.is("tools") => under.items().chain(value.items()).collect(),
            (Kind::Object, Kind::Object)
                if !matches!(&*key.str(), "tool_choice" | "toolChoice" | "functionCallingConfig") =>
            {
                deeper(|| overlay(&under, &value))
            }
            _ => value,
        };
        (key, value)
    });
    lower.entries().filter(|(key, _)| upper.get(&key.str()).is_absent()).chain(merged).collect()
}
