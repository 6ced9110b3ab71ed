//! Adding our MCP server to an agent's config, and taking it out. Only text is inserted and cut, so the user's
//! comments and layout stay, and each result is parsed to prove that nothing else changed.

use std::collections::HashMap;

use bid_core::{regex, text};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

const NAME: &str = "bid";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    Toml,
    Json,
    Yaml,
}

impl Format {
    fn table(self) -> &'static str {
        if self == Self::Json { "mcpServers" } else { "mcp_servers" }
    }

    /// Our entry, and everything else. `None` if the text does not parse.
    fn split(self, source: &str) -> Option<(Option<Value>, Value)> {
        let source = text::without_bom(source);
        let mut all = match self {
            _ if source.trim().is_empty() => json!({}),
            Self::Toml => toml::from_str(source).ok()?,
            Self::Json => serde_json::from_str(source).ok()?,
            Self::Yaml => serde_saphyr::from_str::<Option<Value>>(source).ok()?.unwrap_or(json!({})),
        };
        let fields = all.as_object_mut()?;
        let entry = fields.get_mut(self.table()).and_then(|servers| servers.as_object_mut()?.remove(NAME));
        fields.retain(|name, value| name != self.table() || !value.is_null() && *value != json!({}));
        Some((entry, all))
    }

    pub fn entry(self, source: &str) -> Option<Value> {
        self.split(source)?.0
    }

    /// The new text, and the piece that was inserted.
    pub fn add(self, source: &str, entry: &Value) -> Option<(String, String)> {
        let (table, separator) = (self.table(), if source.is_empty() || source.ends_with('\n') { "" } else { "\n" });
        let (at, piece) = match self {
            Self::Toml => {
                (source.len(), format!("{separator}\n{}", toml::to_string(&json!({table: {NAME: entry}})).ok()?))
            }
            Self::Json if source.trim().is_empty() => (0, format!("{:#}\n", json!({table: {NAME: entry}}))),
            Self::Json => {
                let (at, member) = match json_member(source, table) {
                    Some(servers) => (servers.start + 1, format!("\n    \"{NAME}\": {entry}")),
                    None => (source.find('{')? + 1, format!("\n  \"{table}\": {}", json!({NAME: entry}))),
                };
                (at, member + if source[at..].trim_start().starts_with('}') { "" } else { "," })
            }
            Self::Yaml => {
                match regex!(r"(?m)^\u{feff}?mcp_servers:[ \t]*(?:(\{)|(?:#.*)?\r?\n(?:(?:\s*#.*\n|\s*\n)*( +))?)")
                    .captures(source)
                {
                    None => (source.len(), format!("{separator}{table}:\n  {NAME}: {entry}\n")),
                    Some(found) => match (found.get(1), found.get(0)?) {
                        (Some(brace), _) => (brace.end(), format!("{NAME}: {entry}, ")),
                        (None, line) => {
                            let indent = found.get(2).map_or("  ", |indent| indent.as_str());
                            (line.start() + line.as_str().find('\n')? + 1, format!("{indent}{NAME}: {entry}\n"))
                        }
                    },
                }
            }
        };
        let piece = if source.contains("\r\n") { piece.replace('\n', "\r\n") } else { piece };
        let edited = format!("{}{piece}{}", &source[..at], &source[at..]);
        (self.split(&edited)? == (Some(entry.clone()), self.split(source)?.1)).then_some((edited, piece))
    }

    /// Agents rewrite their own config, so the piece may no longer be there as it was written.
    pub fn remove(self, source: &str, piece: &str) -> Option<String> {
        let expected = Some((None, self.split(source)?.1));
        // Text that is added to the end of our table belongs to it, and goes with it.
        [Some(source.replacen(piece, "", 1)), self.cut(source)]
            .into_iter()
            .flatten()
            .find(|edited| self.split(edited) == expected)
    }

    fn cut(self, source: &str) -> Option<String> {
        match self {
            Self::Toml => {
                let mut document: toml_edit::DocumentMut = source.parse().ok()?;
                document.get_mut(self.table())?.as_table_like_mut()?.remove(NAME);
                Some(document.to_string())
            }
            Self::Json => {
                let servers = json_member(source, self.table())?;
                let entry = json_member(&source[servers.clone()], NAME)?;
                let key = source[..servers.start + entry.start].rfind(&format!("\"{NAME}\""))?;
                let (before, after) = (source[..key].trim_end(), &source[servers.start + entry.end..]);
                Some(match after.trim_start().strip_prefix(',') {
                    Some(after) => format!("{before}{after}"),
                    None => format!("{}{after}", before.trim_end_matches(',')),
                })
            }
            Self::Yaml => {
                let found = regex!(r"(?m)^mcp_servers:.*\n(?:[ #].*\n|\r?\n)*?( +)bid:.*\n?").captures(source)?;
                let (indent, end) = (found.get(1)?, found.get(0)?.end());
                let deeper = format!("{} ", indent.as_str());
                let rest: String =
                    source[end..].split_inclusive('\n').skip_while(|line| line.starts_with(&deeper)).collect();
                Some(format!("{}{rest}", &source[..indent.start()]))
            }
        }
    }
}

