//! Where things are on this machine: the user's folders, this program, agents and model servers.

use std::path::PathBuf;

use bid_adapters::model::Endpoint;
use bid_adapters::process::Invocation;
use bid_core::config::{Agent, AgentKind, Config, Variables};
use bid_core::{Code, Error, Home, Result};

/// Where llama.cpp, Ollama, LM Studio and vLLM listen unless told otherwise.
const USUAL_PORTS: &str = "8080,11434,1234,8000";

pub struct Machine {
    pub home: Home,
    pub user: PathBuf,
    pub bidctl: PathBuf,
}

/// An agent that can dispatch tasks.
pub struct Host {
    pub name: &'static str,
    pub kind: AgentKind,
    pub folder: PathBuf,
    /// The file that lists its MCP servers.
    pub config: PathBuf,
    pub program: Option<PathBuf>,
}

impl Host {
    pub fn skill(&self) -> PathBuf {
        self.folder.join("skills/bid/SKILL.md")
    }
}

fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).and_then(|value| std::path::absolute(value).ok())
}

impl Machine {
    pub fn find(home: Home) -> Result<Self> {
        let user = variable("HOME").ok_or_else(|| Error::new(Code::InvalidSetting, "HOME is not set", "Set it."))?;
        let this = std::env::current_exe().and_then(|path| path.canonicalize()).map_err(Error::internal)?;
        // A package manager's link stays put across upgrades, and the file behind it does not.
        let link = which::which("bidctl")
            .ok()
            .filter(|link| link.is_absolute() && link.canonicalize().is_ok_and(|real| real == this));
        Ok(Self { home, user, bidctl: link.unwrap_or(this) })
    }

    pub fn folder(&self, named_by: &str, usual: &str) -> PathBuf {
        variable(named_by).unwrap_or_else(|| self.user.join(usual))
    }

    /// What must be set for another process to find the same Runner.
    pub fn whereabouts(&self) -> Vec<(&'static str, String)> {
        let names = ["BID_HOME", "BID_RUNNER_SPOOL", "AGENTBC_RUNNER_SPOOL", "XDG_CONFIG_HOME", "XDG_DATA_HOME"];
        names.into_iter().filter_map(|name| Some((name, variable(name)?.to_string_lossy().into_owned()))).collect()
    }

    /// Those that have a program or a config folder.
    pub fn hosts(&self, config: &Config) -> Vec<Host> {
        let variables = Variables::of_submitter(config);
        let (codex, hermes) =
            (self.folder("CODEX_HOME", ".codex"), active_profile(self.folder("HERMES_HOME", ".hermes")));
        let hosts = [
            ("codex", AgentKind::Codex, codex.join("config.toml"), codex),
            (
                "claude",
                AgentKind::Claude,
                self.folder("CLAUDE_CONFIG_DIR", "").join(".claude.json"),
                self.folder("CLAUDE_CONFIG_DIR", ".claude"),
            ),
            ("hermes", AgentKind::Hermes, hermes.join("config.yaml"), hermes),
        ];
        let host = |(name, kind, config_file, folder)| {
            let program =
                config.executor(name, &variables).ok().and_then(|executor| program_of(executor.agent()?, &variables));
            Host { name, kind, folder, config: config_file, program }
        };
        hosts.into_iter().map(host).filter(|host| host.program.is_some() || host.folder.is_dir()).collect()
    }
}

/// The folder that Hermes really uses, which is another once `hermes profile use` has chosen one.
fn active_profile(root: PathBuf) -> PathBuf {
    let name = std::fs::read_to_string(root.join("active_profile")).unwrap_or_default();
    let profile = root.join("profiles").join(name.trim().to_lowercase());
    if ["", "default"].contains(&name.trim()) || !profile.is_dir() { root } else { profile }
}

/// As a task submitted from here would find it.
pub fn on_path(program: &str, variables: &Variables) -> Option<PathBuf> {
    Invocation { argv: vec![program.into()], cwd: "/".into(), env: variables.clone(), stdin: String::new() }
        .program()
        .ok()
}

pub fn program_of(agent: &Agent, variables: &Variables) -> Option<PathBuf> {
    on_path(&agent.argv[0], variables)
}

/// The first model server that answers on this machine, and a model that it has.
pub async fn model_server() -> Option<(String, String)> {
    let ports = std::env::var("BID_SERVER_PORTS").unwrap_or(USUAL_PORTS.into());
    for port in ports.split(',').filter_map(|port| port.trim().parse::<u16>().ok()) {
        let endpoint = Endpoint::new(&format!("http://127.0.0.1:{port}"), Default::default(), "", None).ok()?;
        if let Some(model) = endpoint.identify(None).await.models.into_iter().find(|model| !model.contains("embed")) {
            return Some((endpoint.chat, model));
        }
    }
    None
}
