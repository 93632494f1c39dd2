//! What a provider's refusal is about, and which files it can mean.
//!
//! Few providers have a code for these, so their words decide. The phrases are from the vendors' documentation
//! and from public bug reports.

use super::file::{self, Data, File};
use crate::json::{Source, Value};
use crate::{Result, messages, object};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// A key, a balance or a content filter. To ask again would be in vain, or would get round it.
    Final,
    TooLong,
    CacheMark,
    File(Files),
    /// Something else in the body.
    Content,
}

/// The files that a refusal can mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Files {
    Linked,
    Uploaded,
    Images,
    Documents,
    Recordings,
    Any,
}

/// The first row counts that has a phrase of the code or the message. `*` stands for any text.
#[rustfmt::skip]
const PHRASES: &[(Refusal, &[&str])] = &[
    (Refusal::Final, &[
        "api key", "api_key", "credit balance", "billing", "quota", "location is not supported",
        "content_filter", "content filter", "content_policy", "content management policy", "invalid_prompt",
        "safety system", "usage policy", "moderation", "guardrail", "prohibited_content", "content exists risk",
        "data_inspection_failed", "datainspectionfailed", "inappropriate content",
    ]),
    (Refusal::TooLong, &[
        "context_length_exceeded", "exceeds the context window", "string_above_max_length", // OpenAI
        "maximum context length", // OpenAI, vLLM, DeepSeek, Mistral, OpenRouter
        "prompt is too long", "exceed context limit", "request_too_large", // Anthropic
        "input token count*exceeds", "input token count is*supports up to", "payload size exceeds", // Gemini
        "input is too long", "too many input tokens", "input tokens exceeded", "too many total text bytes", // Bedrock
        "maximum prompt length", // xAI
        "reduce the length of the messages", // Groq
        "exceed_context_size", "exceeds the available context size", // llama.cpp
        "longer than the maximum model length", "longer than the model's context length", // vLLM, SGLang
        "than the context length", "exceeds the context length", "prompt too long", // LM Studio, Ollama
        "range of input length", "exceeded model token limit", // Qwen, Kimi
        "context window exceeds limit", "prompt exceeds max length", // MiniMax, GLM
    ]),
    (Refusal::CacheMark, &["cache_control", "cachepoint", "prompt caching"]),
    (Refusal::File(Files::Linked), &[
        "download", "invalid_image_url", "cannot fetch content", "robots.txt", "url is not", "verify the url", "s3location",
        "s3 object", "file uri", "fileuri", "file_uri", "fetch*url", "fetch*image",
    ]),
    (Refusal::File(Files::Uploaded), &["file not found", "files [*not found", "access the file", "file id", "file_id"]),
    (Refusal::File(Files::Documents), &[
        "pdf", "document has no pages", "document.source", "document size", "document file", "documents", "the document",
    ]),
    (Refusal::File(Files::Images), &[
        "invalid_image", "image_parse_error", "image.source", "image_url", "image exceeds", "image dimensions",
        "process*image", "decode*image", "image is not", "image does not", "image data", "unsupported image",
        "invalid image", "many images", "image(s)", "image input", "support image",
    ]),
    (Refusal::File(Files::Recordings), &["input_audio", "audio format", "audio data", "decode*video", "video is"]),
    (Refusal::File(Files::Any), &[
        "invalid_file", "unsupported_file", "file_data", "inline_data", "too much media", "unsupported mime type",
        "block of type*not supported", "data content block type", "support file urls", "required for audio blocks", // LangChain
        "in-line base64",
    ]),
];

/// What an error is about, if it is a refusal of the request. One that came in mid-stream may have no status.
pub fn classify(status: Option<u64>, words: &str) -> Option<Refusal> {
    let words = words.to_lowercase();
    let row = PHRASES.iter().find(|(_, phrases)| phrases.iter().any(|phrase| has(&words, phrase)));
    match (status, row.map(|(refusal, _)| *refusal)) {
        (Some(429), _) => None,
        (_, Some(Refusal::TooLong)) | (Some(413), _) => Some(Refusal::TooLong),
        (Some(400 | 422), known) => Some(known.unwrap_or(Refusal::Content)),
        // Bedrock answers a mark with 403, and Gemini an upload that has expired.
        (Some(403 | 404), Some(known @ (Refusal::CacheMark | Refusal::File(Files::Uploaded)))) => Some(known),
        _ => None,
    }
}

/// Whether the same request may succeed later. An error in mid-stream has no status, so its code must say.
pub fn may_pass(status: Option<u64>, code: Option<&str>) -> bool {
    #[rustfmt::skip]
    const PASSING: &[&str] = &[
        "apierror", "exhausted", "insufficient", "internal", "overloaded", "ratelimit", "servererror", "streamerror",
        "throttl", "timeout", "toomanyrequests", "unavailable",
    ];
    match (status, code.map(|code| code.to_lowercase().replace('_', "")).as_deref()) {
        (Some(status), _) => matches!(status, 408 | 409 | 429 | 500..),
        (None, None | Some("abort" | "error")) => true,
        (None, Some(code)) => PASSING.iter().any(|part| code.contains(part)),
    }
}

