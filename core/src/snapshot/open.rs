//! Following a path that a model gave. It must stay inside the project, and away from `.git` and BID's own files.

use std::fmt::Display;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::spelling::Spellings;
use super::{Node, RelPath, Workspace};
use crate::Result;
use crate::git::is_git;

fn unusable(path: &str, cause: impl Display) -> String {
    format!("{path} cannot be used: {cause}.")
}

impl Workspace<'_> {
    /// Where a path really leads, and the text that is there. The error is for the model, or the user, to read.
    pub fn open(&self, path: &str) -> Result<(RelPath, Option<String>), String> {
        let inside = self.resolve(Path::new(path)).map_err(|cause| unusable(path, cause))?;
        let real = self.absolute(&inside);
        let content = match fs::metadata(&real) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => return Err(unusable(path, error)),
            Ok(folder) if folder.is_dir() => {
                let names = fs::read_dir(&real).into_iter().flatten().flatten().take(100);
                let names: Vec<_> = names.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
                return Err(format!("{path} is a folder. It holds: {}", names.join(", ")));
            }
            Ok(file) if !file.is_file() || file.len() > self.max_file_bytes => {
                return Err(unusable(path, "it is too large, or not a file"));
            }
            Ok(_) => match fs::read_to_string(&real) {
                Ok(content) if !content.contains('\0') => Some(content),
                Err(error) if error.kind() != ErrorKind::InvalidData => return Err(unusable(path, error)),
                _ => {
                    return Err(unusable(path, "it is not UTF-8 text, the only encoding that a model Worker can edit"));
                }
            },
        };
        Ok((inside, content))
    }

    /// The entry that a path names, with its bytes stored. A link there is not followed.
    pub fn entry(&self, path: &str) -> Result<Result<(RelPath, Option<Node>), String>> {
        let named = Path::new(path);
        let inside = match self.resolve(named.parent().unwrap_or(Path::new(""))) {
            Ok(folder) => folder.join(&Path::new(named.file_name().unwrap_or_default()).into()),
            Err(cause) => return Ok(Err(unusable(path, cause))),
        };
        if self.is_off_limits(inside.as_path()) {
            return Ok(Err(unusable(path, "it is off limits")));
        }
        let mut batch = self.objects.batch();
        let node = self.inspect(&inside, &mut batch, &mut Spellings::default())?;
        batch.commit()?;
        Ok(Ok((inside, node)))
    }

    /// Follows every link on the way, as far as the path exists.
    fn resolve(&self, path: &Path) -> Result<RelPath, String> {
        let named = self.root.join(path);
        let existing = named.ancestors().find(|part| part.symlink_metadata().is_ok()).unwrap_or(self.root);
        let mut real = existing.canonicalize().map_err(|error| error.to_string())?;
        real.extend(named.strip_prefix(existing).unwrap_or(Path::new("")));
        let inside = real.strip_prefix(self.root).map_err(|_| "it leads outside the project")?;
        if self.is_off_limits(inside) { Err("it is off limits".into()) } else { Ok(inside.into()) }
    }

    fn is_off_limits(&self, inside: &Path) -> bool {
        let holds = |private: &PathBuf| self.root.join(inside).starts_with(private) && !self.root.starts_with(private);
        inside.iter().any(is_git) || self.private.iter().any(holds)
    }
}
