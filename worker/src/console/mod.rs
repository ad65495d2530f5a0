//! The web console: static files that call the HTTP API. They hold no data, so anyone may fetch them.

use axum::{
    Router,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
    routing::get,
};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use include_dir::{Dir, File, include_dir};
use sha2::{Digest, Sha256};

static WEB: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/src/console/web");

/// Only the console's own files may load, and the browser refuses to read any string as markup or script.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
                      require-trusted-types-for 'script'; trusted-types 'none'";

pub(crate) fn router() -> Router {
    files(&WEB).into_iter().fold(Router::new(), |router, file| {
        let (path, bytes) = (file.path().to_string_lossy(), file.contents());
        let content_type = match path.rsplit('.').next() {
            Some("html") => "text/html; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("js") => "text/javascript; charset=utf-8",
            Some("svg") => "image/svg+xml",
            // An editor or a file manager has left it in the folder.
            _ => return router,
        };
        let route = if path == "index.html" { "/".to_owned() } else { format!("/console/{path}") };
        let tag = format!("\"{}\"", URL_SAFE_NO_PAD.encode(&Sha256::digest(bytes)[..12]));
        router.route(&route, get(async move |request: HeaderMap| serve(content_type, bytes, &tag, &request)))
    })
}

fn files(folder: &Dir<'static>) -> Vec<&'static File<'static>> {
    folder.files().chain(folder.dirs().flat_map(files)).collect()
}

/// Browsers ask again on each load, so an upgrade shows at once.
fn serve(content_type: &str, bytes: &'static [u8], tag: &str, request: &HeaderMap) -> Response {
    let headers = [(header::ETAG, tag), (header::CONTENT_SECURITY_POLICY, POLICY)];
    if request.get(header::IF_NONE_MATCH).is_some_and(|known| known == tag) {
        return (StatusCode::NOT_MODIFIED, headers).into_response();
    }
    (headers, [(header::CONTENT_TYPE, content_type)], bytes).into_response()
}