/// Whether another model need not have a failure that will not pass: a spent balance, or a malformed call.
pub fn is_one_models(status: Option<u64>, code: &str, message: &str) -> bool {
    #[rustfmt::skip]
    const SPENT: &[&str] = &[
        "credit balance", "insufficient balance", "insufficient credit", "insufficient quota", "available credits",
        "api usage limits", "arrearage",
    ];
    const MALFORMED: &[&str] = &["malformed_", "unexpected_tool_call", "tool_use_failed"];
    let words = format!("{code} {message}").to_lowercase();
    let spaced = words.replace(['_', '-', '.'], " ");
    status == Some(402)
        || SPENT.iter().any(|phrase| spaced.contains(phrase))
        || words.contains("billing_")
        || MALFORMED.iter().any(|start| words.starts_with(start))
}

fn has(words: &str, phrase: &str) -> bool {
    phrase.split('*').try_fold(words, |rest, piece| Some(rest.split_once(piece)?.1)).is_some()
}

impl Files {
    fn include<S: Source>(self, file: &File<S>) -> bool {
        let is_recording = file.media_type.starts_with("audio") || file.media_type.starts_with("video");
        match self {
            Self::Linked => matches!(file.data, Data::Url(_)),
            Self::Uploaded => matches!(file.data, Data::Reference(_) | Data::Url(_)),
            _ if matches!(file.data, Data::Text(_)) => false,
            Self::Images => file.is_image(),
            Self::Documents => !(file.is_image() || is_recording),
            Self::Recordings => is_recording,
            Self::Any => true,
        }
    }
}

/// A history with notes in place of some files.
pub struct Reduced<S> {
    pub messages: Value<S>,
    /// The name and type of each of those files.
    pub files: Vec<String>,
}

/// Replaces the oldest `count` files that a refusal can mean, among the first `earlier` messages.
///
/// If its words name any file, by its URL or its id, it means no other.
pub fn without_files<S: Source>(
    input: &Value<S>,
    earlier: usize,
    files: Files,
    words: &str,
    count: usize,
) -> Result<Reduced<S>> {
    let messages = messages::list(input)?;
    let mut names_one = false;
    for message in messages.items() {
        map_files(&message, &mut |_, file| {
            names_one |= is_named(file, words);
            None
        });
    }
    let mut replaced = Vec::new();
    let mut replace = |part: &Value<S>, file: &File<S>| {
        let is_meant = if names_one { is_named(file, words) } else { files.include(file) };
        (is_meant && replaced.len() < count).then(|| {
            replaced.push(file::label(part));
            object! { "type": "text", "text": file::note(part), "providerOptions": part.get("providerOptions") }
        })
    };
    let reduce = |(index, message)| if index < earlier { map_files(&message, &mut replace) } else { message };
    let messages = messages.items().enumerate().map(reduce).collect();
    Ok(Reduced { messages, files: replaced })
}

fn is_named<S: Source>(file: &File<S>, words: &str) -> bool {
    let names = |name: &str| {
        let is_whole =
            |rest: &str| !rest.starts_with(|next: char| next.is_alphanumeric() || "/-_".contains(next));
        name.len() >= 8 && words.match_indices(name).any(|(at, _)| is_whole(&words[at + name.len()..]))
    };
    match &file.data {
        Data::Url(url) => url.str().split('?').next().is_some_and(names),
        Data::Reference(ids) => names(&ids.str()) || ids.entries().any(|(_, id)| names(&id.str())),
        _ => false,
    }
}

type Replace<'r, S> = &'r mut dyn FnMut(&Value<S>, &File<S>) -> Option<Value<S>>;

/// A message in which `replace` has seen each file, with those in the outputs of tools.
fn map_files<S: Source>(message: &Value<S>, replace: Replace<'_, S>) -> Value<S> {
    let content = message.get("content");
    if content.text().is_some() {
        return message.clone();
    }
    let parts = content.items().map(|part| {
        let output = part.get("output");
        match output.get("type").is("content") {
            true => {
                let items =
                    output.get("value").items().map(|item| map_file(item, replace)).collect::<Value<S>>();
                part.with("output", output.with("value", items))
            }
            false => map_file(part, replace),
        }
    });
    message.with("content", parts.collect::<Value<S>>())
}

fn map_file<S: Source>(part: Value<S>, replace: Replace<'_, S>) -> Value<S> {
    let kind = part.get("type");
    let is_file = ["file", "image", "media"].iter().any(|start| kind.str().starts_with(start));
    let file = is_file.then(|| File::read(&part).ok()).flatten();
    file.and_then(|file| replace(&part, &file)).unwrap_or(part)
}
