//! `model pull`: llama.cpp, a model, and the config that names them.

mod catalog;
mod download;
mod llama;
mod model;
mod speculation;
mod tools;

use std::path::PathBuf;

use bid_core::config::{self, Backend, Config, Source, Variables};
use bid_core::{Code, Error, Home, Result, create_private_dir};
use serde::Serialize;

pub use catalog::MODELS;

/// What the `local` executor now uses.
#[derive(Serialize)]
pub struct Local {
    pub model: String,
    pub endpoint: Option<String>,
    pub gguf: Option<PathBuf>,
}

impl std::fmt::Display for Local {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let place =
            self.gguf.as_ref().map(|gguf| gguf.display().to_string()).or(self.endpoint.clone()).unwrap_or_default();
        write!(f, "The local executor uses {} at {place}", self.model)
    }
}

/// Each part is kept once it is complete, so an interrupted pull goes on from there.
pub async fn pull(home: &Home, name: &str, if_needed: bool) -> Result<Local> {
    let config = Config::load(&home.config)?;
    if if_needed && let Some(local) = already_available(home, &config).await? {
        return Ok(local);
    }
    let unknown = || {
        Error::new(Code::InvalidRequest, format!("there is no model {name}"), "`bidctl model pull --help` lists them.")
    };
    let model = MODELS.iter().find(|model| model.name == name).ok_or_else(unknown)?;
    let folder = home.models();
    create_private_dir(&folder)?;
    let server = llama::provide(&folder).await?;
    let gguf = model.provide(&folder, &server).await?;
    let (gguf_text, server_text) = (gguf.to_string_lossy(), server.to_string_lossy());
    let settings = [
        ("gguf", Some(&*gguf_text)),
        ("llama_server", Some(&*server_text)),
        ("model", Some(name)),
        ("endpoint", None),
        ("endpoints", None),
    ];
    set_local(home, &settings)?;
    // Arguments that are there already, be they the user's or an earlier pull's, stand.
    let env = Variables::of_submitter(&config).only(config::environment::COMMON);
    if Config::written(&home.config, "executor.local.server_args")?.is_none()
        && speculation::is_faster(&server, &gguf, &env).await
    {
        set_local(home, &[("server_args", Some(&format!("{:?}", bid_adapters::llama::SPECULATION)))])?;
    }
    Ok(Local { model: name.into(), endpoint: None, gguf: Some(gguf) })
}

async fn already_available(home: &Home, config: &Config) -> Result<Option<Local>> {
    let variables = Variables::of_submitter(config);
    let Backend::Model(model) = config.executor("local", &variables)?.backend else { return Ok(None) };
    let chosen = crate::doctor::executors::is_set_up(config, &variables, "local");
    match model.source {
        Source::Gguf(server) if server.gguf.exists() => {
            return Ok(Some(Local { model: model.name, endpoint: None, gguf: Some(server.gguf) }));
        }
        // The user's own choice stands, whether or not it is up just now.
        Source::Endpoint(url) if chosen => {
            return Ok(Some(Local { model: model.name, endpoint: Some(url), gguf: None }));
        }
        _ => {}
    }
    let Some((endpoint, model)) = crate::setup::machine::model_server().await else { return Ok(None) };
    set_local(home, &[("endpoint", Some(&endpoint)), ("model", Some(&model)), ("gguf", None)])?;
    Ok(Some(Local { model, endpoint: Some(endpoint), gguf: None }))
}

fn set_local(home: &Home, settings: &[(&str, Option<&str>)]) -> Result<()> {
    let keys: Vec<_> = settings.iter().map(|(key, _)| format!("executor.local.{key}")).collect();
    let changes: Vec<_> = keys.iter().zip(settings).map(|(key, (_, value))| (key.as_str(), *value)).collect();
    config::edit(&home.config, &changes)
}

/// Progress goes to standard error, which leaves standard output to the result.
fn say(text: impl std::fmt::Display) {
    eprintln!("{text}");
}
