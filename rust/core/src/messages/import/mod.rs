//! Messages that were stored in another format, as model messages that [`restore`](super::restore) takes.
//!
//! Keys that a format does not define, such as an id or a date, stay on their message.

mod anthropic;
mod bedrock;
mod files;
mod google;
mod history;
mod langchain;
mod model;
mod openai_chat;
mod openai_responses;
mod sharegpt;

use self::files::{media_type, type_of_ending};
use self::history::History;
use crate::json::{Document, Json, Kind, Source, Value};
use crate::schema::{mismatch, tag};
use crate::stack::deeper;
use crate::{Place, Result, object};

/// The roles of a format that names them as model messages do.
const PLAIN_ROLES: &[(&str, &str)] = &[("user", "user"), ("assistant", "assistant"), ("system", "system")];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// Model messages, or the `CoreMessage`s of AI SDK 4.
    Model,
    OpenAiChat,
    OpenAiResponses,
    Anthropic,
    Google,
    Bedrock,
    LangChain,
    ShareGpt,
}

/// Called with the type of each part that the format does not have. The part is left out unless this fails.
pub type OnUnknown<'f> = &'f mut dyn FnMut(&str) -> Result<()>;

impl Origin {
    pub fn from_name(name: &str) -> Option<Self> {
        match name {
            "model" => Some(Self::Model),
            "openai-chat" => Some(Self::OpenAiChat),
            "openai-responses" => Some(Self::OpenAiResponses),
            "anthropic" => Some(Self::Anthropic),
            "google" => Some(Self::Google),
            "bedrock" => Some(Self::Bedrock),
            "langchain" => Some(Self::LangChain),
            "sharegpt" => Some(Self::ShareGpt),
            _ => None,
        }
    }

    /// The key under which the format has its list.
    pub fn field(self) -> &'static str {
        match self {
            Self::OpenAiResponses => "input",
            Self::Google => "contents",
            Self::ShareGpt => "conversations",
            _ => "messages",
        }
    }

    pub fn to_model_messages<S: Source>(
        self,
        messages: &Value<S>,
        on_unknown: OnUnknown<'_>,
    ) -> Result<Value<S>> {
        let mut history = History::new();
        for (index, message) in messages.items().enumerate() {
            let start = history.messages.len();
            self.import(&message, index, &mut history, on_unknown).at(index).at("messages")?;
            history.messages[start..].iter_mut().for_each(move_weight);
        }
        Ok(history.messages.into())
    }

    fn import<S: Source>(
        self,
        message: &Value<S>,
        index: usize,
        history: &mut History<S>,
        on_unknown: OnUnknown<'_>,
    ) -> Result<()> {
        if message.kind() != Kind::Object {
            return Err(mismatch(message, "an object"));
        }
        match self {
            Self::Model => tag(message, "role")
                .and_then(|_| model::import(message, on_unknown))
                .map(|message| history.push(message)),
            Self::OpenAiChat => openai_chat::import(message, index, &mut history.messages, on_unknown),
            Self::OpenAiResponses => openai_responses::import(message, history, on_unknown),
            Self::Anthropic => anthropic::import(message, history, on_unknown),
            Self::Google => google::import(message, history, on_unknown),
            Self::Bedrock => bedrock::import(message, history, on_unknown),
            Self::LangChain => langchain::import(message, history, on_unknown),
            Self::ShareGpt => sharegpt::import(message, history),
        }
    }
}

/// The model messages for a prompt that is kept beside the messages, in any provider's form.
pub fn system_messages<S: Source>(prompt: &Value<S>) -> Result<Vec<Value<S>>> {
    let blocks = prompt.get("parts").or(prompt);
    let blocks = if blocks.kind() == Kind::Array { blocks } else { vec![blocks].into() };
    let mut messages: Vec<Value<S>> = Vec::new();
    for (index, block) in blocks.items().enumerate() {
        let point = block.get("cachePoint");
        if let Some(last) = messages.last_mut().filter(|_| point.is_set()) {
            bedrock::mark(last, point);
            continue;
        }
        let text =
            if block.kind() == Kind::String { block.clone() } else { tag(&block, "text").at(index)? };
        // A mark for the cache ends a message.
        let text = match messages.pop_if(|last| !last.get("providerOptions").is_set()) {
            Some(earlier) => format!("{}\n{}", earlier.get("content").str(), text.str()).into(),
            None => text,
        };
        let options = provider_options("anthropic", object! { "cacheControl": block.get("cache_control") });
        messages.push(object! { "role": "system", "content": text, "providerOptions": options });
    }
    messages.retain(|message| !message.get("content").is(""));
    Ok(messages)
}

