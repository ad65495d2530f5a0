//! Paged lists: a bare array, with `Total-Count`, `ETag` and `Link`.

use axum::{
    extract::FromRequestParts,
    http::{HeaderValue, StatusCode, Uri, header, request::Parts},
    response::{IntoResponse, Response},
};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::IntoParams;

use super::{
    error::ApiError,
    extract::{Params, parameter_name},
};

const MAX_PER_PAGE: u32 = 1000;

#[derive(Debug, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct Paging {
    /// From 1.
    #[param(minimum = 1)]
    page: Option<u32>,
    /// 50 by default.
    #[param(minimum = 1, maximum = 1000)]
    per_page: Option<u32>,
    #[serde(skip)]
    #[param(ignore)]
    uri: Uri,
    #[serde(skip)]
    #[param(ignore)]
    if_none_match: Option<HeaderValue>,
}

impl<S: Send + Sync> FromRequestParts<S> for Paging {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, ApiError> {
        let Params(paging) = Params::<Self>::from_request_parts(parts, state).await?;
        if paging.page == Some(0) {
            return Err(ApiError::bad_request("query parameter `page`: pages start at 1"));
        }
        if paging.per_page.is_some_and(|size| !(1..=MAX_PER_PAGE).contains(&size)) {
            return Err(ApiError::bad_request(format!("query parameter `per_page`: must be from 1 to {MAX_PER_PAGE}")));
        }
        Ok(Self { uri: parts.uri.clone(), if_none_match: parts.headers.get(header::IF_NONE_MATCH).cloned(), ..paging })
    }
}

impl Paging {
    /// Gives a list another default size.
    pub fn or_per_page(self, size: u32) -> Self {
        Self { per_page: self.per_page.or(Some(size)), ..self }
    }

    pub fn limit(&self) -> i64 {
        self.per_page.unwrap_or(50).into()
    }

    pub fn offset(&self) -> i64 {
        (self.page() - 1) * self.limit()
    }

    pub fn of<T>(self, items: Vec<T>, total: i64) -> Paged<T> {
        Paged { paging: self, items, total, is_minimum: false }
    }

    /// For a list that has not been counted to its end. `total` must reach beyond this page.
    pub fn of_at_least<T>(self, items: Vec<T>, total: i64) -> Paged<T> {
        Paged { is_minimum: true, ..self.of(items, total) }
    }

    fn page(&self) -> i64 {
        self.page.unwrap_or(1).into()
    }

    fn links(&self, total: i64, has_last: bool) -> Option<HeaderValue> {
        let (page, last) = (self.page(), (total + self.limit() - 1) / self.limit());
        let others = self
            .uri
            .query()
            .unwrap_or_default()
            .split('&')
            .filter(|pair| !pair.is_empty() && !parameter_name(pair).starts_with("page="));
        let others: String = others.flat_map(|pair| [pair, "&"]).collect();
        let links = [("first", 1), ("prev", page - 1), ("next", page + 1), ("last", last)]
            .into_iter()
            .filter(|(relation, target)| {
                (1..=last).contains(target) && *target != page && (has_last || *relation != "last")
            })
            .map(|(relation, target)| format!("<{}?{others}page={target}>; rel=\"{relation}\"", self.uri.path()));
        let links = links.collect::<Vec<_>>().join(", ");
        HeaderValue::try_from(links).ok().filter(|links| last > 1 && !links.is_empty())
    }
}

pub(crate) struct Paged<T> {
    paging: Paging,
    items: Vec<T>,
    total: i64,
    is_minimum: bool,
}

impl<T: Serialize> IntoResponse for Paged<T> {
    fn into_response(self) -> Response {
        let body = match serde_json::to_vec(&self.items) {
            Ok(body) => body,
            Err(error) => return ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
        };
        let digest = Sha256::new().chain_update(&body).chain_update(self.total.to_be_bytes()).finalize();
        let tag = format!("\"{:x}\"", digest.iter().take(8).fold(0u64, |tag, byte| tag << 8 | u64::from(*byte)));
        let unchanged = self.paging.if_none_match.as_ref().is_some_and(|known| *known == tag);
        let minimum = self.is_minimum.then_some([("total-count-is-minimum", "true")]);
        let headers = ([("total-count", self.total.to_string()), ("etag", tag)], minimum);
        let links = self.paging.links(self.total, !self.is_minimum).map(|links| [(header::LINK, links)]);
        if unchanged {
            return (StatusCode::NOT_MODIFIED, headers, links, ()).into_response();
        }
        (headers, links, [(header::CONTENT_TYPE, "application/json")], body).into_response()
    }
}
