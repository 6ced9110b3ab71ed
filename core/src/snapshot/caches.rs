//! Recognising the folders in which tools keep what they can make again.

use std::path::Path;

use crate::files::read_plain_file;

pub const TAG_FILE: &str = "CACHEDIR.TAG";
/// From <https://bford.info/cachedir/>. A tag without it marks nothing.
const SIGNATURE: &[u8] = b"Signature: 8a477f597d28d172789f06886806bc55";
/// Caches that carry no tag.
const UNTAGGED: [&str; 6] = [
    "__pycache__",
    ".hypothesis",
    ".nyc_output",
    "node_modules/.cache",
    "node_modules/.vite",
    "node_modules/.vite-temp",
];

pub fn is_cache(folder: &Path) -> bool {
    UNTAGGED.iter().any(|name| folder.ends_with(name))
        || read_plain_file(&folder.join(TAG_FILE), 4096).is_some_and(|tag| tag.starts_with(SIGNATURE))
}

/// Whether `inner`, a path from `top`, is a cache or lies in one.
pub fn is_in_cache(top: &Path, inner: &Path) -> bool {
    inner.ancestors().any(|folder| !folder.as_os_str().is_empty() && is_cache(&top.join(folder)))
}
