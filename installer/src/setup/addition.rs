//! One thing that setup puts on the machine, and how it is taken away. The list of them is a stored format.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use bid_core::config::{self, Config};
use bid_core::{Code, Digest, Error, Home, IoContext, Result, create_private_dir, write_atomically};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::registration::Format;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Addition {
    Folder {
        path: PathBuf,
    },
    File {
        path: PathBuf,
        what: String,
        content: String,
    },
    Link {
        path: PathBuf,
        target: PathBuf,
    },
    /// `piece` is the text inserted, and `created` says that the file is ours too.
    Server {
        path: PathBuf,
        format: Format,
        entry: Value,
        piece: String,
        created: bool,
    },
    Setting {
        key: String,
        value: String,
    },
}

pub fn read(path: &Path) -> Result<Option<String>> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        text => text.map(Some).at("read", path),
    }
}

/// Through a link, so that a file in a dotfiles repository stays there, and with its mode.
fn replace(path: &Path, text: &str) -> Result<()> {
    let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let mode = fs::metadata(&real).map(|file| file.permissions());
    write_atomically(&real, text.as_bytes())?;
    mode.map_or(Ok(()), |mode| fs::set_permissions(&real, mode).at("set the mode of", &real))
}

fn unsafe_edit(path: &Path) -> Error {
    let hint = "Its `bid` MCP server, which runs `bidctl mcp`, must be added or removed by hand.";
    Error::new(Code::InstallFailed, format!("{} cannot be edited without changing the rest", path.display()), hint)
}

impl Addition {
    /// The same for two versions of one thing.
    pub fn place(&self) -> Digest {
        match self {
            Self::Setting { key, .. } => Digest::of(key),
            Self::Folder { path } | Self::File { path, .. } | Self::Link { path, .. } | Self::Server { path, .. } => {
                Digest::of(path.as_os_str().as_encoded_bytes())
            }
        }
    }

    pub fn is_outdated_by(&self, wanted: &Self) -> bool {
        match (self, wanted) {
            (Self::Server { entry, .. }, Self::Server { entry: wanted, .. }) => entry != wanted,
            _ => self != wanted,
        }
    }

    /// `None` for a folder, which goes with what is in it.
    pub fn describe(&self) -> Option<String> {
        Some(match self {
            Self::Folder { .. } => return None,
            Self::File { path, what, .. } => format!("{what} at {}", path.display()),
            Self::Link { path, .. } => format!("the link {}", path.display()),
            Self::Server { path, .. } => format!("the MCP server in {}", path.display()),
            Self::Setting { key, value } => format!("the setting {key} = {value}"),
        })
    }

    /// `None` if nothing is in its place, and otherwise whether that is still what setup put there.
    pub fn is_intact(&self, home: &Home) -> Result<Option<bool>> {
        Ok(match self {
            Self::Folder { path } => path.exists().then_some(true),
            Self::File { path, content, .. } => read(path)?.map(|now| now == *content),
            Self::Link { path, target } => {
                path.symlink_metadata().ok().map(|_| path.read_link().is_ok_and(|now| now == *target))
            }
            // An agent adds its own fields to the entry, such as remembered approvals.
            Self::Server { path, format, entry, .. } => {
                read(path)?.and_then(|text| format.entry(&text)).map(|now| now["command"] == entry["command"])
            }
            Self::Setting { key, value } => Config::written(&home.config, key)?.map(|now| now.as_str() == Some(value)),
        })
    }

    /// Fills in what depends on the file as it is at this moment, and returns the file's new text.
    pub(super) fn prepare(&mut self) -> Result<Option<String>> {
        let Self::Server { path, format, entry, piece, created } = self else { return Ok(None) };
        let source = read(path)?;
        let (edited, inserted) =
            format.add(source.as_deref().unwrap_or_default(), entry).ok_or_else(|| unsafe_edit(path))?;
        *piece = inserted;
        *created = source.is_none();
        Ok(Some(edited))
    }

    pub(super) fn add(&self, home: &Home, prepared: Option<String>) -> Result<()> {
        match self {
            Self::Folder { path } => create_private_dir(path),
            Self::File { path, content, .. } => replace(path, content),
            Self::Link { path, target } => std::os::unix::fs::symlink(target, path).at("create", path),
            Self::Server { path, .. } => replace(path, &prepared.unwrap_or_default()),
            Self::Setting { key, value } => config::edit(&home.config, &[(key, Some(value))]),
        }
    }

    pub(super) fn remove(&self, home: &Home) -> Result<()> {
        match self {
            // It stays if anything else has been put in it.
            Self::Folder { path } => fs::remove_dir(path).or(Ok(())),
            Self::File { path, .. } | Self::Link { path, .. } => fs::remove_file(path).at("remove", path),
            Self::Server { path, format, piece, created, .. } => {
                match format.remove(&read(path)?.unwrap_or_default(), piece).ok_or_else(|| unsafe_edit(path))? {
                    rest if *created && rest.is_empty() => fs::remove_file(path).at("remove", path),
                    rest => replace(path, &rest),
                }
            }
            Self::Setting { key, .. } => config::edit(&home.config, &[(key, None)]),
        }
    }
}

pub fn recorded(home: &Home) -> Result<Vec<Addition>> {
    let damaged = |error| {
        let hint = "Restore it, or delete it and remove the skills and the MCP server by hand.";
        Error::new(Code::InstallFailed, format!("{} is damaged: {error}", home.additions().display()), hint)
    };
    read(&home.additions())?.map_or(Ok(Vec::new()), |text| serde_json::from_str(&text).map_err(damaged))
}

pub(super) fn record(home: &Home, additions: &[Addition]) -> Result<()> {
    let path = home.additions();
    if additions.is_empty() {
        return fs::remove_file(&path).at("remove", &path);
    }
    create_private_dir(&home.data)?;
    write_atomically(&path, format!("{:#}\n", serde_json::json!(additions)).as_bytes())
}
