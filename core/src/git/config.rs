//! The parts of git's config that decide what is ignored, and where a work tree is.

use std::fs;
use std::path::{Path, PathBuf};

use gix_config::file::{Metadata, includes, init};
use gix_config::path::interpolate;
use gix_config::{File, Source};

use super::{Repository, unreadable};
use crate::files::read_plain_file;
use crate::{IoContext, Result};

const LONGEST_FILE: u64 = 4 << 20;

/// Where a user's own git settings are: `HOME`, `XDG_CONFIG_HOME` and `GIT_CONFIG_GLOBAL`.
#[derive(Debug, Default)]
pub struct GitUser {
    pub home: Option<PathBuf>,
    pub config_home: Option<PathBuf>,
    pub global_config: Option<PathBuf>,
}

#[derive(Debug, Default)]
pub struct GitSettings {
    pub ignores_case: bool,
    /// The global ignore file, and then the repository's `info/exclude`.
    pub exclude_files: Vec<PathBuf>,
    pub(super) is_sha256: bool,
}

impl GitUser {
    /// What git would use in `repository`, or with none in a repository made just now.
    pub fn settings(&self, repository: Option<&Repository>) -> Result<GitSettings> {
        let paths = interpolate::Context { home_dir: self.home.as_deref(), ..Default::default() };
        let conditions = includes::conditional::Context {
            git_dir: repository.map(|repository| repository.git_dir.as_path()),
            branch_name: None,
        };
        let includes =
            includes::Options { err_on_missing_config_path: false, ..includes::Options::follow(paths, conditions) };
        let own = repository.iter().flat_map(|it| [it.common_dir.join("config"), it.git_dir.join("config.worktree")]);
        let (mut settings, mut global_ignore) = (GitSettings::default(), self.in_config_home("git/ignore"));
        for path in self.config_files().into_iter().chain(own) {
            let Some(config) = load(&path, includes)? else { continue };
            if let Some(named) = config.path("core.excludesFile") {
                global_ignore = named.interpolate(paths).ok();
            }
            settings.ignores_case = config.boolean("core.ignoreCase").ok().flatten().unwrap_or(settings.ignores_case);
            settings.is_sha256 |= config.string("extensions.objectFormat").is_some_and(|name| name == "sha256");
        }
        let top = repository.map_or(Path::new("/"), |repository| &repository.root);
        settings.exclude_files.extend(global_ignore.map(|path| top.join(path)));
        settings.exclude_files.extend(repository.map(|repository| repository.common_dir.join("info/exclude")));
        Ok(settings)
    }

    /// The system's file and the user's, the weakest first.
    fn config_files(&self) -> Vec<PathBuf> {
        let mut files = vec![PathBuf::from("/etc/gitconfig")];
        match &self.global_config {
            Some(only) => files.push(only.clone()),
            None => {
                files.extend(self.in_config_home("git/config"));
                files.extend(self.home.iter().map(|home| home.join(".gitconfig")));
            }
        }
        files
    }

    fn in_config_home(&self, name: &str) -> Option<PathBuf> {
        Some(self.config_home.clone().or_else(|| Some(self.home.as_ref()?.join(".config")))?.join(name))
    }
}

/// Makes a copied repository's config fit a plain `.git` folder at the top of its work tree.
/// With the original's `core.worktree`, git in the copy would change the original's files.
pub fn detach_config(git_dir: &Path) -> Result<()> {
    for path in ["config", "config.worktree"].map(|name| git_dir.join(name)) {
        let Some(mut config) = load(&path, includes::Options::no_follow())? else { continue };
        let sections = config.sections_and_ids_by_name("core").into_iter().flatten();
        for id in Vec::from_iter(sections.map(|(_, id)| id)) {
            let Some(mut section) = config.section_mut_by_id(id) else { continue };
            while section.remove("worktree").or_else(|| section.remove("bare")).is_some() {}
        }
        // It may be a link to the original's.
        fs::remove_file(&path).and_then(|()| fs::write(&path, config.to_bstring())).at("write", &path)?;
    }
    Ok(())
}

fn load(path: &Path, includes: includes::Options) -> Result<Option<File>> {
    let Some(mut bytes) = read_plain_file(path, LONGEST_FILE) else { return Ok(None) };
    let options = init::Options { includes, lossy: false, ignore_io_errors: true };
    let config = File::from_bytes_owned(&mut bytes, Metadata::from(Source::Local).at(path), options);
    config.map(Some).map_err(|error| unreadable(path, error))
}