/// Where the value of an object's member lies in its text.
fn json_member(object: &str, name: &str) -> Option<std::ops::Range<usize>> {
    let members: HashMap<String, &RawValue> = serde_json::from_str(text::without_bom(object)).ok()?;
    let value = members.get(name)?.get();
    let start = value.as_ptr().addr() - object.as_ptr().addr();
    Some(start..start + value.len())
}

#[cfg(test)]
mod tests {
    use super::Format::*;
    use super::*;

    fn entry() -> Value {
        json!({"command": "/my \"bin\"/bidctl", "args": ["mcp"], "env": {"BID_HOME": "/é: #"}})
    }

    #[test]
    fn removing_gives_back_the_exact_bytes() {
        let sources = [
            (Toml, "\u{feff}# mine\r\nmodel = 'x'"),
            (Toml, "[mcp_servers.other]\ncommand = 'o'\n"),
            (Json, "{}"),
            (Json, "\u{feff}{\r\n\t\"a\": {\"mcpServers\": {}}\r\n}"),
            (Json, "{\"mcpServers\": { }}"),
            (Json, "{\"z\": 1.50, \"mcpServers\": {\"other\": {}}}"),
            (Yaml, "# only a comment"),
            (Yaml, "model: x # mine\r\nmcp_servers: # none\r\nlast: 1\r\n"),
            (Yaml, "mcp_servers:\n# note\n    other:\n        command: o\n"),
            (Yaml, "mcp_servers: {}\n"),
        ];
        for (format, source) in sources.into_iter().chain([Toml, Json, Yaml].map(|format| (format, ""))) {
            let (edited, piece) = format.add(source, &entry()).unwrap_or_else(|| panic!("{source}"));
            assert_eq!(format.entry(&edited), Some(entry()));
            assert_eq!(format.remove(&edited, &piece).as_deref(), Some(source));
        }
    }

    #[test]
    fn the_entry_is_found_after_its_agent_has_rewritten_the_file() {
        let cases = [
            (Toml, "a = 1\n[mcp_servers.bid]\nx = 1\n[mcp_servers.bid.env]\n[z]\n", "a = 1\n[z]\n"),
            (Json, "{\"mcpServers\": {\n \"a\": 1,\n \"bid\": {\"bid\": 2}\n}}", "{\"mcpServers\": {\n \"a\": 1\n}}"),
            (Json, "{\"mcpServers\": {\"bid\": {}, \"b\": 1}}", "{\"mcpServers\": { \"b\": 1}}"),
            (
                Yaml,
                "mcp_servers:\n  a: {}\n  bid:\n    args:\n    - mcp\n  c: {}\n",
                "mcp_servers:\n  a: {}\n  c: {}\n",
            ),
        ];
        for (format, source, expected) in cases {
            assert_eq!(format.remove(source, "gone").as_deref(), Some(expected));
        }
    }

    #[test]
    fn a_file_that_cannot_be_extended_safely_is_refused() {
        for (format, source) in
            [(Toml, "mcp_servers = {}"), (Json, "{,}"), (Json, "{\"mcpServers\": 1}"), (Yaml, "- a list")]
        {
            assert_eq!(format.add(source, &entry()), None, "{source}");
        }
    }
}
