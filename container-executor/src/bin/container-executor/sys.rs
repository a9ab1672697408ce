//! Every change of identity, and all of this program's `unsafe`.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, OsStr, c_char, c_int};
use std::mem::MaybeUninit;
use std::os::fd::{OwnedFd, RawFd};
use std::{fs, io, process, ptr};

use rustix::fs::{Mode, mkdirat};
use rustix::io::Errno;
use rustix::process::{Gid, Uid, chdir, geteuid, getuid, umask};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};

use crate::accounts::{PasswdEntry, User};
use crate::failure::{Code, IoContext, Result};
use crate::paths;

/// Linux's `NGROUPS_MAX`.
const MAX_GROUPS: usize = 65536;
/// The largest buffer for a group's entry, which lists all its members.
const MAX_ENTRY_BYTES: usize = 64 * 1024 * 1024;

/// Drops all that the caller could influence this program with, or leak to a job: descriptors other
/// than the standard streams, the environment, the umask and the working directory.
pub fn drop_inherited_state() -> Result<()> {
    const OPEN: &str = "/proc/self/fd";
    let entries = fs::read_dir(OPEN).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let descriptors: Vec<RawFd> = (entries.context(Code::Other, "list", OPEN)?.into_iter())
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect();
    // SAFETY: there is one thread, and nothing in it holds a descriptor or a variable yet.
    unsafe {
        for descriptor in
            descriptors.into_iter().filter(|&descriptor| descriptor > libc::STDERR_FILENO)
        {
            libc::close(descriptor);
        }
        libc::clearenv();
    }
    umask(Mode::from_raw_mode(0o022));
    chdir("/").context(Code::Other, "enter", "/")
}

/// From this call on, files are reached with the caller's rights, and created in the executor's
/// group.
pub fn act_as_caller(group: Gid) -> Result<()> {
    // SAFETY: the call takes a plain number.
    checked(unsafe { libc::setegid(group.as_raw()) }).context(
        Code::SwitchUser,
        "set",
        "the group",
    )?;
    act_as(getuid());
    Ok(())
}

/// Runs `action` with a user's rights, and then returns to the present ones.
pub fn acting_as<T>(uid: Uid, action: impl FnOnce() -> T) -> T {
    let before = geteuid();
    act_as(uid);
    let outcome = action();
    act_as(before);
    outcome
}

fn act_as(uid: Uid) {
    // SAFETY: the calls take plain numbers.
    let switched = unsafe {
        // The switch goes through root, because leaving root is what clears the effective
        // capabilities. A binary that is not setuid fails this step, and goes on as its caller to
        // say what is wrong.
        libc::seteuid(0);
        libc::seteuid(uid.as_raw())
    };
    if let Err(failure) = checked(switched).context(Code::SwitchUser, "switch", "users") {
        process::exit(failure.report().into());
    }
}

/// Runs `action` as a user to whom files' modes do not apply. Every other check of the kernel's
/// sees only that user.
pub fn overriding_modes_as<T>(uid: Uid, action: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    acting_as(uid, || {
        let mut sets = capabilities(None)?;
        sets.effective = CapabilitySet::DAC_OVERRIDE;
        set_capabilities(None, sets)?;
        action()
    })
}

/// Opens a subdirectory, first creating it as `owner` if it is missing. `owner` need not have the
/// right to write in `parent`.
///
/// The directory has its final owner from the start. If root created it and then changed the owner,
/// whoever can write in `parent` could swap in something else to be given away.
pub fn ensure_directory(
    parent: &OwnedFd,
    name: &OsStr,
    owner: Uid,
    mode: Mode,
) -> io::Result<OwnedFd> {
    overriding_modes_as(owner, || match mkdirat(parent, name, mode) {
        Ok(()) | Err(Errno::EXIST) => paths::open_subdirectory(parent, name),
        Err(error) => Err(error.into()),
    })
}

/// Takes on a user's rights and groups, with no way back to root.
///
/// A process can be signalled by the user that `real` names.
pub fn become_permanently(user: &User, real: Uid) -> Result<()> {
    act_as(Uid::ROOT);
    let uid = user.uid.as_raw();
    let gid = user.gid.as_raw();
    let real = real.as_raw();
    // SAFETY: `setgroups` reads as many ids as it is told, and the rest take plain numbers.
    let switch = || unsafe {
        checked(libc::setgroups(user.groups.len(), user.groups.as_ptr()))?;
        checked(libc::setresgid(gid, gid, gid))?;
        checked(libc::setresuid(real, uid, real))?;
        match libc::seteuid(0) {
            0 => Err(io::Error::other("root's rights could be taken back")),
            _ => Ok(()),
        }
    };
    switch().context(Code::SwitchUser, "become", &user.name)
}

fn checked(status: c_int) -> io::Result<()> {
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

pub fn find_user(name: &str) -> io::Result<Option<PasswdEntry>> {
    look_up(name, libc::getpwnam_r, |entry| {
        // SAFETY: the name is a terminated string in the buffer, which outlives this closure.
        let name = unsafe { CStr::from_ptr(entry.pw_name) };
        PasswdEntry {
            name: name.to_string_lossy().into_owned(),
            uid: entry.pw_uid,
            gid: entry.pw_gid,
        }
    })
}

pub fn find_group(name: &str) -> io::Result<Option<u32>> {
    look_up(name, libc::getgrnam_r, |entry| entry.gr_gid)
}

pub fn groups_of(user: &str, primary: u32) -> io::Result<Vec<u32>> {
    let user = CString::new(user)?;
    let mut groups = vec![0; MAX_GROUPS];
    let mut count = MAX_GROUPS as c_int;
    // SAFETY: the call writes at most `count` ids.
    if unsafe { libc::getgrouplist(user.as_ptr(), primary, groups.as_mut_ptr(), &mut count) } < 0 {
        return Err(io::Error::other(format!("it has more than {MAX_GROUPS} groups")));
    }
    groups.truncate(count as usize);
    Ok(groups)
}

type LookUp<E> =
    unsafe extern "C" fn(*const c_char, *mut E, *mut c_char, usize, *mut *mut E) -> c_int;

fn look_up<E, T>(name: &str, call: LookUp<E>, read: fn(&E) -> T) -> io::Result<Option<T>> {
    let name = CString::new(name)?;
    let mut buffer = vec![0; 16 * 1024];
    loop {
        let mut entry = MaybeUninit::uninit();
        let mut found = ptr::null_mut();
        // SAFETY: each pointer is valid for its size, and `found` ends up null or at `entry`.
        unsafe {
            let room = buffer.len();
            match call(name.as_ptr(), entry.as_mut_ptr(), buffer.as_mut_ptr(), room, &mut found) {
                0 => return Ok(found.as_ref().map(read)),
                libc::ENOENT | libc::ESRCH => return Ok(None),
                libc::ERANGE if room < MAX_ENTRY_BYTES => buffer.resize(room * 4, 0),
                error => return Err(io::Error::from_raw_os_error(error)),
            }
        }
    }
}
