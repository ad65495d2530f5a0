//! Bodies that a publisher has compressed, and says so in the property `content_encoding` or in Celery's header.

use std::io::{self, Read};

use bytes::Bytes;
use bzip2::bufread::{BzEncoder, MultiBzDecoder};
use flate2::{
    Compression,
    bufread::{DeflateDecoder, DeflateEncoder, GzEncoder, MultiGzDecoder, ZlibDecoder, ZlibEncoder},
};

use crate::{MAX_INCOMING_BYTES, Message, failure::Cause};

const READABLE: [&str; 7] = ["gzip", "x-gzip", "deflate", "zlib", "bzip2", "x-bzip2", "bz2"];

/// Any name that is in neither list is a charset or the like, which publishers also put in `content_encoding`.
const UNREADABLE: [&str; 12] =
    ["br", "brotli", "zstd", "zstandard", "compress", "x-compress", "lz4", "lzma", "lzo", "xz", "snappy", "zip"];

const CELERY_HEADER: &str = "compression";

impl Message {
    /// The body's compression, by the name that HTTP has for it if it has one.
    pub fn content_coding(&self) -> Option<&'static str> {
        Some(match self.compressions().next()? {
            "x-gzip" => "gzip",
            "zlib" => "deflate",
            "brotli" => "br",
            "zstandard" => "zstd",
            name => name,
        })
    }

    /// Whether `content_encoding` names a compression, readable or not.
    pub fn is_compressed(&self) -> bool {
        self.compressions().next().is_some()
    }

    /// The body with its compression undone, up to [`MAX_INCOMING_BYTES`]. With no compression, this is a cheap clone.
    pub fn decoded_body(&self) -> Result<Bytes, Cause> {
        let mut compressions = self.compressions();
        let Some(name) = compressions.next().filter(|_| !self.body.is_empty()) else { return Ok(self.body.clone()) };
        let problem = if let Some(second) = compressions.next() {
            format!("the body is compressed twice, with `{name}` and `{second}`; send it compressed once")
        } else if UNREADABLE.contains(&name) {
            format!("the body is compressed with `{name}`, which Ackwell cannot read; use gzip, deflate, bzip2 or none")
        } else {
            match decompress(name, &self.body, MAX_INCOMING_BYTES) {
                Ok(body) if body.len() <= MAX_INCOMING_BYTES => return Ok(body.into()),
                Ok(_) => format!("the `{name}` body expands to more than the limit of {MAX_INCOMING_BYTES} bytes"),
                Err(error) => format!("the body is not valid `{name}`, as the message says: {error}"),
            }
        };
        Err(Cause::invalid(problem))
    }

    /// About the first `limit` bytes of a compressed body, if they can be read.
    pub fn decoded_start(&self, limit: usize) -> Option<Vec<u8>> {
        decompress(self.compressions().next().filter(|name| READABLE.contains(name))?, &self.body, limit).ok()
    }

    /// Sets a new body, and keeps `content_encoding` true: a plain body is compressed in the way that it names.
    pub(crate) fn replace_body(&mut self, body: Bytes) {
        let old = std::mem::replace(&mut self.body, body);
        let Some(name) = self.compressions().next().filter(|_| self.decoded_body().is_err()) else { return };
        let (plain, level) = (&self.body[..], Compression::default());
        let mut compressed = Vec::new();
        let written = match name {
            _ if self.compressions().count() > 1 || UNREADABLE.contains(&name) => {
                // Bytes that are not text are taken to be compressed already.
                if str::from_utf8(plain).is_ok() {
                    self.properties.content_encoding = None;
                    if self.celery_compression().is_some() {
                        self.headers.retain(|name| name != CELERY_HEADER.as_bytes());
                    }
                }
                return;
            }
            "gzip" | "x-gzip" => GzEncoder::new(plain, level).read_to_end(&mut compressed),
            "bzip2" | "x-bzip2" | "bz2" => {
                BzEncoder::new(plain, bzip2::Compression::default()).read_to_end(&mut compressed)
            }
            "deflate" if !has_zlib_header(&old) => DeflateEncoder::new(plain, level).read_to_end(&mut compressed),
            _ => ZlibEncoder::new(plain, level).read_to_end(&mut compressed),
        };
        written.expect("compressing from memory to memory");
        self.body = compressed.into();
    }

    /// Spring AMQP writes the charset after the compression, as in `gzip:UTF-8` or `gzip, UTF-8`.
    fn compressions(&self) -> impl Iterator<Item = &'static str> {
        let stated = self.properties.content_encoding.as_deref().unwrap_or_default();
        stated.split(|byte| b",:;".contains(byte)).filter_map(known).chain(self.celery_compression())
    }

    /// Celery names a media type, and what it calls gzip is zlib's format.
    fn celery_compression(&self) -> Option<&'static str> {
        let stated = self.headers.get(CELERY_HEADER)?.bytes().filter(|_| self.headers.get("task").is_some())?;
        match stated.strip_prefix(b"application/")? {
            b"x-gzip" => Some("zlib"),
            name => known(name.strip_prefix(b"x-").unwrap_or(name)),
        }
    }
}

