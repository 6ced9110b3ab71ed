//! Getting a model: a published GGUF, else one converted here from the publisher's own weights.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use bid_core::{Code, IoContext, Result, create_private_dir};
use serde::Deserialize;

use super::{download, say, tools};

pub struct ModelSource {
    pub name: &'static str,
    published: &'static str,
    weights: &'static str,
    sharded: bool,
    quantization: &'static str,
}

/// The first is the default. The second is too small to do tasks, and is for testing a setup.
pub const MODELS: [ModelSource; 2] = [
    ModelSource {
        name: "smollm3-3b",
        published: "ggml-org/SmolLM3-3B-GGUF/resolve/main/SmolLM3-Q4_K_M.gguf",
        weights: "HuggingFaceTB/SmolLM3-3B",
        sharded: true,
        quantization: "Q4_0",
    },
    ModelSource {
        name: "smollm2-135m",
        published: "unsloth/SmolLM2-135M-Instruct-GGUF/resolve/main/SmolLM2-135M-Instruct-Q8_0.gguf",
        weights: "HuggingFaceTB/SmolLM2-135M-Instruct",
        sharded: false,
        quantization: "Q8_0",
    },
];

const CONVERTER: &str = include_str!("../../make_gguf.py");
const INDEX: &str = "model.safetensors.index.json";

#[derive(Deserialize)]
struct Index {
    weight_map: BTreeMap<String, String>,
}

fn hub(path: &str) -> String {
    format!(
        "{}/{path}",
        std::env::var("HF_ENDPOINT").as_deref().unwrap_or("https://huggingface.co").trim_end_matches('/')
    )
}

impl ModelSource {
    pub(crate) async fn provide(&self, folder: &Path, server: &Path) -> Result<PathBuf> {
        let gguf = folder.join(format!("{}.gguf", self.name));
        if gguf.exists() {
            say(format!("Using {}", gguf.display()));
            return Ok(gguf);
        }
        match download::file(&hub(self.published), &gguf, None).await {
            Err(error) if error.code == Code::DownloadFailed => {
                say(format!("No published GGUF: {error}\nConverting the publisher's weights."))
            }
            result => return result.map(|()| gguf),
        }
        let work = folder.join(self.name);
        create_private_dir(&work)?;
        self.fetch_weights(&work).await?;
        fs::rename(self.convert(folder, &work, server)?, &gguf).at("write", &gguf)?;
        fs::remove_dir_all(&work).at("remove", &work)?;
        Ok(gguf)
    }

    async fn fetch_weights(&self, work: &Path) -> Result<()> {
        let url = |name: &str| hub(&format!("{}/resolve/main/{name}", self.weights));
        let mut names = BTreeSet::from(["config.json", "tokenizer.json", "tokenizer_config.json"].map(str::to_owned));
        if self.sharded {
            let shards = download::json::<Index>(&url(INDEX)).await?.weight_map.into_values();
            names.extend(shards.filter(|name| !name.contains('/')).chain(["chat_template.jinja".into()]));
        } else {
            names.insert("model.safetensors".into());
        }
        for name in names.iter().filter(|name| !work.join(name).exists()) {
            download::file(&url(name), &work.join(name), None).await?;
        }
        Ok(())
    }

    fn convert(&self, folder: &Path, work: &Path, server: &Path) -> Result<PathBuf> {
        const HINT: &str = "Converting the default model needs about 15 GB of free disk space for a while.";
        let (python, full, quantized) = (
            tools::python_with(folder, &["gguf", "numpy"])?.join("python"),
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
