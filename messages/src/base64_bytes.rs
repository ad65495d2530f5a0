//! Bytes as base64 text, for serde's `with`.

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serializer, de::Error};

pub fn serialize<S: Serializer>(bytes: &Bytes, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(&BASE64_STANDARD.encode(bytes))
}

pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Bytes, D::Error> {
    BASE64_STANDARD
        .decode(String::deserialize(from)?)
        .map(Bytes::from)
        .map_err(|_| D::Error::custom("it is not base64"))
}
