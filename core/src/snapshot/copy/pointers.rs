//! Making whatever names the original by its path name the copy: links, variables and installed scripts.
//! Otherwise a check in the copy would test the original.

use std::fs;
use std::path::{Component, Path, PathBuf};

use super::ProjectCopy;
use crate::files::read_plain_file;
use crate::{IoContext, Result, regex};

/// No script or path file of an environment is longer.
const POINTER_BYTES: u64 = 256 << 10;
/// The oldest kernels read no more of a `#!` line.
const LONGEST_SHEBANG: usize = 127;

/// Whether this is a Python virtual environment, or one of conda's.
pub fn is_environment(folder: &Path) -> bool {
    folder.join("pyvenv.cfg").exists() || folder.join("conda-meta").exists()
}

impl ProjectCopy<'_> {
    /// A link into the original must lead into the copy, and one that leaves it must still arrive.
    pub(super) fn link_target(&self, source: &Path) -> Result<PathBuf> {
        let link = fs::read_link(source).at("read", source)?;
        let folder = source.parent().unwrap_or(self.original);
        let depth = folder.strip_prefix(self.original).map_or(0, |inner| inner.components().count());
        let leaves = link.components().take_while(|part| *part == Component::ParentDir).count() > depth;
        let link = if leaves { source.canonicalize().unwrap_or_else(|_| folder.join(&link)) } else { link };
        Ok(self.in_copy(&link).unwrap_or(link))
    }

    /// A variable's value, which may be a list of paths or have one in its middle.
    pub fn repointed_value(&self, value: &str) -> String {
        let repoint = |part: &str| match self.in_copy(Path::new(part)).filter(|_| !part.starts_with("//")) {
            Some(path) => path.to_string_lossy().trim_end_matches('/').to_owned(),
            None => self.replace(part, |_, copy| copy.into()),
        };
        Vec::from_iter(value.split(':').map(repoint)).join(":")
    }

    /// The copy's versions of the folders that editable installs import from, for environments on `search_path` that
    /// lie outside the original. Those are the user's, and cannot be changed.
    pub fn editable_imports(&self, search_path: &str) -> Vec<PathBuf> {
        let list = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let outside = search_path.split(':').map(Path::new).filter(|bin| self.in_copy(bin).is_none());
        let libraries = outside.filter_map(Path::parent).flat_map(|prefix| list(prefix.join("lib")));
        let mut imports = Vec::new();
        for file in libraries.flat_map(|library| list(library.join("site-packages"))) {
            if !regex!(r"\.pth$|/(__editable__|_editable)[^/]*\.py$").is_match(&file.to_string_lossy()) {
                continue;
            }
            let text = String::from_utf8_lossy(&read_plain_file(&file, POINTER_BYTES).unwrap_or_default()).into_owned();
            imports.extend(text.lines().filter_map(|line| self.in_copy(Path::new(line))));
            // A finder maps each package to its own folder, which is imported from the one above.
            let mapped = regex!(r"'\w+'[:,] '(/[^']+?)(/__init__\.py)?'").captures_iter(&text);
            imports.extend(mapped.filter_map(|package| self.in_copy(Path::new(&package[1]).parent()?)));
        }
        imports.dedup();
        imports
    }

    /// The new text of a file that an installer wrote the original's path into.
    pub(super) fn repointed_file(&self, source: &Path, in_environment: bool) -> Option<String> {
        let name = source.to_string_lossy();
        let is_script = name.contains("/node_modules/.bin/") || in_environment && source.parent()?.ends_with("bin");
        let is_setting = in_environment
            && regex!(r"\.(pth|egg-link)$|/(__editable__|_editable)[^/]*\.py$|/(direct_url\.json|pyvenv\.cfg)$")
                .is_match(&name);
        if !is_script && !is_setting {
            return None;
        }
        let text = String::from_utf8(read_plain_file(source, POINTER_BYTES)?).ok()?;
        let repointed = match is_script {
            true => self.repointed_script(&text),
            false if name.ends_with(".json") => self.replace(&text, |_, copy| copy.replace(' ', "%20")),
            false => self.replace(&text, |_, copy| copy.into()),
        };
        (repointed != text).then_some(repointed)
    }

    fn repointed_script(&self, text: &str) -> String {
        let (first, rest) = text.split_once('\n').unwrap_or((text, ""));
        let command = first.strip_prefix("#!").map(str::trim_start);
        let Some(command) = command.filter(|command| Path::new(command).starts_with(self.original)) else {
            return self.replace(text, quoted_for_shell);
        };
        let (rest, plain) = (self.replace(rest, quoted_for_shell), self.replace(first, |_, copy| copy.into()));
        if plain.len() <= LONGEST_SHEBANG && !self.copy.to_string_lossy().contains(char::is_whitespace) {
            return format!("{plain}\n{rest}");
        }
        // The kernel would cut the line. To `sh` this one starts the interpreter, and to Python it is a string.
        format!("#!/bin/sh\n'''exec' {} \"$0\" \"$@\"\n' '''\n{rest}", self.replace(command, quoted_for_shell))
    }

    /// The copy's version of an absolute path, which may reach the original through a link.
    fn in_copy(&self, path: &Path) -> Option<PathBuf> {
        let is_original = |above: &&Path| above.canonicalize().is_ok_and(|real| real == self.original);
        let top = match path.starts_with(self.original) {
            true => self.original,
            false => path.ancestors().filter(|above| above.is_absolute()).find(is_original)?,
        };
        Some(self.copy.join(path.strip_prefix(top).ok()?))
    }

    /// Replaces the original's path where it is a whole path, or the start of one.
    /// `spell` gets the line so far and the copy's path.
    fn replace(&self, text: &str, spell: impl Fn(&str, &str) -> String) -> String {
        let (original, copy) = (self.original.to_string_lossy(), self.copy.to_string_lossy());
        let is_in_name = |character: char| character.is_alphanumeric() || "._-+@".contains(character);
        let (mut replaced, mut done) = (String::new(), 0);
        for (start, _) in text.match_indices(&*original) {
            let (before, end) = (&text[..start], start + original.len());
            let follows_flag = regex!(r"(^|\s)-\w$").is_match(before);
            if (follows_flag || !before.ends_with(is_in_name)) && !text[end..].starts_with(is_in_name) {
                replaced += &text[done..start];
                replaced += &spell(before.rsplit('\n').next().unwrap_or_default(), &copy);
                done = end;
            }
        }
        replaced + &text[done..]
    }
}

