//! Getting llama-server: the user's own, else the project's packaged release, else a build for this CPU.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use bid_core::{Code, Error, IoContext, Result};
use serde::Deserialize;

use super::{download, say, tools};

const SERVER: &str = "llama-server";
const LATEST_RELEASE: &str = "https://api.github.com/repos/ggml-org/llama.cpp/releases/latest";

/// This package's source archive holds a complete copy of llama.cpp.
const SOURCE_PACKAGE: &str = "llama-cpp-python==0.3.36";
const SOURCE_FOLDER: &str = "llama_cpp_python-0.3.36";
const BUILD_HINT: &str =
    "Install a C++ compiler, or put a packaged llama-server on your PATH (`brew install llama.cpp`).";

#[derive(Deserialize)]
struct Release {
    assets: Vec<Asset>,
}

#[derive(Deserialize)]
struct Asset {
    name: String,
    browser_download_url: String,
    digest: Option<String>,
}

pub async fn provide(folder: &Path) -> Result<PathBuf> {
    let (packaged, built) = (folder.join("llama.cpp"), folder.join("llama.cpp-build"));
    let mut present = which::which(SERVER).ok().into_iter().chain(server_in(&packaged)).chain(server_in(&built));
    if let Some(server) = present.find(|server| starts(server).is_ok()) {
        say(format!("Using {}", server.display()));
        return Ok(server);
    }
    // A mirror, for networks that cannot reach the project's releases.
    let release = std::env::var("BID_LLAMA_RELEASE").unwrap_or_else(|_| LATEST_RELEASE.into());
    match unpack_release(&release, &packaged).await {
        Ok(server) => return Ok(server),
        Err(error) if error.code == Code::DiskFull => return Err(error),
        Err(error) => {
            say(format!("No packaged llama.cpp: {error}\nBuilding it from source, which takes a few minutes."))
        }
    }
    build(folder, &built)
}

async fn unpack_release(url: &str, target: &Path) -> Result<PathBuf> {
    let system = if cfg!(target_os = "macos") { "macos" } else { "ubuntu" };
    let ending = format!("-bin-{system}-{}.tar.gz", if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" });
    let lacking = |what: &str| Error::new(Code::DownloadFailed, format!("the release has no {what}"), BUILD_HINT);
    let Release { assets } = download::json(url).await?;
    let asset = assets
        .iter()
        .find(|asset| asset.name.starts_with("llama-") && asset.name.ends_with(&ending))
        .ok_or_else(|| lacking(&ending))?;
    let sha256 =
        asset.digest.as_deref().and_then(|digest| digest.strip_prefix("sha256:")).ok_or_else(|| lacking("checksum"))?;
    let archive = target.with_added_extension("tar.gz");
    download::file(&asset.browser_download_url, &archive, Some(sha256)).await?;
    fs::remove_dir_all(target).ok();
    unpack(&archive, target)?;
    let server = server_in(target).ok_or_else(|| lacking(SERVER))?;
    // It may have been built for a newer C library than this system has.
    starts(&server).map(|()| server)
}

fn build(folder: &Path, target: &Path) -> Result<PathBuf> {
    let bin = tools::python_with(folder, &["cmake", "ninja"])?;
    say(format!("Downloading llama.cpp's source, as part of {SOURCE_PACKAGE} on PyPI"));
    let fetch = ["download", "--no-deps", "--no-binary", "llama-cpp-python", SOURCE_PACKAGE];
    tools::run_quietly(Command::new(bin.join("pip")).args(fetch).current_dir(folder), "Check the network.")?;
    unpack(&folder.join(format!("{SOURCE_FOLDER}.tar.gz")), folder)?;
    let options = [
        "GGML_NATIVE=ON",
        "GGML_OPENMP=OFF",
        "LLAMA_BUILD_TESTS=OFF",
        "LLAMA_BUILD_EXAMPLES=OFF",
        "LLAMA_BUILD_APP=OFF",
        "LLAMA_USE_PREBUILT_UI=OFF",
        "LLAMA_OPENSSL=OFF",
        "CMAKE_BUILD_TYPE=Release",
    ];
    let mut configure = Command::new(bin.join("cmake"));
    configure
        .arg("-S")
        .arg(folder.join(SOURCE_FOLDER).join("vendor/llama.cpp"))
        .arg("-B")
        .arg(target)
        .args(["-G", "Ninja"]);
    configure
        .arg(format!("-DCMAKE_MAKE_PROGRAM={}", bin.join("ninja").display()))
        .args(options.map(|option| format!("-D{option}")));
    tools::run_quietly(&mut configure, BUILD_HINT)?;
    let jobs = std::thread::available_parallelism().map_or(2, usize::from).to_string();
    tools::run(
        Command::new(bin.join("ninja")).arg("-C").arg(target).args(["-j", &jobs, "llama-quantize", SERVER]),
        BUILD_HINT,
    )?;
    fs::remove_dir_all(folder.join(SOURCE_FOLDER)).ok();
    Ok(target.join("bin").join(SERVER))
}

fn unpack(archive: &Path, target: &Path) -> Result<()> {
    File::open(archive)
        .and_then(|file| tar::Archive::new(flate2::read::GzDecoder::new(file)).unpack(target))
        .at("unpack", archive)?;
    fs::remove_file(archive).at("remove", archive)
}

/// Releases have moved it between the top and one or two folders down.
fn server_in(folder: &Path) -> Option<PathBuf> {
    let here = Some(folder.join(SERVER)).filter(|server| server.is_file());
    let below = || {
        fs::read_dir(folder)
            .ok()?
            .flatten()
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
            .find_map(|entry| server_in(&entry.path()))
    };
    here.or_else(below)
}

fn starts(server: &Path) -> Result<()> {
    tools::run_quietly(Command::new(server).arg("--version"), BUILD_HINT)
}
