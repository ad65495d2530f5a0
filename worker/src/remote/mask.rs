//! Keeps a request's secrets out of a reply that quotes it, as error pages do.

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use percent_encoding::percent_decode_str;
use reqwest::header::HeaderMap;
use url::Url;

/// Hiding anything shorter would garble the text, and protect nothing.
const SHORTEST: usize = 6;

/// A part of the path that is this long is taken for a token.
const TOKEN_IN_PATH: usize = 16;

/// The secrets, longest first.
pub(super) struct Mask(Vec<String>);

impl Mask {
    pub fn new(url: &Url, headers: &HeaderMap) -> Self {
        let query = url.query().into_iter().flat_map(|query| query.split('&'));
        let in_url = query
            .map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value))
            .chain([url.password().unwrap_or(url.username())])
            .chain(url.path().split('/').filter(|part| part.len() >= TOKEN_IN_PATH))
            .flat_map(|part| [part.to_owned(), percent_decode_str(part).decode_utf8_lossy().into_owned()]);
        // The last word, so that `Bearer` stays and the token goes wherever it stands.
        let in_headers = headers.values().filter_map(|value| Some(value.to_str().ok()?.rsplit(' ').next()?.to_owned()));
        let mut secrets: Vec<_> =
            in_url.chain(basic(url)).chain(in_headers).filter(|secret| secret.len() >= SHORTEST).collect();
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Self(secrets)
    }

    pub fn apply(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[secret]"))
    }
}

/// The URL's credentials as they are sent, in the header `Authorization`.
fn basic(url: &Url) -> Option<String> {
    let credentials = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    (credentials != ":").then(|| BASE64_STANDARD_NO_PAD.encode(Vec::from_iter(percent_decode_str(&credentials))))
}
