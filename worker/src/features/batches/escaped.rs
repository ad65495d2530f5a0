//! A batch's id, in the form that an HTTP handler gets it in.

/// Undoes each `\xHH`, as which a header carries what is not visible ASCII.
pub(super) fn unescape(id: &str) -> String {
    let as_percents = id.replace('%', "%25").replace(r"\x", "%");
    percent_encoding::percent_decode_str(&as_percents).decode_utf8_lossy().into_owned()
}
