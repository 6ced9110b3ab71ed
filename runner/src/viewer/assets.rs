//! The page's files, which are part of the binary.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

const SCRIPT: &str = "text/javascript; charset=utf-8";

macro_rules! scripts {
    ($($name:literal),*) => { [$((concat!($name, ".js"), SCRIPT, include_str!(concat!("page/", $name, ".js")))),*] };
}

pub fn routes(prefix: &str) -> Router {
    let others = [
        ("", "text/html; charset=utf-8", include_str!("page/index.html")),
        ("style.css", "text/css; charset=utf-8", include_str!("page/style.css")),
        ("libraries.js", SCRIPT, include_str!("vendor/libraries.js")),
        ("licenses.txt", "text/plain; charset=utf-8", include_str!("vendor/licenses.txt")),
    ];
    let scripts = scripts![
        "actions", "api", "app", "comments", "contest", "dialog", "effects", "files", "format", "graph", "lines",
        "list", "live", "output", "question", "start", "syntax", "task", "timeline"
    ];
    others.into_iter().chain(scripts).fold(Router::new(), |router, (name, kind, content)| {
        router.route(&format!("{prefix}/{name}"), get(async move || ([(CONTENT_TYPE, kind)], content)))
    })
}
