//! Limiting system calls with seccomp.

use std::collections::BTreeMap;

use nix::libc;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

use super::Result;
use crate::sandbox::{Policy, Private};

/// The same on every architecture, and newer than the libc crate's tables.
const OPEN_TREE_ATTR: i64 = 467;
/// x86-64 can offer each call a second time, under its number with this bit set.
const X32_CALL: i64 = 0x4000_0000;

pub fn restrict(policy: &Policy, private: Private) -> Result<()> {
    // io_uring can open sockets, and the mount calls could lift what was made read-only.
    let always = [
        libc::SYS_io_uring_setup,
        libc::SYS_mount_setattr,
        libc::SYS_open_tree,
        libc::SYS_open_by_handle_at,
        libc::SYS_keyctl,
        OPEN_TREE_ATTR,
    ];
    let mut denied: BTreeMap<i64, Vec<SeccompRule>> = always.into_iter().map(|call| (call, Vec::new())).collect();
    if !policy.network {
        denied.insert(libc::SYS_socket, denied_sockets(private)?);
        // Runtimes talk to their children over connected pairs.
        denied.insert(libc::SYS_socketpair, unix_datagrams()?);
    }
    if cfg!(target_arch = "x86_64") {
        denied.extend(denied.clone().into_iter().map(|(call, rules)| (call | X32_CALL, rules)));
        // The broker would not be told of this one.
        denied.insert(libc::SYS_connect | X32_CALL, Vec::new());
    }
    let refusal = SeccompAction::Errno(libc::EPERM as u32);
    let filter = SeccompFilter::new(denied, SeccompAction::Allow, refusal, std::env::consts::ARCH.try_into()?)?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}

/// All but those that stay in the command's own network. With no rule, every socket is denied.
fn denied_sockets(private: Private) -> Result<Vec<SeccompRule>> {
    if !private.loopback {
        return Ok(Vec::new());
    }
    let mut allowed = vec![libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];
    allowed.extend(private.unix_sockets.then_some(libc::AF_UNIX));
    let other_family = allowed.into_iter().map(|family| argument(0, SeccompCmpOp::Ne, family));
    let mut rules = unix_datagrams()?;
    rules.push(SeccompRule::new(other_family.collect::<Result<_>>()?)?);
    Ok(rules)
}

/// These can send to any path without connecting first.
fn unix_datagrams() -> Result<Vec<SeccompRule>> {
    let rule = |kind| {
        let conditions =
            [argument(0, SeccompCmpOp::Eq, libc::AF_UNIX)?, argument(1, SeccompCmpOp::MaskedEq(0xf), kind)?];
        Ok(SeccompRule::new(conditions.into())?)
    };
    [libc::SOCK_DGRAM, libc::SOCK_RAW].into_iter().map(rule).collect()
}

fn argument(position: u8, comparison: SeccompCmpOp, value: i32) -> Result<SeccompCondition> {
    Ok(SeccompCondition::new(position, SeccompCmpArgLen::Dword, comparison, value as u64)?)
}