fn known(written: &[u8]) -> Option<&'static str> {
    READABLE.into_iter().chain(UNREADABLE).find(|name| written.trim_ascii().eq_ignore_ascii_case(name.as_bytes()))
}

/// `deflate` means zlib's format, but .NET's `DeflateStream` writes it without zlib's header.
fn has_zlib_header(body: &[u8]) -> bool {
    matches!(*body, [a, b, ..] if a & 0x0F == 8 && u16::from_be_bytes([a, b]) % 31 == 0)
}

/// Stops one byte past the limit.
fn decompress(name: &str, mut input: &[u8], limit: usize) -> io::Result<Vec<u8>> {
    let decoder: Box<dyn Read + '_> = match name {
        "gzip" | "x-gzip" => Box::new(MultiGzDecoder::new(&mut input)),
        "bzip2" | "x-bzip2" | "bz2" => Box::new(MultiBzDecoder::new(&mut input)),
        "deflate" if !has_zlib_header(input) => Box::new(DeflateDecoder::new(&mut input)),
        _ => Box::new(ZlibDecoder::new(&mut input)),
    };
    let mut body = Vec::new();
    decoder.take(limit as u64 + 1).read_to_end(&mut body)?;
    if body.len() <= limit && !input.is_empty() {
        return Err(io::Error::other("more bytes follow its end"));
    }
    Ok(body)
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &[u8] = br#"{"customer":"Ada","note":"long enough to be cut in the middle"}"#;

    fn all(mut encoder: impl Read) -> Vec<u8> {
        let mut bytes = Vec::new();
        encoder.read_to_end(&mut bytes).unwrap();
        bytes
    }

    fn gzip(plain: &[u8]) -> Vec<u8> {
        all(GzEncoder::new(plain, Compression::fast()))
    }

    fn decoded(encoding: &'static str, body: &[u8]) -> Result<Bytes, String> {
        let mut message = Message { body: Bytes::copy_from_slice(body), ..Message::default() };
        message.properties.content_encoding = Some(encoding.into());
        message.decoded_body().map_err(|cause| cause.message)
    }

    #[test]
    fn a_compression_is_undone_and_a_charset_is_none() {
        let zlib = all(ZlibEncoder::new(TEXT, Compression::fast()));
        for (encoding, body) in [
            ("gzip", gzip(TEXT)),
            ("X-GZip", gzip(TEXT)),
            ("gzip:UTF-8", gzip(TEXT)),
            ("gzip, UTF-8", [gzip(&TEXT[..9]), gzip(&TEXT[9..])].concat()),
            ("zlib", zlib.clone()),
            ("deflate", zlib),
            ("deflate", all(DeflateEncoder::new(TEXT, Compression::fast()))),
            ("bzip2", all(BzEncoder::new(TEXT, bzip2::Compression::fast()))),
            ("utf-8", TEXT.to_vec()),
            ("binary", TEXT.to_vec()),
            ("", TEXT.to_vec()),
        ] {
            assert_eq!(decoded(encoding, &body).as_deref(), Ok(TEXT), "{encoding}");
        }
    }

    #[test]
    fn a_new_body_agrees_with_the_content_encoding() {
        for (encoding, new) in
            [("gzip", TEXT.to_vec()), ("gzip", gzip(TEXT)), ("deflate", TEXT.to_vec()), ("br", TEXT.to_vec())]
        {
            let mut message = Message::default();
            message.properties.content_encoding = Some(encoding.into());
            message.replace_body(new.into());
            assert_eq!((message.decoded_body().as_deref(), message.is_compressed()), (Ok(TEXT), encoding != "br"));
        }
    }

    #[test]
    fn a_body_that_cannot_be_read_whole_is_refused_with_the_cause() {
        let zlib = all(ZlibEncoder::new(TEXT, Compression::fast()));
        let raw = all(DeflateEncoder::new(TEXT, Compression::fast()));
        for (encoding, body, cause) in [
            ("gzip", TEXT.to_vec(), "not valid `gzip`"),
            ("gzip", gzip(TEXT)[..40].to_vec(), "not valid `gzip`"),
            ("zlib", zlib[..30].to_vec(), "not valid `zlib`"),
            ("deflate", raw[..30].to_vec(), "not valid `deflate`"),
            ("zlib", [&zlib[..], b"more"].concat(), "more bytes follow"),
            ("gzip", gzip(&[0; 1 << 20]).repeat(65), "more than the limit"),
            (
                "bzip2",
                all(BzEncoder::new(&[0; 1 << 20][..], bzip2::Compression::fast())).repeat(65),
                "more than the limit",
            ),
            ("gzip, gzip", gzip(&gzip(TEXT)), "compressed twice"),
            ("BR", TEXT.to_vec(), "`br`, which Ackwell cannot read"),
        ] {
            let error = decoded(encoding, &body).map(|body| body.len()).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }
}
