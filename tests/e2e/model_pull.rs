//! `model pull`, against a mirror on loopback.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bid_core::Digest;
use serde_json::json;

use crate::support::{Json, User, assert_has, http};

/// Returns the count of requests.
fn mirror(user: &mut User, honest: bool) -> Arc<AtomicUsize> {
    user.program("packaged", "#!/bin/sh\n");
    user.sh("cd ..; mkdir llama; cp bin/packaged llama/llama-server; tar czf release.tar.gz llama");
    let archive = std::fs::read(user.root.join("release.tar.gz")).unwrap();
    let digest = format!("sha256:{}", Digest::of(if honest { &archive[..] } else { b"other" }));
    let requests = Arc::<AtomicUsize>::default();
    let counter = requests.clone();
    let url = http::serve(move |exchange| {
        counter.fetch_add(1, Ordering::Relaxed);
        let url = format!("http://{}/archive", exchange.headers["host"]);
        let asset = |system| json!({"name": format!("llama-b1-bin-{system}.tar.gz"), "browser_download_url": url, "digest": digest});
        let assets = ["ubuntu-x64", "ubuntu-arm64", "macos-x64", "macos-arm64"].map(asset);
        match exchange.path.as_str() {
            "/release" => exchange.json(200, &json!({"assets": assets})),
            "/archive" => exchange.bytes(200, "application/gzip", &archive),
            _ => exchange.bytes(200, "application/octet-stream", b"GGUF"),
        }
    });
    user.set("BID_LLAMA_RELEASE", format!("{url}/release"));
    user.set("HF_ENDPOINT", url);
    // Without Python nothing can be built from source.
    user.set("PATH", user.root.join("bin").display());
    requests
}

/// As after a download that had the right checksum.
fn have_model(user: &User) {
    std::fs::create_dir_all(user.home.join("models")).unwrap();
    user.file("bid/models/smollm3-3b.gguf", "GGUF");
}

#[test]
fn it_says_what_it_downloads_takes_only_the_pinned_model_sets_up_local_and_downloads_nothing_twice() {
    let mut user = User::new();
    let requests = mirror(&mut user, true);
    let said = user.text(&["model", "pull"]);
    assert_has(
        &said,
        &["Downloading", "/archive", "4965cb60b150737b68a0408c36aeefb65078f894/SmolLM3-Q4_K_M.gguf (4 B)"],
    );
    assert!(
        said.matches("checksum is wrong").count() == 2 && !user.home.join("models/smollm3-3b.gguf").exists(),
        "{said}"
    );
    have_model(&user);
    user.ok(&["model", "pull"]);
    let local = user.ok(&["config", "get", "executor.local"]);
    assert_eq!(std::fs::read(local["gguf"].text()).unwrap(), b"GGUF");
    assert!(local["llama_server"].text().ends_with("llama/llama-server"));
    user.ok(&["model", "pull"]);
    user.ok(&["model", "pull", "--if-needed"]);
    assert_eq!(requests.load(Ordering::Relaxed), 4);
    assert_has(&user.text(&["model", "pull", "--help"]), &["qwen2.5-coder-7b", "GB of memory. Not measured"]);
}

#[test]
fn a_release_with_the_wrong_checksum_is_not_used() {
    let mut user = User::new();
    mirror(&mut user, false);
    assert_has(&user.text(&["model", "pull"]), &["checksum is wrong", "error:"]);
    assert!(crate::support::files_under(&user.home).is_empty());
}

#[test]
fn a_server_that_the_user_has_chosen_is_kept() {
    let mut user = User::new();
    let requests = mirror(&mut user, true);
    user.configure("executor.local.endpoint", &user.env["HF_ENDPOINT"]);
    assert_eq!(user.ok(&["model", "pull", "--if-needed"])["endpoint"], user.env["HF_ENDPOINT"]);
    assert_eq!(requests.load(Ordering::Relaxed), 0);
}

/// Plays a llama-server that writes 10 tokens a second, or `SPEED` with speculation.
const TIMED_SERVER: &str = r#"#!PYTHON
import http.server, json, sys
class Server(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"timings": {"predicted_per_second": SPEED if "--spec-type" in sys.argv else 10}}).encode())
    do_POST = do_GET
if "--port" in sys.argv:
    http.server.HTTPServer(("127.0.0.1", int(sys.argv[sys.argv.index("--port") + 1])), Server).serve_forever()
"#;

#[test]
fn speculation_is_turned_on_only_where_it_measures_faster_and_doctor_suggests_it_elsewhere() {
    for (speed, is_on) in [("25", true), ("9", false)] {
        let mut user = User::new();
        if !user.borrow("python3") {
            return;
        }
        let python = user.root.join("bin/python3");
        user.program("llama-server", &TIMED_SERVER.replace("PYTHON", python.to_str().unwrap()).replace("SPEED", speed));
        mirror(&mut user, true);
        have_model(&user);
        user.ok(&["model", "pull"]);
        assert_eq!(user.ok(&["config", "get", "executor.local"])["server_args"][0] == "--spec-type", is_on);
        assert_eq!(user.text(&["doctor"]).contains("--spec-type ngram-simple"), !is_on);
    }
    let (user, _model) = crate::support::model::start();
    assert_has(&user.text(&["doctor"]), &["faster with --spec-type"]);
}
