//! The system calls that have no safe wrapper. All of this crate's `unsafe` is here.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::{mem, ptr};

/// A `signalfd`, on which signals arrive as readable data and do not interrupt the process.
pub struct SignalQueue(File);

impl SignalQueue {
    /// Diverts `signals` to a new queue. The process must have one thread only.
    pub fn divert(signals: &[libc::c_int]) -> io::Result<Self> {
        let set = signal_set(signals);
        // SAFETY: `set` is initialized, and a descriptor that `signalfd` returns is ours alone.
        unsafe {
            // An inherited "ignore" would have the kernel discard the exit codes of children.
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            libc::sigprocmask(libc::SIG_BLOCK, &set, ptr::null_mut());
            match libc::signalfd(-1, &set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK) {
                -1 => Err(io::Error::last_os_error()),
                descriptor => Ok(SignalQueue(File::from_raw_fd(descriptor))),
            }
        }
    }

    /// The number of a signal that has arrived, if any has.
    pub fn take(&mut self) -> Option<libc::c_int> {
        let mut info = [0; size_of::<libc::signalfd_siginfo>()];
        self.0.read_exact(&mut info).ok()?;
        info.first_chunk().copied().map(libc::c_int::from_ne_bytes)
    }
}

impl AsFd for SignalQueue {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn signal_set(signals: &[libc::c_int]) -> libc::sigset_t {
    // SAFETY: a `sigset_t` is plain integers, and both calls only write into it.
    unsafe {
        let mut set = mem::zeroed();
        libc::sigemptyset(&mut set);
        for &signal in signals {
            libc::sigaddset(&mut set, signal);
        }
        set
    }
}

/// Has `command` start as the leader of a new session, with no signal blocked or ignored.
///
/// Both are inherited, and a daemon that a script started with `nohup … &` ignores SIGQUIT, which
/// is how a JVM is asked for a thread dump.
pub fn start_in_new_session(command: &mut Command) -> &mut Command {
    let none = signal_set(&[]);
    // SAFETY: between fork and exec, the closure makes only async-signal-safe system calls.
    unsafe {
        command.pre_exec(move || {
            for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM] {
                libc::signal(signal, libc::SIG_DFL);
            }
            rustix::process::setsid()?;
            libc::sigprocmask(libc::SIG_SETMASK, &none, ptr::null_mut());
            Ok(())
        })
    }
}

/// Has the kernel reap this process's children as they end, so that they leave no zombies.
pub fn reap_children_automatically() {
    // SAFETY: no handler is installed.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
}

/// Which of the two processes has returned from a fork.
pub enum Side {
    Parent,
    Child,
}

/// Forks. In the child, standard input becomes a copy of standard output, which closes the child's
/// copy of the parent's socket. The process must have one thread only.
pub fn fork_without_input() -> io::Result<Side> {
    // SAFETY: with one thread, the child is a whole copy and finds no lock held. Standard input
    // stays an open descriptor.
    unsafe {
        match libc::fork() {
            -1 => Err(io::Error::last_os_error()),
            0 => {
                libc::dup2(libc::STDOUT_FILENO, libc::STDIN_FILENO);
                Ok(Side::Child)
            }
            _ => Ok(Side::Parent),
        }
    }
}

/// Gives free pages back to the kernel. Left to itself, glibc keeps all below the last one in use.
pub fn return_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes the allocator's locks, and touches only memory that is free.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Sets the name that `top` shows, which after running `/proc/self/exe` is "exe".
pub fn set_process_name(name: &CStr) {
    // SAFETY: the kernel copies at most 16 bytes from the terminated string.
    unsafe { libc::prctl(libc::PR_SET_NAME, name.as_ptr()) };
}

fn checked(status: libc::c_int) -> io::Result<()> {
    if status == -1 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Moves this process to a new user or mount namespace. It must have one thread only.
pub fn unshare(namespace: libc::c_int) -> io::Result<()> {
    // SAFETY: it takes no pointers, and with one thread nothing that it unshares is relied on.
    checked(unsafe { libc::unshare(namespace) })
}

/// Stops later mounts from propagating to the host. The host's, such as those of autofs, still
/// arrive.
pub fn keep_mounts_to_this_namespace() -> io::Result<()> {
    let flags = libc::MS_REC | libc::MS_SLAVE;
    // SAFETY: the target is a terminated string, and the kernel ignores the other pointers.
    checked(unsafe { libc::mount(ptr::null(), c"/".as_ptr(), ptr::null(), flags, ptr::null()) })
}

/// Covers a directory with an empty one that cannot be written.
pub fn mount_empty_directory(target: &Path) -> io::Result<()> {
    let target = CString::new(target.as_os_str().as_bytes())?;
    let source = c"spinnery".as_ptr();
    let kind = c"tmpfs".as_ptr();
    let options = c"mode=555".as_ptr();
    let flags = libc::MS_RDONLY | libc::MS_NOSUID | libc::MS_NODEV | libc::MS_NOEXEC;
    // SAFETY: all four pointers are to terminated strings that outlive the call.
    checked(unsafe { libc::mount(source, target.as_ptr(), kind, flags, options.cast()) })
}

/// Gives up all capabilities of the calling thread, and of those that it starts.
pub fn drop_capabilities() -> io::Result<()> {
    // As in capset(2): version 3 and "this thread", then two words each of three empty sets.
    let mut header: [u32; 2] = [0x2008_0522, 0];
    let sets = [0u32; 6];
    // SAFETY: both arrays have the layout and the size that this version asks for.
    let status = unsafe { libc::syscall(libc::SYS_capset, header.as_mut_ptr(), sets.as_ptr()) };
    checked(status as libc::c_int)
}

/// Whether the kernel confirms that no process has the file open for writing. `file` must be open
/// for reading only, and this account's own.
///
/// The kernel grants a read lease only in that case. It lasts until `file` is closed.
pub fn has_no_writer(file: &File) -> bool {
    /// Linux's value, which the `libc` crate has only for some targets.
    const F_SETSIG: libc::c_int = 10;
    let descriptor = file.as_raw_fd();
    // SAFETY: the descriptor is open, and both commands take an integer.
    unsafe {
        // A later writer breaks the lease with a signal. The usual one, SIGIO, would end this
        // process.
        libc::fcntl(descriptor, F_SETSIG, libc::SIGURG) == 0
            && libc::fcntl(descriptor, libc::F_SETLEASE, libc::F_RDLCK) == 0
    }
}
