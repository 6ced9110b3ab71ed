//! Letting a command connect to its own Unix sockets, and to nobody else's.
//!
//! A network namespace does not cover sockets that have a path. So the kernel hands each `connect` of the command to
//! this process, which makes the call itself, with its own copy of the address. Letting the command's call go on
//! would let it change the address after the check.

#![expect(unsafe_code, reason = "no safe wrapper offers seccomp's notifications")]

use std::ffi::OsStr;
use std::fs;
use std::io::{self, IoSliceMut};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::thread;

use bid_core::regex;
use nix::errno::Errno;
use nix::libc;
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{Signal, raise};
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use rustix::fs::{Mode, OFlags, StatVfsMountFlags};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use crate::process::reset_signals;

const UNIX_FAMILY: [u8; 2] = (libc::AF_UNIX as u16).to_ne_bytes();

/// Runs `command`, and then ends as it did. Returns without running it on a system that cannot hand calls over.
pub fn run_if_supported(mut command: Command) -> io::Result<()> {
    if take_descriptor(std::process::id().cast_signed(), libc::STDERR_FILENO).is_err() {
        return Ok(());
    }
    // A filter binds only the thread that installs it, and what that thread starts.
    let starter = thread::spawn(move || listen().ok().map(|listener| (listener, command.spawn())));
    let Ok(Some((listener, child))) = starter.join() else { return Ok(()) };
    thread::spawn(move || serve(&Arc::new(listener)));
    end_as(child?.wait()?)
}

fn end_as(status: ExitStatus) -> ! {
    if let Some(signal) = status.signal().and_then(|number| Signal::try_from(number).ok()) {
        setrlimit(Resource::RLIMIT_CORE, 0, 0).ok();
        reset_signals(&[]);
        raise(signal).ok();
    }
    std::process::exit(status.code().unwrap_or(128 + status.signal().unwrap_or(0)))
}

fn listen() -> io::Result<OwnedFd> {
    let instruction = |code: u32, k, jf| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut filter = [
        instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        instruction(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, libc::SYS_connect as u32, 1),
        instruction(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_USER_NOTIF, 0),
        instruction(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    // Without the second flag, a signal would restart a call that we have made already.
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    nix::sys::prctl::set_no_new_privs()?;
    // SAFETY: the program and its filter outlive the call, which returns a new descriptor that nothing else owns.
    unsafe {
        let status = libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program);
        Ok(OwnedFd::from_raw_fd(Errno::result(status)? as i32))
    }
}

/// Makes one of the listener's requests. `T` must be the type that the kernel reads or writes for it.
unsafe fn request<T>(listener: &OwnedFd, code: libc::Ioctl, argument: &mut T) -> nix::Result<()> {
    // SAFETY: the caller vouches for the argument's type, and the reference keeps it alive.
    Errno::result(unsafe { libc::ioctl(listener.as_raw_fd(), code, std::ptr::from_mut(argument)) }).map(drop)
}

fn serve(listener: &Arc<OwnedFd>) {
    loop {
        let data = libc::seccomp_data { nr: 0, arch: 0, instruction_pointer: 0, args: [0; 6] };
        let mut call = libc::seccomp_notif { id: 0, pid: 0, flags: 0, data };
        // SAFETY: this request fills a zeroed `seccomp_notif`.
        match unsafe { request(listener, libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call) } {
            Ok(()) => {}
            Err(Errno::EINTR | Errno::ENOENT) => continue,
            Err(_) => return,
        }
        // Connecting can block.
        let listener = listener.clone();
        thread::spawn(move || {
            let error = connect(&listener, &call).map_or_else(|it| it.raw_os_error().unwrap_or(libc::EPERM), |()| 0);
            let mut response = libc::seccomp_notif_resp { id: call.id, val: 0, error: -error, flags: 0 };
            // SAFETY: this request reads a `seccomp_notif_resp`.
            unsafe { request(&listener, libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response) }
        });
    }
}

fn connect(listener: &OwnedFd, call: &libc::seccomp_notif) -> io::Result<()> {
    let ([descriptor, base, length, ..], caller) = (call.data.args, call.pid.cast_signed());
    let length = length as u32 as usize;
    if length > size_of::<libc::sockaddr_storage>() {
        return Err(Errno::EINVAL.into());
    }
    let (mut address, remote) = (vec![0; length], RemoteIoVec { base: base as usize, len: length });
    process_vm_readv(nix::unistd::Pid::from_raw(caller), &mut [IoSliceMut::new(&mut address)], &[remote])?;
    let status = String::from_utf8_lossy(&fs::read(format!("/proc/{caller}/status"))?).into_owned();
    let process = regex!(r"\nTgid:\t([0-9]+)").captures(&status).and_then(|found| found[1].parse().ok());
    let socket = take_descriptor(process.ok_or(Errno::ESRCH)?, descriptor as i32)?;
    // SAFETY: this request reads a `u64`. It fails if the caller has died, and its number could be another's.
    unsafe { request(listener, libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut { call.id }) }?;
    // A name that starts with a zero is abstract, and the network namespace covers those.
    let name = address.strip_prefix(&UNIX_FAMILY).and_then(|rest| rest.split(|&byte| byte == 0).next());
    let path = name.filter(|name| !name.is_empty()).map(|name| Path::new(OsStr::from_bytes(name)));
    let target = path.map(|path| open_own_socket(path, caller)).transpose()?;
    if let Some(target) = &target {
        address = [&UNIX_FAMILY, descriptor_path(target).as_os_str().as_bytes()].concat();
    }
    // SAFETY: the address is readable for the length that is given.
    let status = unsafe { libc::connect(socket.as_raw_fd(), address.as_ptr().cast(), address.len() as u32) };
    Ok(Errno::result(status).map(drop)?)
}

/// Opens the socket at `path`, if it is in a folder that the command may write and was bound in its network.
fn open_own_socket(path: &Path, caller: i32) -> io::Result<OwnedFd> {
    let own = PathBuf::from(format!("/proc/{caller}"));
    let path = path.strip_prefix("/proc/self").map_or_else(|_| own.join("cwd").join(path), |rest| own.join(rest));
    let open = |path: &Path| rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
    let (reached, target) = path.ancestors().find_map(|part| Some((part, open(part).ok()?))).ok_or(Errno::EACCES)?;
    // Elsewhere the answer is the same whether or not there is a socket.
    if rustix::fs::fstatvfs(&target)?.f_flag.contains(StatVfsMountFlags::RDONLY) {
        return Err(Errno::EACCES.into());
    }
    if reached != path {
        return Err(Errno::ENOENT.into());
    }
    let identity = |path: &Path| path.metadata().map(|file| (file.dev(), file.ino())).ok();
    let is_target = |bound: &Path| match bound.is_relative() || bound.starts_with("/proc") {
        true => bound.file_name() == path.file_name(),
        false => identity(bound) == identity(&descriptor_path(&target)),
    };
    let table = String::from_utf8_lossy(&fs::read("/proc/self/net/unix")?).into_owned();
    let is_bound = regex!(r"(?m)^(?:\S+ +){7}(.+)$").captures_iter(&table).any(|row| is_target(Path::new(&row[1])));
    if is_bound { Ok(target) } else { Err(Errno::ECONNREFUSED.into()) }
}

fn descriptor_path(file: &OwnedFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

fn take_descriptor(process: i32, descriptor: i32) -> io::Result<OwnedFd> {
    let process = pidfd_open(Pid::from_raw(process).ok_or(Errno::ESRCH)?, PidfdFlags::empty())?;
    Ok(pidfd_getfd(process, descriptor, PidfdGetfdFlags::empty())?)
}
