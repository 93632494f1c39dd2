//! The `messages` of Anthropic's Messages API.

use super::{History, OnUnknown, joined_text, media_type, parts, provider_options};
use crate::json::{Kind, Source, Value};
use crate::schema::{mismatch, tag, variant};
use crate::{Place, Result, object};

pub fn import<S: Source>(
    message: &Value<S>,
    history: &mut History<S>,
    on_unknown: OnUnknown<'_>,
) -> Result<()> {
    let role = variant(message, "role", super::PLAIN_ROLES)?;
    history.push_turn(message, role, parts(&message.get("content"), on_unknown, block)?)
}

fn options<S: Source>(own: Value<S>) -> Value<S> {
    provider_options("anthropic", own)
}

pub fn block<S: Source>(kind: &str, block: &Value<S>) -> Result<Option<Value<S>>> {
    let cache = block.get("cache_control");
    Ok(Some(match kind {
        "text" => object! {
            "type": "text", "text": tag(block, "text")?,
            "providerOptions": options(object! { "citations": block.get("citations"), "cacheControl": cache }),
        },
        "thinking" => object! {
            "type": "reasoning", "text": tag(block, "thinking")?,
            "providerOptions": options(object! { "signature": block.get("signature") }),
        },
        "redacted_thinking" => object! {
            "type": "reasoning", "text": "", "providerOptions": options(object! { "redactedData": tag(block, "data")? }),
        },
        "image" | "document" => {
            let (media_type, data) = source(kind, &block.get("source")).at("source")?;
            let own = object! { "context": block.get("context"), "citations": block.get("citations"), "cacheControl": cache };
            object! {
                "type": "file", "mediaType": media_type, "filename": block.get("title"), "data": data,
                "providerOptions": options(own),
            }
        }
        "tool_use" | "server_tool_use" | "mcp_tool_use" => object! {
            "type": "tool-call", "toolCallId": tag(block, "id")?, "toolName": tag(block, "name")?,
            "input": block.get("input"), "providerExecuted": (kind != "tool_use").then_some(true),
            "providerOptions": options(object! { "cacheControl": cache }),
        },
        _ if kind.ends_with("tool_result") => object! {
            "type": "tool-result", "toolCallId": tag(block, "tool_use_id")?, "output": output(kind, block),
            "providerOptions": options(object! { "cacheControl": cache }),
        },
        _ => return Ok(None),
    }))
}

/// A file's media type and data.
fn source<S: Source>(kind: &str, source: &Value<S>) -> Result<(Value<S>, Value<S>)> {
    let usual = if kind == "image" { "image/*" } else { "application/pdf" };
    let media_type = source.get("media_type").or(media_type(&source.get("url"), &Value::Absent, usual));
    let text = |text: Value<S>| ("text/plain".into(), object! { "type": "text", "text": text });
    Ok(match &*tag(source, "type")?.str() {
        "base64" => (media_type, tag(source, "data")?),
        "url" => (media_type, tag(source, "url")?),
        "text" => text(tag(source, "data")?),
        "content" => text(joined_text(&source.get("content")).at("content")?),
        "file" => {
            let reference = object! { "anthropic": tag(source, "file_id")? };
            (media_type, object! { "type": "reference", "reference": reference })
        }
        _ => return Err(mismatch(&source.get("type"), "base64, url, text, content or file").at("type")),
    })
}

fn output<S: Source>(kind: &str, result: &Value<S>) -> Value<S> {
    let content = result.get("content").or("");
    let value = match kind {
        "web_search_tool_result" if content.kind() == Kind::Array => {
            content.items().map(search_result).collect()
        }
        _ if content.kind() == Kind::Array && content.items().next().is_none() && kind != "tool_result" => {
            content
        }
        _ => joined_text(&content).unwrap_or(content),
    };
    let has_failed = result.get("is_error").is_true() || value.get("type").str().ends_with("_error");
    let kind = match value.kind() {
        _ if has_failed => "error-json",
        Kind::Array if kind == "tool_result" => "content",
        _ => "json",
    };
    object! { "type": kind, "value": value }
}

/// Under the keys that a streamed reply stores, so that it can go back to the provider.
fn search_result<S: Source>(page: Value<S>) -> Value<S> {
    object! {
        "type": page.get("type"), "url": page.get("url"), "title": page.get("title"),
        "pageAge": page.get("page_age").or(Value::Null), "encryptedContent": page.get("encrypted_content"),
    }
}
