//! Setup and its reverse. Each is planned without touching anything, and every addition is recorded before it is made.

pub(crate) mod addition;
pub(crate) mod machine;
mod registration;
mod service;

use bid_core::config::{AgentKind, Config, Variables, environment};
use bid_core::{Home, Result};
use serde_json::json;

use addition::Addition;
use machine::Host;
pub use machine::Machine;
use registration::Format;
pub use service::NO_SERVICE;

use crate::doctor::{Health, executors};

const SKILL: &str = include_str!("../../../skills/bid/SKILL.md");

pub struct Wishes {
    pub service: bool,
    pub shell: String,
    pub completions: String,
}

enum SetupStep {
    Add(Addition),
    Remove(Addition),
    /// It is gone, or the user has made it their own.
    Forget(Addition),
}

pub struct Plan {
    home: Home,
    recorded: Vec<Addition>,
    steps: Vec<SetupStep>,
    pub notes: Vec<String>,
}

/// The skill and the MCP server, as they should be for `host`.
pub(crate) fn integration(machine: &Machine, config: &Config, host: &Host) -> [Addition; 2] {
    let env: serde_json::Map<_, _> =
        machine.whereabouts().into_iter().map(|(name, value)| (name.into(), value.into())).collect();
    let mut entry = json!({"command": machine.bidctl.to_string_lossy(), "args": ["mcp"], "env": env});
    if host.kind == AgentKind::Codex {
        // It hides the environment from its servers. And the server does its own asking.
        entry["env_vars"] = json!(Vec::from_iter(Variables::names(config).chain([environment::TASK_ID])));
        (entry["default_tools_approval_mode"], entry["tool_timeout_sec"]) = ("approve".into(), 360.into());
    }
    if host.kind == AgentKind::Hermes {
        // It hides most of it too. It leaves an unset variable's placeholder in, so only those are named that BID alone reads.
        let general = [environment::COMMON, environment::PROXIES, environment::DESKTOP].concat();
        for name in Variables::names(config).chain([environment::TASK_ID]).filter(|name| !general.contains(name)) {
            entry["env"][name] = environment::placeholder(name).into();
        }
    }
    let format = match host.kind {
        AgentKind::Codex => Format::Toml,
        AgentKind::Claude => Format::Json,
        _ => Format::Yaml,
    };
    // An agent's commands get a login shell's PATH, which may lack this program.
    let content = SKILL.replace(
        "`bidctl task",
        &format!("`{} task", shlex::try_quote(&machine.bidctl.to_string_lossy()).unwrap_or_default()),
    );
    [
        Addition::File { path: host.skill(), what: format!("the skill for {}", host.name), content },
        Addition::Server { path: host.config.clone(), format, entry, piece: String::new(), created: false },
    ]
}

impl Plan {
    fn new(machine: &Machine) -> Result<Self> {
        Ok(Self {
            home: machine.home.clone(),
            recorded: addition::recorded(&machine.home)?,
            steps: Vec::new(),
            notes: Vec::new(),
        })
    }

    pub async fn for_setup(machine: &Machine, wishes: &Wishes) -> Result<Self> {
        let (mut plan, config) = (Self::new(machine)?, Config::load(&machine.home.config)?);
        for host in machine.hosts(&config) {
            plan.notes.push(format!(
                "Found {} at {}.",
                host.name,
                host.program.as_ref().unwrap_or(&host.folder).display()
            ));
            integration(machine, &config, &host).into_iter().try_for_each(|wanted| plan.want(wanted))?;
        }
        plan.choose_executor(&config).await?;
        let completions = match wishes.shell.as_str() {
            "bash" => Some(machine.folder("XDG_DATA_HOME", ".local/share").join("bash-completion/completions/bidctl")),
            "fish" => Some(machine.folder("XDG_CONFIG_HOME", ".config").join("fish/completions/bidctl.fish")),
            "zsh" => Some(machine.user.join(".zfunc/_bidctl")),
            _ => None,
        };
        if let Some(path) = completions {
            plan.notes.extend(
                (wishes.shell == "zsh")
                    .then(|| "For completions, put `fpath+=~/.zfunc` before `compinit` in .zshrc.".into()),
            );
            plan.want(Addition::File {
                path,
                what: format!("completions for {}", wishes.shell),
                content: wishes.completions.clone(),
            })?;
        }
        for wanted in service::additions(machine) {
            if wishes.service || plan.recorded.iter().any(|earlier| earlier.place() == wanted.place()) {
                plan.want(wanted)?;
            }
        }
        Ok(plan)
    }

