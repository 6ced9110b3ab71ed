use bid_core::config::{self, Config};
use bid_core::{Code, Error, Home, Result};
use serde_json::{Value, json};

use crate::args::ConfigCommand;
use crate::client::Client;
use crate::output::Output;

pub async fn run(client: &Client, command: Option<ConfigCommand>, output: Output) -> Result<()> {
    let home = &client.home;
    let key = match command.unwrap_or(ConfigCommand::Show) {
        ConfigCommand::Path => {
            return output.show(&json!({"path": home.config}), |_| home.config.display().to_string());
        }
        ConfigCommand::Show => return output.show(&Config::load(&home.config)?.effective()?, ToString::to_string),
        ConfigCommand::Get { key } => {
            let hint = "`bidctl config show` lists what is set, and docs/configuration.md the executors' defaults.";
            let value = value_of(home, &key)?
                .ok_or_else(|| Error::new(Code::InvalidSetting, format!("{key} is not set"), hint))?;
            return output.show(&value, |value| value.as_str().map_or_else(|| value.to_string(), str::to_owned));
        }
        ConfigCommand::Set { key, value } => config::edit(&home.config, &[(&key, Some(&value))]).map(|()| key)?,
        ConfigCommand::Unset { key } => config::unset(&home.config, &key).map(|()| key)?,
    };
    if key.starts_with("triggers") && client.connect()?.is_some() {
        // Listing them has the Runner open, move or close its port.
        client.get::<Value>("/v1/triggers").await?;
    }
    let value = value_of(home, &key)?;
    output.show(&json!({"key": key, "value": value}), |_| {
        value.as_ref().map_or(format!("{key} is not set"), |value| format!("{key} = {value}"))
    })
}

fn value_of(home: &Home, key: &str) -> Result<Option<Value>> {
    let all = json!(Config::load(&home.config)?.effective()?);
    Ok(key.split('.').try_fold(&all, |table, name| table.get(name)).cloned())
}
