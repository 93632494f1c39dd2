//! The `messages` of Bedrock's Converse API. A block is an object whose one key is its type.

use super::{History, OnUnknown, joined_text, provider_options, type_of_ending};
use crate::json::{Kind, Source, Value};
use crate::schema::{mismatch, tag, variant};
use crate::{Place, Result, object};

pub fn import<S: Source>(
    message: &Value<S>,
    history: &mut History<S>,
    on_unknown: OnUnknown<'_>,
) -> Result<()> {
    let (role, content) = (variant(message, "role", super::PLAIN_ROLES)?, message.get("content"));
    if content.kind() != Kind::Array {
        return Err(mismatch(&content, "an array").at("content"));
    }
    let mut parts = Vec::new();
    for (index, block) in content.items().enumerate() {
        add_block(&block, &mut parts, on_unknown).at(index).at("content")?;
    }
    history.push_turn(message, role, parts)
}

fn add_block<S: Source>(
    block: &Value<S>,
    parts: &mut Vec<Value<S>>,
    on_unknown: OnUnknown<'_>,
) -> Result<()> {
    if block.kind() != Kind::Object {
        return Err(mismatch(block, "an object"));
    }
    for (kind, body) in block.entries().filter(|(_, body)| body.is_set()) {
        let kind = &*kind.str();
        match (kind, parts.last_mut()) {
            ("cachePoint", Some(last)) => mark(last, body),
            ("cachePoint", None) => {}
            _ => match part(kind, &body).at(kind)? {
                Some(part) => parts.push(part),
                None => on_unknown(kind)?,
            },
        }
    }
    Ok(())
}

/// A cache point is an option of what comes before it.
pub fn mark<S: Source>(marked: &mut Value<S>, point: Value<S>) {
    let own = marked.get("providerOptions").get("bedrock").with("cachePoint", point);
    *marked = marked.with("providerOptions", provider_options("bedrock", own));
}

fn part<S: Source>(kind: &str, body: &Value<S>) -> Result<Option<Value<S>>> {
    Ok(Some(match kind {
        "text" => object! { "type": "text", "text": body },
        "guardContent" if body.get("text").is_set() => {
            let own = object! { "guardContent": true, "guardContentQualifiers": body.get("text").get("qualifiers") };
            object! { "type": "text", "text": body.get("text").get("text"), "providerOptions": provider_options("bedrock", own) }
        }
        "guardContent" => {
            let options = provider_options("bedrock", object! { "guardContent": true });
            file(&body.get("image")).at("image")?.with("providerOptions", options)
        }
        "citationsContent" => {
            let options = provider_options("bedrock", object! { "citations": body.get("citations") });
            object! { "type": "text", "text": joined_text(&body.get("content")).at("content")?, "providerOptions": options }
        }
        "reasoningContent" => {
            let said = body.get("reasoningText");
            let own = object! { "signature": said.get("signature"), "redactedContent": body.get("redactedContent") };
            object! { "type": "reasoning", "text": said.get("text").or(""), "providerOptions": provider_options("bedrock", own) }
        }
        "image" | "document" | "video" | "audio" => {
            let file = file(body)?;
            let is_sound = kind == "audio" && !file.get("mediaType").str().starts_with("audio/");
            if is_sound {
                file.with("mediaType", format!("audio/{}", body.get("format").str()))
            } else {
                file
            }
        }
        "toolUse" => object! {
            "type": "tool-call", "toolCallId": tag(body, "toolUseId")?, "toolName": tag(body, "name")?, "input": body.get("input"),
        },
        "toolResult" => {
            object! { "type": "tool-result", "toolCallId": tag(body, "toolUseId")?, "output": output(body) }
        }
        _ => return Ok(None),
    }))
}

fn file<S: Source>(body: &Value<S>) -> Result<Value<S>> {
    let (format, source) = (tag(body, "format")?, body.get("source"));
    let text = source.get("text").is_set().then(|| object! { "type": "text", "text": source.get("text") });
    let data = source.get("bytes").or(source.get("s3Location").get("uri")).or(text);
    if !data.is_set() {
        return Err(mismatch(&source, "an object with `bytes`, `text` or `s3Location`").at("source"));
    }
    let filename = body.get("name").text().map(|name| format!("{name}.{}", format.str()));
    Ok(
        object! { "type": "file", "mediaType": type_of_ending(&format.str()), "filename": filename, "data": data },
    )
}

fn output<S: Source>(result: &Value<S>) -> Value<S> {
    let content = result.get("content");
    let only = content.items().nth(1).is_none().then(|| content.items().next()).flatten().unwrap_or_default();
    let value = only.get("json").or(joined_text(&content).ok());
    let kind = match () {
        () if result.get("status").is("error") => "error-json",
        () if value.is_set() => "json",
        () => "content",
    };
    object! { "type": kind, "value": value.or(content) }
}