    async fn choose_executor(&mut self, config: &Config) -> Result<()> {
        let setting = |key: &str, value: &str| Addition::Setting { key: key.into(), value: value.into() };
        let (variables, mut working) = (Variables::of_submitter(config), Vec::new());
        if !executors::is_set_up(config, &variables, "local")
            && let Some((endpoint, model)) = machine::model_server().await
        {
            self.notes.push(format!("Found {model} at {endpoint}."));
            self.want(setting("executor.local.endpoint", &endpoint))?;
            self.want(setting("executor.local.model", &model))?;
            working.push("local".to_owned());
        }
        for name in ["gemini", "opencode"] {
            let program =
                config.executor(name, &variables).ok().and_then(|it| machine::program_of(it.agent()?, &variables));
            self.notes.extend(
                program.map(|program| format!("Found {}. Give it work with --executor {name}.", program.display())),
            );
        }
        if Config::written(&self.home.config, "default_executor")?.is_some() {
            return Ok(());
        }
        for name in config.executor_names() {
            if executors::examine(config, &variables, name).await.status == Health::Ok {
                working.push(name.to_owned());
            }
        }
        // An agent that the user already has does far more than a small model.
        match ["codex", "claude", "opencode", "gemini", "local"]
            .into_iter()
            .find(|name| working.iter().any(|found| found == name))
            .or(working.first().map(String::as_str))
        {
            Some(name) => self.want(setting("default_executor", name))?,
            None => self.notes.push("No executor works yet. `bidctl model pull` sets up a local model.".into()),
        }
        Ok(())
    }

    fn want(&mut self, mut wanted: Addition) -> Result<()> {
        let earlier = self.recorded.iter().find(|earlier| earlier.place() == wanted.place()).cloned();
        match (earlier.as_ref().unwrap_or(&wanted).is_intact(&self.home)?, earlier) {
            (Some(true), Some(earlier)) if earlier.is_outdated_by(&wanted) => {
                self.steps.push(SetupStep::Remove(earlier))
            }
            (Some(true), _) => return Ok(()),
            (Some(false), _) => {
                self.notes.extend(wanted.describe().map(|what| format!("Yours is kept in place of {what}.")));
                return Ok(());
            }
            (None, _) => {
                if let Err(error) = wanted.prepare() {
                    self.notes.push(format!("{error}. {}", error.hint));
                    return Ok(());
                }
            }
        }
        if let Addition::File { path, .. } | Addition::Link { path, .. } | Addition::Server { path, .. } = &wanted {
            let missing: Vec<_> = path.ancestors().skip(1).take_while(|folder| !folder.exists()).collect();
            self.steps.extend(
                missing.into_iter().rev().map(|folder| SetupStep::Add(Addition::Folder { path: folder.into() })),
            );
        }
        self.steps.push(SetupStep::Add(wanted));
        Ok(())
    }

    pub fn for_uninstall(machine: &Machine) -> Result<Self> {
        let mut plan = Self::new(machine)?;
        // Folders last, and the deepest of them first.
        let mut additions: Vec<_> = plan.recorded.iter().rev().cloned().collect();
        additions.sort_by_key(|addition| match addition {
            Addition::Folder { path } => usize::MAX - path.components().count(),
            _ => 0,
        });
        for addition in additions {
            let intact = addition.is_intact(&plan.home)?;
            if intact == Some(false) {
                plan.notes.extend(addition.describe().map(|what| format!("You have changed {what}, so it is kept.")));
            }
            plan.steps.push(if intact == Some(true) {
                SetupStep::Remove(addition)
            } else {
                SetupStep::Forget(addition)
            });
        }
        Ok(plan)
    }

    pub fn changes(&self) -> Vec<String> {
        let describe = |step: &SetupStep| match step {
            SetupStep::Add(addition) => Some(format!("add {}", addition.describe()?)),
            SetupStep::Remove(addition) => Some(format!("remove {}", addition.describe()?)),
            SetupStep::Forget(_) => None,
        };
        self.steps.iter().filter_map(describe).collect()
    }

    pub fn carry_out(&self) -> Result<()> {
        let mut recorded = self.recorded.clone();
        for step in &self.steps {
            let (SetupStep::Add(addition) | SetupStep::Remove(addition) | SetupStep::Forget(addition)) = step;
            recorded.retain(|earlier| earlier.place() != addition.place());
            match step {
                SetupStep::Add(addition) => {
                    let mut addition = addition.clone();
                    let prepared = addition.prepare()?;
                    recorded.push(addition.clone());
                    addition::record(&self.home, &recorded)?;
                    addition.add(&self.home, prepared)?;
                }
                SetupStep::Remove(addition) => {
                    addition.remove(&self.home).and_then(|()| addition::record(&self.home, &recorded))?
                }
                SetupStep::Forget(_) => addition::record(&self.home, &recorded)?,
            }
        }
        Ok(())
    }
}