/// A training file's `weight` is that of one step, so it goes to the step's parts, where joining steps keeps it.
fn move_weight<S: Source>(message: &mut Value<S>) {
    let (weight, content) = (message.get("weight"), message.get("content"));
    if !weight.is_set() || !message.get("role").is("assistant") {
        return;
    }
    let weigh = |part: Value<S>| {
        part.with(
            "providerOptions",
            part.get("providerOptions").with("training", object! { "weight": &weight }),
        )
    };
    let content: Value<S> = match content.kind() {
        Kind::String => vec![weigh(object! { "type": "text", "text": content })].into(),
        _ => content.items().map(weigh).collect(),
    };
    *message = message.with("weight", Value::Absent).with("content", content);
}

/// The provider options that hold `own`; absent if it has nothing.
fn provider_options<S: Source>(provider: &'static str, own: Value<S>) -> Value<S> {
    let set: Vec<_> = own.entries().filter(|(_, value)| value.is_set()).collect();
    (!set.is_empty()).then(|| object! {}.with(provider, set.into_iter().collect::<Value<S>>())).into()
}

/// The object or array of which a string is the JSON. Any other value stays as it is.
pub fn opened<S: Source>(value: &Value<S>) -> Value<S> {
    let text = value.str();
    match text.trim_start().starts_with(['[', '{']).then(|| Document::parse(&text)) {
        Some(Ok(document)) => owned(document.root()),
        _ if value.is("") => Value::Absent,
        _ => value.clone(),
    }
}

fn owned<S: Source>(json: Json<'_>) -> Value<S> {
    match json.kind() {
        Kind::Array => deeper(|| json.elements().map(owned).collect()),
        Kind::Object => deeper(|| json.members().map(|(key, value)| (owned(key), owned(value))).collect()),
        Kind::String => Value::string(json.string().unwrap_or_default()),
        Kind::Number => Value::Number(json.raw().into()),
        _ => json.flag().map_or(Value::Null, Value::Bool),
    }
}

/// The parts of a message's `content`, each through `import`, which gives `None` for a type that it lacks.
fn parts<S: Source>(
    content: &Value<S>,
    on_unknown: OnUnknown<'_>,
    mut import: impl FnMut(&str, &Value<S>) -> Result<Option<Value<S>>>,
) -> Result<Vec<Value<S>>> {
    match content.kind() {
        Kind::Absent | Kind::Null => return Ok(Vec::new()),
        Kind::String if content.is("") => return Ok(Vec::new()),
        Kind::String => return Ok(vec![object! { "type": "text", "text": content }]),
        Kind::Array => {}
        _ => return Err(mismatch(content, "a string or an array").at("content")),
    }
    let mut parts = Vec::new();
    for (index, part) in content.items().enumerate() {
        let imported = tag(&part, "type").and_then(|kind| match import(&kind.str(), &part)? {
            None => on_unknown(&kind.str()).at("type").map(|()| None),
            known => Ok(known),
        });
        parts.extend(imported.at(index).at("content")?);
    }
    Ok(parts)
}

/// Content that is a string or a list of text parts, as one string.
fn joined_text<S: Source>(content: &Value<S>) -> Result<Value<S>> {
    match content.kind() {
        Kind::String => Ok(content.clone()),
        Kind::Array => {
            let texts = content.items().enumerate().map(|(index, part)| tag(&part, "text").at(index));
            let texts = texts.collect::<Result<Vec<_>>>()?;
            Ok(texts.iter().map(Value::str).collect::<Vec<_>>().join("\n").into())
        }
        _ => Err(mismatch(content, "a string or an array of text parts")),
    }
}

fn without<S: Source>(value: &Value<S>, keys: &[&str]) -> Value<S> {
    value.entries().filter(|(key, _)| !keys.contains(&&*key.str())).collect()
}
