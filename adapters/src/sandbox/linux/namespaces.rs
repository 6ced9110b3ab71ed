//! Giving the command its own view of the mounts, the terminals and the network.

use std::fs;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixDatagram;
use std::path::Path;

use nix::errno::Errno;
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::{NixPath, libc};

use super::Result;
use crate::sandbox::{Policy, Private};

pub const SHARED_MEMORY: &str = "/dev/shm";
pub const TERMINALS: &str = "/dev/pts";
const NONE: Option<&str> = None;

/// Fails unless the mounts can be made. The rest is given where the system allows it.
pub fn enter(policy: &Policy) -> Result<Private> {
    let (user, group, cwd) = (nix::unistd::geteuid(), nix::unistd::getegid(), std::env::current_dir()?);
    unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    mount_read_only(policy)?;
    // The old working directory is on the mount that is now read-only.
    std::env::set_current_dir(cwd)?;
    // Python's multiprocessing needs somewhere to put its semaphores.
    let is_in_use = policy.open_paths().any(|path| path.starts_with(SHARED_MEMORY));
    Ok(Private {
        shared_memory: !is_in_use && mount_new("tmpfs", Path::new(SHARED_MEMORY), MsFlags::empty(), "").is_ok(),
        terminals: mount_new("devpts", Path::new(TERMINALS), MsFlags::empty(), "newinstance,ptmxmode=0666").is_ok(),
        loopback: !policy.network && unshare(CloneFlags::CLONE_NEWNET).is_ok() && start_loopback().is_ok(),
        unix_sockets: false,
    })
}

fn mount_read_only(policy: &Policy) -> Result<()> {
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE)?;
    let bind = |from: &Path, to: &Path| mount(Some(from), to, NONE, MsFlags::MS_BIND | MsFlags::MS_REC, NONE);
    for path in &policy.writable {
        bind(path, path)?;
    }
    set_read_only(Path::new("/"), true)?;
    for path in &policy.writable {
        set_read_only(path, false)?;
    }
    for path in &policy.read_only {
        bind(path, path)?;
        set_read_only(path, true)?;
    }
    // One may lie in another that is covered already.
    for path in policy.hidden.iter().filter(|path| policy.can_cover(path) && path.exists()) {
        if path.is_dir() {
            mount_new("tmpfs", path, MsFlags::MS_RDONLY, "mode=0")?;
        } else if policy.is_writable(path) {
            bind(Path::new("/dev/null"), path)?;
        }
    }
    Ok(())
}

fn mount_new(kind: &str, path: &Path, flags: MsFlags, options: &str) -> nix::Result<()> {
    mount(Some(kind), path, Some(kind), flags | MsFlags::MS_NOSUID, Some(options))
}

#[expect(unsafe_code, reason = "no safe wrapper offers mount_setattr")]
fn set_read_only(path: &Path, read_only: bool) -> nix::Result<()> {
    let (attr_set, attr_clr) = if read_only { (libc::MOUNT_ATTR_RDONLY, 0) } else { (0, libc::MOUNT_ATTR_RDONLY) };
    let attributes = libc::mount_attr { attr_set, attr_clr, propagation: 0, userns_fd: 0 };
    let flags = if read_only { libc::AT_RECURSIVE } else { 0 };
    // SAFETY: the path is NUL-terminated, and both it and the attributes outlive the call.
    let status = path.with_nix_path(|path| unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            libc::AT_FDCWD,
            path.as_ptr(),
            flags,
            &raw const attributes,
            size_of_val(&attributes),
        )
    })?;
    Errno::result(status).map(drop)
}

/// A new network's loopback interface is down.
#[expect(unsafe_code, reason = "no safe wrapper sets an interface's flags")]
fn start_loopback() -> Result<()> {
    let socket = UnixDatagram::unbound()?;
    let mut ifr_name = [0; libc::IFNAMSIZ];
    ifr_name[..2].copy_from_slice(&b"lo".map(|letter| letter as libc::c_char));
    let request = libc::ifreq { ifr_name, ifr_ifru: libc::__c_anonymous_ifr_ifru { ifru_flags: libc::IFF_UP as i16 } };
    // SAFETY: the request has the layout that this call reads, and outlives it.
    Errno::result(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request) })?;
    Ok(())
}
