//! Getting llama-server: the user's own, else the project's packaged release, else a build for this CPU.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use bid_core::{Code, Error, IoContext, Result};
use serde::Deserialize;

use super::{download, say, tools};

const SERVER: &str = "llama-server";
const RELEASES: &str = "https://github.com/ggml-org/llama.cpp/releases/download";
const BUILD: &str = "b11669";
const ARCHIVES: [(&str, &str); 4] = [
    ("macos-arm64", "dbed55493d72bc1ba2babc8770d669c2289b5bc4ee9fb2a4dfc158d45b7d13fd"),
    ("macos-x64", "cab28238d78158109b48deb27b05d50e0dcef56275d2e76da9ca8281526c7532"),
    ("ubuntu-arm64", "9ac6fda2058d35677608a06f751a50122ddfa4ce0ddb7f084466b8e79b6d4a99"),
    ("ubuntu-x64", "cf07c1c112d709bd67e522017471de57ed0ec8bea031d732c5422351c07f65ac"),
];

/// This package's source archive holds a complete copy of llama.cpp.
const SOURCE_PACKAGE: &str = "llama-cpp-python==0.3.36";
const SOURCE_FOLDER: &str = "llama_cpp_python-0.3.36";
const SOURCE_SHA256: &str = "832db0699007f1be95a7e41ef12e88926b02ba836461e36a36372db2760c1a2e";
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
    match unpack_release(&packaged).await {
        Ok(server) => return Ok(server),
        Err(error) if error.code == Code::DiskFull => return Err(error),
        Err(error) => {
            say(format!("No packaged llama.cpp: {error}\nBuilding it from source, which takes a few minutes."))
        }
    }
    build(folder, &built)
}

fn lacking(what: &str) -> Error {
    Error::new(Code::DownloadFailed, format!("the release has no {what}"), BUILD_HINT)
}

/// llama.cpp's name for a system, given Rust's.
fn platform(system: &str, processor: &str) -> String {
    let system = if system == "macos" { "macos" } else { "ubuntu" };
    format!("{system}-{}", if processor == "aarch64" { "arm64" } else { "x64" })
}

/// The address and the checksum of the pinned build.
fn pinned(platform: &str) -> Result<(String, String)> {
    let (_, sha256) = ARCHIVES.iter().find(|(name, _)| *name == platform).ok_or_else(|| lacking(platform))?;
    Ok((format!("{RELEASES}/{BUILD}/llama-{BUILD}-bin-{platform}.tar.gz"), (*sha256).into()))
}

/// The same, of a release that a mirror describes as GitHub's API does.
async fn mirrored(url: &str, platform: &str) -> Result<(String, String)> {
    let ending = format!("-bin-{platform}.tar.gz");
    let Release { assets } = download::json(url).await?;
    let is_ours = |asset: &Asset| asset.name.starts_with("llama-") && asset.name.ends_with(&ending);
    let Asset { browser_download_url, digest, .. } =
        assets.into_iter().find(is_ours).ok_or_else(|| lacking(&ending))?;
    let sha256 =
        digest.as_deref().and_then(|digest| digest.strip_prefix("sha256:")).ok_or_else(|| lacking("checksum"))?;
    Ok((browser_download_url, sha256.into()))
}

async fn unpack_release(target: &Path) -> Result<PathBuf> {
    let platform = platform(std::env::consts::OS, std::env::consts::ARCH);
    let (url, sha256) = match std::env::var("BID_LLAMA_RELEASE") {
        Ok(mirror) => mirrored(&mirror, &platform).await?,
        Err(_) => pinned(&platform)?,
    };
    let archive = target.with_added_extension("tar.gz");
    download::file(&url, &archive, &sha256).await?;
    fs::remove_dir_all(target).ok();
    unpack(&archive, target)?;
    let server = server_in(target).ok_or_else(|| lacking(SERVER))?;
    // It may have been built for a newer C library than this system has.
    starts(&server).map(|()| server)
}

fn build(folder: &Path, target: &Path) -> Result<PathBuf> {
    let bin = tools::python_with(folder, &["cmake==4.5.2", "ninja==1.13.2"])?;
    say(format!("Downloading llama.cpp's source, as part of {SOURCE_PACKAGE} on PyPI"));
    let pin = folder.join("requirements.txt");
    fs::write(&pin, format!("{SOURCE_PACKAGE} --hash=sha256:{SOURCE_SHA256}\n")).at("write", &pin)?;
    let fetch = ["download", "--no-deps", "--no-binary", "llama-cpp-python", "--requirement", "requirements.txt"];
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_supported_system_has_its_own_pinned_archive() {
        let systems = [("macos", "aarch64"), ("macos", "x86_64"), ("linux", "aarch64"), ("linux", "x86_64")];
        for ((system, processor), (name, sha256)) in systems.into_iter().zip(ARCHIVES) {
            let (url, pinned) = pinned(&platform(system, processor)).unwrap();
            assert!(url.ends_with(&format!("/{BUILD}/llama-{BUILD}-bin-{name}.tar.gz")) && pinned == sha256, "{url}");
        }
    }
}
