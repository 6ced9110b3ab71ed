//! Three layers. Landlock limits files and signals, and seccomp denies sockets, which Landlock cannot do for
//! all of them. Where user namespaces are allowed, read-only mounts add `.git`, modes and timestamps.

use std::collections::BTreeMap;
use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr, Scope, path_beneath_rules,
};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::{NixPath, libc};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

use super::Policy;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];
const SHARED_MEMORY: &str = "/dev/shm";
const NONE: Option<&str> = None;

pub fn confine(policy: &Policy, argv: &[String]) -> Result<Command> {
    if policy.strict {
        mount_read_only(policy)?;
    }
    restrict_files(policy)?;
    restrict_calls(policy)?;
    let mut command = Command::new(&argv[0]);
    command.args(&argv[1..]);
    Ok(command)
}

fn mount_read_only(policy: &Policy) -> Result<()> {
    let (user, group, cwd) = (nix::unistd::geteuid(), nix::unistd::getegid(), std::env::current_dir()?);
    unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE)?;
    let bind = |from: &Path, to: &Path| mount(Some(from), to, NONE, MsFlags::MS_BIND | MsFlags::MS_REC, NONE);
    let empty = |path: &Path, flags| mount(Some("tmpfs"), path, Some("tmpfs"), flags, NONE);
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
    for path in policy.hidden.iter().filter(|path| is_inside(path, &policy.writable) && path.exists()) {
        if path.is_dir() { empty(path, MsFlags::MS_RDONLY) } else { bind(Path::new("/dev/null"), path) }?;
    }
    if has_private_memory(policy) {
        empty(Path::new(SHARED_MEMORY), MsFlags::empty())?;
    }
    // The old working directory is on the mount that is now read-only.
    Ok(std::env::set_current_dir(cwd)?)
}

/// Python's multiprocessing needs somewhere to put its semaphores.
fn has_private_memory(policy: &Policy) -> bool {
    policy.strict
        && Path::new(SHARED_MEMORY).is_dir()
        && !policy.writable.iter().any(|path| path.starts_with(SHARED_MEMORY))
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
    nix::errno::Errno::result(status).map(drop)
}

fn is_inside(path: &Path, folders: &[PathBuf]) -> bool {
    folders.iter().any(|folder| path.starts_with(folder))
}

/// Landlock can only allow. So a folder with something hidden in it is replaced by its other members.
fn all_but(folder: &Path, hidden: &[PathBuf]) -> Vec<PathBuf> {
    if !hidden.iter().any(|path| path.starts_with(folder)) {
        return vec![folder.to_owned()];
    }
    let members = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    members
        .filter(|path| !path.is_symlink() && !hidden.contains(path))
        .flat_map(|path| all_but(&path, hidden))
        .collect()
}

fn restrict_files(policy: &Policy) -> Result<()> {
    // Before version 3 a file can be truncated without the right to write it, unless its mount is read-only.
    let (required, newest) = (if policy.strict { ABI::V1 } else { ABI::V3 }, ABI::V5);
    let covered = |path: &PathBuf| policy.strict && is_inside(path, &policy.writable);
    let hidden: Vec<_> = policy.hidden.iter().filter(|path| !covered(path)).cloned().collect();
    let mut writable: Vec<_> = policy.writable.iter().flat_map(|folder| all_but(folder, &hidden)).collect();
    writable.extend(DEVICES.map(PathBuf::from));
    writable.extend(has_private_memory(policy).then(|| SHARED_MEMORY.into()));
    Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(required))?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::from_all(newest))?
        .scope(Scope::Signal)?
        .create()?
        .add_rules(path_beneath_rules(["/"], AccessFs::ReadDir))?
        .add_rules(path_beneath_rules(all_but(Path::new("/"), &hidden), AccessFs::from_read(newest)))?
        .add_rules(path_beneath_rules(
            writable,
            AccessFs::from_all(newest) & !(AccessFs::MakeBlock | AccessFs::MakeChar),
        ))?
        .restrict_self()?;
    Ok(())
}

fn restrict_calls(policy: &Policy) -> Result<()> {
    // io_uring can open sockets, and the mount calls could lift what was made read-only.
    let always = [
        libc::SYS_io_uring_setup,
        libc::SYS_mount_setattr,
        libc::SYS_open_tree,
        libc::SYS_open_by_handle_at,
        libc::SYS_keyctl,
    ];
    let mut denied: BTreeMap<i64, Vec<SeccompRule>> =
        always.into_iter().chain([OPEN_TREE_ATTR]).map(|call| (call, Vec::new())).collect();
    if !policy.network {
        denied.insert(libc::SYS_socket, Vec::new());
        // Runtimes talk to their children over connected pairs. A datagram pair could also send to any address.
        let kind = |kind: i32| {
            SeccompRule::new(vec![SeccompCondition::new(
                1,
                SeccompCmpArgLen::Dword,
                SeccompCmpOp::MaskedEq(0xf),
                kind as u64,
            )?])
        };
        denied.insert(libc::SYS_socketpair, vec![kind(libc::SOCK_DGRAM)?, kind(libc::SOCK_RAW)?]);
    }
    if cfg!(target_arch = "x86_64") {
        denied.extend(denied.clone().into_iter().map(|(call, rules)| (call | X32_CALL, rules)));
    }
    let refusal = SeccompAction::Errno(libc::EPERM as u32);
    let filter = SeccompFilter::new(denied, SeccompAction::Allow, refusal, std::env::consts::ARCH.try_into()?)?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}

/// The same on every architecture, and newer than the libc crate's tables.
const OPEN_TREE_ATTR: i64 = 467;
/// x86-64 can offer each call a second time, under its number with this bit set.
const X32_CALL: i64 = 0x4000_0000;
