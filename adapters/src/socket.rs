//! Unix socket addresses hold about 100 bytes, and a spool's path can be longer.

use std::io;
use std::path::Path;

const MAX_ADDRESS: usize = 100;

/// Calls `open` with an address that leads to `socket`, through a short-lived link if need be.
pub fn with_address<T>(socket: &Path, open: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    if socket.as_os_str().len() <= MAX_ADDRESS {
        return open(socket);
    }
    let Some((folder, name)) = socket.parent().zip(socket.file_name()) else { return open(socket) };
    // Not TMPDIR, which can be long too.
    let scratch = tempfile::Builder::new().prefix("bid").tempdir_in("/tmp")?;
    let link = scratch.path().join("spool");
    std::os::unix::fs::symlink(folder, &link)?;
    open(&link.join(name))
}
