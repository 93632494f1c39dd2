//! The wire formats of model providers, in both directions.
//!
//! A format is one module with `request` (mended steps to the body's history), `tool` (one tool's
//! definition) and a `Decoder` (events to chunks), and one line in `formats!` below.

mod call_ids;
mod content;
mod keys;
mod out;
mod transcoder;

pub use self::out::{Fault, Report, Usage};
pub use self::transcoder::Transcoder;
use crate::Result;
use crate::json::{Source, Value};
use crate::model::repair;

macro_rules! formats {
    ($($variant:ident $name:literal $module:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Format {
            $($variant,)*
        }

        impl Format {
            pub fn from_name(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$variant),)*
                    _ => None,
                }
            }

            /// [`to_request`](Self::to_request) in the dialect that a model's name implies.
            pub fn to_request_for<S: Source>(self, model: &str, messages: &Value<S>) -> Result<Value<S>> {
                let steps = repair::steps(messages)?;
                match self {
                    $(Self::$variant => $module::request(&steps, model),)*
                }
            }

            fn decoder(self) -> Box<dyn transcoder::Decode> {
                match self {
                    $(Self::$variant => Box::<$module::Decoder>::default(),)*
                }
            }

            /// The definition of a tool whose input has this JSON Schema.
            pub fn tool<S: Source>(self, name: Value<S>, description: Value<S>, schema: Value<S>) -> Value<S> {
                match self {
                    $(Self::$variant => $module::tool(name, description, schema),)*
                }
            }
        }
    };
}

mod anthropic;
mod openai_chat;
mod openai_responses;

formats! {
    OpenAiChat "openai-chat" openai_chat,
    OpenAiResponses "openai-responses" openai_responses,
    Anthropic "anthropic" anthropic,
}

impl Format {
    /// Model messages, mended, as the keyword arguments of the vendor's SDK.
    pub fn to_request<S: Source>(self, messages: &Value<S>) -> Result<Value<S>> {
        self.to_request_for("", messages)
    }
}
