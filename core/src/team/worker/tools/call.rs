//! The Worker's tools, and reading a call to one.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::model::{Tool, ToolCall};
use crate::schema;
use crate::team::worker::protocol::clean_path;

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Call {
    Read {
        path: String,
        #[serde(default)]
        from_line: usize,
    },
    Find {
        text: String,
    },
    List {
        folder: Option<String>,
    },
    Edit {
        path: String,
        #[serde(default)]
        old: String,
        new: String,
    },
    Run {
        argv: Vec<String>,
    },
}

pub fn tools() -> Vec<Tool> {
    let text = || json!({"type": "string"});
    let tool = |name: &str, description: &str, properties: Vec<(&str, Value)>, required: &[&str]| {
        let mut schema = schema::object(properties);
        schema["required"] = json!(required);
        Tool { name: name.into(), description: description.into(), schema }
    };
    vec![
        tool(
            "read",
            "Show a file, or a long one from a line on.",
            vec![("path", text()), ("from_line", json!({"type": "integer"}))],
            &["path"],
        ),
        tool("find", "List the lines of all files that hold this exact text.", vec![("text", text())], &["text"]),
        tool("list", "List a folder's files, with the names that they define.", vec![("folder", text())], &[]),
        tool(
            "edit",
            "Replace the text `old`, which must occur once in the file, with `new`. An empty `old` writes the whole file.",
            vec![("path", text()), ("old", text()), ("new", text())],
            &["path", "old", "new"],
        ),
        tool(
            "run",
            "Run one program with its arguments, in the project.",
            vec![("argv", json!({"type": "array", "items": text()}))],
            &["argv"],
        ),
    ]
}

impl Call {
    pub fn read(call: &ToolCall) -> Result<Self, String> {
        let invalid = |problem: String| format!("That call is not valid: {problem}");
        let tagged = json!({&call.name: call.read().map_err(invalid)?});
        Ok(match serde_json::from_value(tagged).map_err(|error| invalid(error.to_string()))? {
            Self::Read { path, from_line } => Self::Read { path: clean_path(&path)?, from_line },
            Self::Edit { path, old, new } => Self::Edit { path: clean_path(&path)?, old, new },
            Self::List { folder: Some(folder) } if ["", ".", "./", "/"].contains(&folder.as_str()) => {
                Self::List { folder: None }
            }
            Self::List { folder } => Self::List { folder: folder.as_deref().map(clean_path).transpose()? },
            Self::Find { text } if text.is_empty() => return Err(invalid("`text` is empty".into())),
            Self::Run { argv } if argv.is_empty() => return Err(invalid("`argv` is empty".into())),
            call => call,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_stays_inside_the_project_and_is_read_strictly() {
        let read =
            |name: &str, arguments: &str| Call::read(&ToolCall { name: name.into(), arguments: arguments.into() });
        assert_eq!(read("read", r#"{"path": "./a//b"}"#), Ok(Call::Read { path: "a/b".into(), from_line: 0 }));
        assert_eq!(read("list", ""), Ok(Call::List { folder: None }));
        let refused = [
            ("read", r#"{"path": "../a"}"#),
            ("edit", r#"{"path": ".git/config", "new": ""}"#),
            ("list", r#"{"folder": "/etc"}"#),
            ("read", r#"{"path": "a", "mode": 1}"#),
            ("run", r#"{"argv": []}"#),
            ("run", r#"{"argv": "ls"}"#),
            ("shell", "{}"),
        ];
        for (name, arguments) in refused {
            assert!(read(name, arguments).is_err(), "{name} {arguments}");
        }
    }
}
