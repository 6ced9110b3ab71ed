//! Getting a model: a published GGUF, else one converted here from the publisher's own weights.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use bid_core::{Code, IoContext, Result, create_private_dir};

use super::catalog::{ModelSource, Pinned, Weights};
use super::{download, say, tools};

const CONVERTER: &str = include_str!("../../make_gguf.py");
/// The newest numpy that runs on Python 3.10 has no build for the newest Python, so it has a range.
const CONVERTER_NEEDS: [&str; 2] = ["gguf==0.19.0", "numpy>=2.2.6,<=2.4.6"];

async fn fetch(repository: &str, (name, sha256): Pinned, target: &Path) -> Result<()> {
    let hub = std::env::var("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
    download::file(&format!("{}/{repository}/{name}", hub.trim_end_matches('/')), target, sha256).await
}

impl ModelSource {
    pub(crate) async fn provide(&self, folder: &Path, server: &Path) -> Result<PathBuf> {
        let gguf = folder.join(format!("{}.gguf", self.name));
        if gguf.exists() {
            say(format!("Using {}", gguf.display()));
            return Ok(gguf);
        }
        let (repository, file) = self.published;
        let weights = match (fetch(repository, file, &gguf).await, &self.weights) {
            (Err(error), Some(weights)) if error.code == Code::DownloadFailed => {
                say(format!("No published GGUF: {error}\nConverting the publisher's weights."));
                weights
            }
            (result, _) => return result.map(|()| gguf),
        };
        let work = folder.join(self.name);
        create_private_dir(&work)?;
        for file in weights.files.iter().filter(|(name, _)| !work.join(name).exists()) {
            fetch(weights.repository, *file, &work.join(file.0)).await?;
        }
        fs::rename(weights.convert(folder, &work, server)?, &gguf).at("write", &gguf)?;
        fs::remove_dir_all(&work).at("remove", &work)?;
        Ok(gguf)
    }
}

impl Weights {
    fn convert(&self, folder: &Path, work: &Path, server: &Path) -> Result<PathBuf> {
        const HINT: &str = "Converting the default model needs about 15 GB of free disk space for a while.";
        let (python, full, quantized) = (
            tools::python_with(folder, &CONVERTER_NEEDS)?.join("python"),
            work.join("full.gguf"),
            work.join("small.gguf"),
        );
        say("Converting to GGUF");
        tools::run_quietly(Command::new(python).args(["-c", CONVERTER]).arg(work).arg(&full), HINT)?;
        let quantizer = server.canonicalize().at("find", server)?.with_file_name("llama-quantize");
        if !quantizer.exists() {
            say("There is no llama-quantize beside llama-server, so the model stays at full size.");
            return Ok(full);
        }
        say(format!("Quantizing to {}", self.quantization));
        tools::run_quietly(Command::new(quantizer).arg(&full).arg(&quantized).arg(self.quantization), HINT)
            .map(|()| quantized)
    }
}
