//! Keeps the secrets that a handler is given out of what it says, as error pages and stack traces quote them.

use ackwell_engine::handler::{Context, HandlerError};
use ackwell_messages::failure::credentials;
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
    fn new(secrets: impl Iterator<Item = String>) -> Self {
        let mut secrets: Vec<_> = secrets.filter(|secret| secret.len() >= SHORTEST).collect();
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        secrets.dedup();
        Self(secrets)
    }

    /// Each line of a value is masked by itself, as it is and as JSON and Python quote it. So is the password of a URL.
    pub fn of_variables(values: impl Iterator<Item = String>) -> Self {
        let forms = |line: &str| {
            let json = serde_json::Value::from(line).to_string();
            let password = Url::parse(line).ok().and_then(|url| url.password().map(str::to_owned));
            let doubled = line.replace('\\', "\\\\");
            [
                Some(line.to_owned()),
                Some(doubled.replace('\'', "\\'")),
                Some(doubled),
                Some(json[1..json.len() - 1].to_owned()),
                password,
            ]
            .into_iter()
            .flatten()
        };
        Self::new(values.flat_map(|value| value.lines().flat_map(|line| forms(line.trim())).collect::<Vec<_>>()))
    }

    pub fn of_request(url: &Url, headers: &HeaderMap) -> Self {
        let query = url.query().into_iter().flat_map(|query| query.split('&'));
        let in_url = query
            .map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value))
            .chain([url.password().unwrap_or(url.username())])
            .chain(url.path().split('/').filter(|part| part.len() >= TOKEN_IN_PATH))
            .flat_map(|part| [part.to_owned(), percent_decode_str(part).decode_utf8_lossy().into_owned()]);
        let in_headers = headers.values().filter_map(|value| value.to_str().ok()).flat_map(parts_of_header);
        Self::new(in_url.chain(basic(url)).chain(in_headers))
    }

    /// With what one run gives its handler too: the credentials in the message's headers, and the lease.
    pub fn with_run(&self, context: &Context) -> Self {
        let own = credentials::values(context.message()).flat_map(|value| parts_of_header(&value));
        Self::new(self.0.iter().cloned().chain(own).chain(context.lend_lease()))
    }

    /// The bytes of the longest secret.
    pub fn longest(&self) -> usize {
        self.0.first().map_or(0, String::len)
    }

    pub fn error(&self, error: HandlerError) -> HandlerError {
        error.problem.map_text(|text| self.apply(text)).into_error()
    }

    pub fn apply(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[secret]"))
    }
}

/// Its words but for a scheme such as `Bearer`, and each cookie's value, so that they go wherever they stand.
fn parts_of_header(value: &str) -> Vec<String> {
    let rest = value
        .split_once(' ')
        .filter(|(first, _)| first.chars().all(char::is_alphabetic))
        .map_or(value, |(_, rest)| rest);
    let words = rest.split([' ', ';', ',']);
    words
        .flat_map(|word| [Some(word), word.split_once('=').map(|(_, value)| value)])
        .flatten()
        .map(str::to_owned)
        .collect()
}

/// The URL's credentials as they are sent, in the header `Authorization`.
fn basic(url: &Url) -> Option<String> {
    let credentials = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    (credentials != ":").then(|| BASE64_STANDARD_NO_PAD.encode(Vec::from_iter(percent_decode_str(&credentials))))
}
