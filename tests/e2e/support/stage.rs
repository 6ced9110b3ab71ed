//! The real agents, set up against the scripted API. Each gets an empty environment, a throwaway home,
//! a dummy key and only a loopback network.

use std::fs;
use std::path::Path;

use serde_json::json;

use super::providers::Step::Say;
use super::providers::{Provider, Step};
use super::{User, tools};

pub struct Stage {
    pub user: User,
    pub provider: Provider,
}

pub fn stage() -> Option<Stage> {
    let tools = tools::installed("the real agents")?;
    if !tools::enter_loopback_namespace() {
        return None;
    }
    // Codex's sandbox lets commands write anywhere in /tmp.
    let (mut user, provider) = (User::under(Path::new("/var/tmp")), Provider::start());
    for agent in ["codex", "claude", "opencode", "gemini"] {
        user.link(&tools.join("agents/node_modules/.bin").join(agent), agent);
    }
    user.link(&tools.join("hermes/bin/hermes"), "hermes");
    user.borrow("node");
    let url = &provider.url;
    let codex = format!(
        "model = 'mock-model'\nmodel_provider = 'mock'\ncheck_for_update_on_startup = false\nanalytics.enabled = false
        features.plugins = false\n[model_providers.mock]\nname = 'mock'\nbase_url = '{url}/v1'\nwire_api = 'responses'
        env_key = 'OPENAI_API_KEY'\nrequest_max_retries = 0\nstream_max_retries = 0"
    );
    let hermes = json!({
        "model": {"provider": "custom", "default": "mock-model", "base_url": format!("{url}/v1"), "api_key": "dummy",
            "context_length": 200_000},
        "security": {"tirith_enabled": false, "allow_lazy_installs": false},
        "model_catalog": {"enabled": false}, "agent": {"api_max_retries": 1},
        // On a busy machine it would start without its MCP servers.
        "mcp_discovery_timeout": 60,
    });
    let mock = json!({"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": format!("{url}/v1"), "apiKey": "dummy"},
        "models": {"usual": {}, "chosen": {}}});
    let opencode = json!({"model": "mock/usual", "autoupdate": false, "provider": {"mock": mock}});
    let gemini =
        json!({"security": {"auth": {"selectedType": "gemini-api-key"}}, "privacy": {"usageStatisticsEnabled": false}});
    user.sh("mkdir -p ~/.codex ~/.hermes ~/.gemini ~/.config/opencode");
    user.file("home/.config/opencode/opencode.json", opencode.to_string());
    user.file("home/.gemini/settings.json", gemini.to_string());
    fs::write(user.root.join("home/.codex/config.toml"), codex).unwrap();
    let hermes: String = hermes.as_object().unwrap().iter().map(|(key, value)| format!("{key}: {value}\n")).collect();
    fs::write(user.root.join("home/.hermes/config.yaml"), hermes).unwrap();
    let scratch = user.env["HOME"].clone();
    let variables = [
        ("OPENAI_API_KEY", "dummy"),
        ("ANTHROPIC_API_KEY", "dummy"),
        ("ANTHROPIC_BASE_URL", url),
        ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
        ("CLAUDE_CODE_MAX_RETRIES", "0"),
        ("CLAUDE_CODE_TMPDIR", &scratch),
        ("DISABLE_AUTOUPDATER", "1"),
        ("OPENCODE_DISABLE_MODELS_FETCH", "1"),
        ("GEMINI_API_KEY", "dummy"),
        ("GOOGLE_GEMINI_BASE_URL", url),
    ];
    variables.iter().for_each(|(name, value)| user.set(name, value));
    Some(Stage { user, provider })
}

pub fn marker(id: &str, summary: &str, question: Option<&str>) -> Step {
    let (state, status) = if question.is_some() { ("input_required", "blocked") } else { ("completed", "done") };
    let marker = json!({"version": 1, "task_id": id, "final_state": state, "summary": summary,
        "step_results": [{"id": 1, "status": status}], "input": {"type": "message", "question": question}});
    Say(format!("Some words.\nBID_FINAL_CALLBACK: {marker}"))
}