/// Spells `path` so that a shell reads it as it is, after `line` and whatever quote is still open there.
fn quoted_for_shell(line: &str, path: &str) -> String {
    let open_quote = line.chars().fold(None, |open, character| match open {
        None if character == '\'' || character == '"' => Some(character),
        Some(quote) if quote == character => None,
        open => open,
    });
    match open_quote {
        Some('"') => regex!(r#"["$`\\]"#).replace_all(path, r"\$0").into_owned(),
        Some(_) => path.replace('\'', r"'\''"),
        None => shlex::try_quote(path).map_or_else(|_| path.into(), Into::into),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn copy_at(copy: &str) -> ProjectCopy<'_> {
        ProjectCopy { original: Path::new("/code/app"), copy: Path::new(copy), private: &[] }
    }

    #[test]
    fn only_whole_paths_in_a_value_are_repointed() {
        let cases = [
            ("/code/app", "/c"),
            ("/code/app/.venv/bin:/usr/bin:/code/app/bin", "/c/.venv/bin:/usr/bin:/c/bin"),
            ("sqlite:////code/app/test.db", "sqlite:////c/test.db"),
            ("-I/code/app/include --root=/code/app", "-I/c/include --root=/c"),
            ("/code/app2:/code/app.old:/other/code/app:app", "/code/app2:/code/app.old:/other/code/app:app"),
        ];
        for (value, repointed) in cases {
            assert_eq!(copy_at("/c").repointed_value(value), repointed);
        }
    }

    #[test]
    fn a_script_still_starts_from_a_path_with_a_space() {
        let trampoline = |python: &str| format!("#!/bin/sh\n'''exec' {python} \"$0\" \"$@\"\n' '''\nrun()\n");
        let cases = [
            ("#!/code/app/v/python -E\nrun()\n".into(), trampoline("'/my c'/v/python -E")),
            (trampoline("/code/app/v/python"), trampoline("'/my c'/v/python")),
            (trampoline("'/code/app/v/python'"), trampoline("'/my c/v/python'")),
            ("VIRTUAL_ENV=/code/app/v\n".into(), "VIRTUAL_ENV='/my c'/v\n".into()),
            ("VIRTUAL_ENV=\"/code/app/v\"\n".into(), "VIRTUAL_ENV=\"/my c/v\"\n".into()),
        ];
        for (script, repointed) in cases {
            assert_eq!(copy_at("/my c").repointed_script(&script), repointed);
        }
        assert_eq!(copy_at("/c").repointed_script("#!/code/app/v/python\nrun()\n"), "#!/c/v/python\nrun()\n");
    }
}
