//! Reads the reply of an HTTP handler that has succeeded. One that may have lost its effects is a failed attempt.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ackwell_engine::handler::{Context, HandlerError, HandlerResult, Problem};
use ackwell_messages::{Message, json};
use ackwell_store::{Store, queue, within};
use bytes::Bytes;
use reqwest::{
    Response, StatusCode,
    header::{self, HeaderMap},
};

use super::{
    effects::{self, Effects},
    memory::{Memory, Reservation, SMALL_BYTES},
    near_miss,
};

const DATABASE_WITHIN: std::time::Duration = std::time::Duration::from_secs(15);

/// A reply's body, as far as it was read, with what its headers say about it.
pub(super) struct Reply {
    body: Vec<u8>,
    length: Option<u64>,
    reservation: Reservation,
    encoding: Option<String>,
    says_json: bool,
    /// It stated no length, so it looks the same whether its server has finished or died.
    ends_with_connection: bool,
}

impl Reply {
    pub fn new(response: &Response) -> Self {
        let headers = response.headers();
        let is_chunked = lower_case(headers, header::TRANSFER_ENCODING).contains("chunked");
        let has_end = is_chunked || response.content_length().is_some() || response.status() == StatusCode::NO_CONTENT;
        let (encoding, content_type) =
            (lower_case(headers, header::CONTENT_ENCODING), lower_case(headers, header::CONTENT_TYPE));
        let media_type = content_type.split(';').next().unwrap_or_default().trim();
        Self {
            body: Vec::new(),
            length: response.content_length(),
            reservation: Reservation::default(),
            // Some servers put the character set here.
            encoding: Some(encoding).filter(|name| !["", "identity", "none", "utf-8", "utf8"].contains(&name.as_str())),
            says_json: media_type.ends_with("/json") || media_type.ends_with("+json"),
            ends_with_connection: !has_end,
        }
    }

    /// Reads to the end, or until it has more than `limit` bytes. What it has read stays if that fails or is dropped.
    pub async fn read(&mut self, response: &mut Response, limit: usize) -> reqwest::Result<()> {
        while self.body.len() <= limit
            && let Some(chunk) = response.chunk().await?
        {
            self.body.extend_from_slice(&chunk);
        }
        Ok(())
    }

    /// Reads to the end, or past the largest size of effects. It waits for memory once the reply proves to be large.
    pub async fn read_whole(
        &mut self,
        response: &mut Response,
        memory: &Memory,
        context: &Context,
    ) -> reqwest::Result<()> {
        self.read(response, SMALL_BYTES).await?;
        let expands = || {
            self.message(self.body.clone()).decoded_start(SMALL_BYTES).is_some_and(|start| start.len() > SMALL_BYTES)
        };
        if self.body.len() > SMALL_BYTES || self.encoding.is_some() && expands() {
            let known = self.length.filter(|_| self.encoding.is_none());
            let bytes = known.unwrap_or(u64::MAX).min(effects::MAX_BYTES as u64) as usize;
            self.reservation = memory.reading.reserve(bytes, context).await;
            self.body.reserve_exact(bytes.saturating_sub(self.body.len()));
            self.read(response, effects::MAX_BYTES).await?;
        }
        Ok(())
    }

    /// Whether its server was kept waiting for the worker's memory.
    pub fn has_waited(&self) -> bool {
        self.reservation.has_waited
    }

    fn message(&self, body: Vec<u8>) -> Message {
        let mut message = Message { body: body.into(), ..Message::default() };
        message.properties.content_encoding = self.encoding.clone().map(Bytes::from);
        message
    }

    /// Takes the body, with its compression undone.
    pub fn decode(&mut self) -> Result<Bytes, String> {
        let body = std::mem::take(&mut self.body);
        let message = self.message(body);
        match &self.encoding {
            Some(name) if !message.is_compressed() && !message.body.is_empty() => {
                Err(format!("its `Content-Encoding` is `{name}`, which Ackwell cannot read"))
            }
            _ => message.decoded_body().map_err(|cause| cause.message),
        }
    }

    /// Buffers its effects in the context, and returns the result.
    pub async fn apply(
        mut self,
        context: &Context,
        history: &History,
        memory: &Memory,
    ) -> HandlerResult<Option<String>> {
        if self.encoding.is_some() && self.body.len() > effects::MAX_BYTES {
            return Err(effects::too_large("the reply"));
        }
        let body = self.decode().map_err(unreadable)?;
        let start = json::without_bom(&body).trim_ascii_start();
        let is_meant_as_json =
            start.starts_with(b"{") || self.says_json && (start.contains(&b'{') || str::from_utf8(start).is_err());
        if body.len() > effects::MAX_BYTES {
            return if start.starts_with(b"{") { Err(effects::too_large("the reply")) } else { Ok(None) };
        }
        if !start.starts_with(b"{")
            && let Some(effect) = near_miss::buried(start)
        {
            return Err(unreadable(format!("it has the effect `{effect}` in it, but is not one JSON object in UTF-8")));
        }
        match effects::parse(&body) {
            Ok(json) => {
                let Some(effects) = Effects::of_reply(json, context)? else { return Ok(None) };
                history.note_effects(context).await;
                effects.apply(body.len(), memory, context).await
            }
            Err(error) if is_meant_as_json => Err(unreadable(format!("it is not valid JSON: {error}"))),
            Err(_) if !self.ends_with_connection => Ok(None),
            Err(_) if self.says_json || start.starts_with(b"[") || history.has_effects(context).await? => {
                Err(unreadable(
                    "it ended with its connection and is not complete JSON, so its server may have died. A reply with no \
                 effects needs a `Content-Length`, or the status 204",
                ))
            }
            Err(_) => Ok(None),
        }
    }
}

fn lower_case(headers: &HeaderMap, name: header::HeaderName) -> String {
    let values: Vec<_> = headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes())).collect();
    values.join(",").to_ascii_lowercase()
}

fn unreadable(problem: impl std::fmt::Display) -> HandlerError {
    HandlerError::failed("Ackwell.UnreadableReply", format!("the handler's reply cannot be read whole: {problem}"))
}

/// Whether a type's handler has ever stated effects, to any worker of the fleet. A yes is cached.
pub(super) struct History {
    store: Store,
    has_effects: AtomicBool,
}

impl History {
    pub fn new(store: Store) -> Self {
        Self { store, has_effects: false.into() }
    }

    async fn has_effects(&self, context: &Context) -> HandlerResult<bool> {
        if !self.has_effects.load(Relaxed) {
            let _waiting = context.waiting();
            let ask =
                async { queue::states_effects(&mut *self.store.connection().await?, context.command_type()).await };
            let stated = within(DATABASE_WITHIN, ask).await.map_err(|error| Problem::of_store(error).into_error())?;
            self.has_effects.fetch_or(stated, Relaxed);
        }
        Ok(self.has_effects.load(Relaxed))
    }

    /// If the database does not take the note, the next reply with effects tries again.
    async fn note_effects(&self, context: &Context) {
        if !self.has_effects.load(Relaxed) {
            let _waiting = context.waiting();
            let note = async {
                queue::note_states_effects(&mut *self.store.connection().await?, context.command_type()).await
            };
            self.has_effects.fetch_or(within(DATABASE_WITHIN, note).await.is_ok(), Relaxed);
        }
    }
}
