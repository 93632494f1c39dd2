//! The bytes of a provider's responses to the chunks of one reply.

use super::Format;
use super::out::{Emit, Ledger, Out, Report};
use crate::chunk::Fields;
use crate::json::Document;
use crate::limits::EVENT_BYTES;
use crate::{Error, Place, Result, sse};

/// Reads the events of one response. It sets `finish_reason` in the report once the response is whole.
pub(super) trait Decode: Send + Sync {
    fn event(&mut self, event: &Fields<'_>, out: &mut Out<'_>) -> Result<()>;

    /// Called after the last event of a whole response.
    fn end(&mut self, _out: &mut Out<'_>) -> Result<()> {
        Ok(())
    }
}

pub struct Transcoder {
    format: Format,
    /// `None` between two responses.
    response: Option<Response>,
    ledger: Ledger,
}

struct Response {
    events: sse::Decoder,
    decoder: Box<dyn Decode>,
    count: usize,
    closed: bool,
}

impl Transcoder {
    pub fn new(format: Format) -> Self {
        Self { format, response: None, ledger: Ledger::default() }
    }

    /// Starts a step. It may bring the results of these hosted calls, which an earlier step announced.
    pub fn begin(&mut self, hosted_calls: impl IntoIterator<Item = String>) {
        let (events, decoder) = (sse::Decoder::new(EVENT_BYTES), self.format.decoder());
        self.response = Some(Response { events, decoder, count: 0, closed: false });
        self.ledger.begin(hosted_calls);
    }

    pub fn push(&mut self, bytes: &[u8]) {
        if let Some(response) = &mut self.response {
            response.events.push(bytes);
        }
    }

    /// Says that the response has no more bytes; [`next`](Self::next) then gives what is left.
    pub fn close(&mut self) {
        if let Some(response) = &mut self.response {
            response.events.close();
            response.closed = true;
        }
    }

    /// Gives `emit` the chunks of one more event, and says whether there was one.
    ///
    /// An error that the provider sent has a [`Fault`](super::Fault) as its cause.
    #[inline]
    pub fn next(&mut self, emit: Emit<'_>) -> Result<bool> {
        let Some(response) = &mut self.response else { return Ok(false) };
        let out = &mut Out::new(&mut self.ledger, emit);
        match response.events.next_event()? {
            Some(event) if event.data == "[DONE]" => {}
            Some(event) => {
                response.count += 1;
                match Document::parse(&event.data) {
                    Ok(document) => response.decoder.event(&document.value(), out)?,
                    Err(_) if !event.terminated => {}
                    Err(error) => return Err(error).at(response.count - 1).at("events"),
                }
            }
            None if !response.closed => return Ok(false),
            None if out.report().finish_reason.is_none() => {
                return Err(Error::protocol("the provider's stream ended before the model had finished"));
            }
            None => {
                out.close_all()?;
                response.decoder.end(out)?;
                out.start_step()?;
                self.response = None;
            }
        }
        Ok(true)
    }

    /// Gives up on the response, and ends the text and reasoning that it left open.
    pub fn abandon(&mut self, emit: Emit<'_>) -> Result<()> {
        self.response = None;
        self.ledger.report.finish_reason = Some("error");
        Out::new(&mut self.ledger, emit).close_all()
    }

    /// Whether calls are waiting for [`take_calls`](Self::take_calls).
    #[inline]
    pub fn has_calls(&self) -> bool {
        !self.ledger.calls.is_empty()
    }

    /// The finished calls that are the application's to run, each as the JSON of a `tool-input-available`
    /// or `tool-input-error` chunk. They are not emitted, since the application may yet refuse the input.
    pub fn take_calls(&mut self) -> Vec<String> {
        std::mem::take(&mut self.ledger.calls)
    }

    /// What the provider has said of the latest step.
    pub fn report(&self) -> &Report {
        &self.ledger.report
    }
}
