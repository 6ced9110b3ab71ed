//! One command for several tasks.

use std::process::ExitCode;

use bid_core::{Result, TaskRef};
use serde::Serialize;
use serde_json::json;

use crate::output::Output;

/// Acts on each task in turn. One that fails does not hold up the rest. With `--json`, several give an array.
pub async fn for_each<T: Serialize>(
    ids: &[String],
    output: Output,
    act: impl AsyncFn(&str) -> Result<T>,
    render: impl Fn(&T) -> String,
) -> Result<ExitCode> {
    if let [only] = ids {
        return output.show(&act(only).await?, render).map(|()| ExitCode::SUCCESS);
    }
    ids.iter().try_for_each(|id| id.parse::<TaskRef>().map(drop))?;
    let (mut results, mut code) = (Vec::new(), ExitCode::SUCCESS);
    for id in ids {
        let result = act(id).await;
        if result.is_err() {
            code = ExitCode::FAILURE;
        }
        match result {
            Ok(value) if output.json => results.push(json!(value)),
            Ok(value) => output.show(&value, &render)?,
            Err(error) if output.json => results.push(json!({"id": id, "error": error})),
            Err(error) => drop(output.fail(&error)),
        }
    }
    if output.json {
        output.show(&results, |_| String::new())?;
    }
    Ok(code)
}
