//! The setuid program through which the NodeManager acts as a job's user.
//!
//! It trusts root, the kernel, the account database and the cfg. It distrusts jobs and its caller,
//! who chooses every argument, the environment and the open descriptors, and may link and rename in
//! its own directories at any moment. No argument, link or rename may make it write, delete, signal
//! or run anything as root or as a banned user, or outside YARN's directories and cgroups. Those
//! are the ones that the caller owns and, if the cfg names any, are among the named ones.
//!
//! After the checks in [`execute`] it has only the caller's rights. Each exception is a call of
//! `sys::acting_as`, `sys::overriding_modes_as` or `sys::become_permanently`:
//!
//! - As root it reads the cfg and `/proc`, looks accounts up, moves itself into one of YARN's
//!   cgroups, passes `cpu` and `memory` down from the top v2 group or the cfg's `root`, and mounts
//!   v1 controllers if the cfg allows that. It also sets the OOM score of a job's processes, to
//!   the highest or to the caller's own.
//! - With the new owner's uid and `CAP_DAC_OVERRIDE` it creates or opens one directory, in a parent
//!   that is open and checked. With the job's uid and that capability it moves the job's processes
//!   into one of YARN's v1 cgroups.
//! - As the job's user it sets that directory's group and mode, and runs, signals and deletes.
//!
//! Root never calls `chown` or `chmod`, and never deletes. A directory is created with its final
//! owner, so nothing else can be put in its place to be given away. Checks are made on open
//! descriptors, and the same descriptors are then used. All `unsafe` is in `sys`.
//!
//! `tests/installed/main.rs` lists the rules with their tests, and docs/cgroups.md says what the
//! executor does not prevent.

mod accounts;
mod cgroups;
mod command;
mod deletion;
mod directories;
mod failure;
mod paths;
mod placement;
mod setup;
mod signals;
mod sys;

use std::convert::Infallible;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{self, ExitCode};

use rustix::fs::Mode;
use rustix::process::umask;

use crate::command::{Command, Program};
use crate::failure::{Code, IoContext, Result};
use crate::placement::Placement;

/// The answer to `--version`, by which the NodeManager distinguishes this program from Hadoop's.
/// The number is the version of the command line.
const VERSION: &str = "spinnery container-executor 3";

fn main() -> ExitCode {
    match execute() {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => failure.report().into(),
    }
}

/// The whole program: sanitize, parse, check the installation, drop privilege, and act.
fn execute() -> Result<()> {
    sys::drop_inherited_state()?;
    let Some(command) = Command::parse(std::env::args_os().skip(1).collect())? else {
        return writeln!(io::stdout(), "{VERSION}").context(Code::Command, "write", "the version");
    };
    let setup = setup::check()?;
    sys::act_as_caller(setup.group)?;
    let config = &setup.config;

    match command {
        Command::CheckSetup => Ok(()),
        Command::Run { run_as, application, disks, placement, program } => {
            let user = accounts::admit(config, &run_as)?;
            let placement = Placement::open(config, &placement)?;
            directories::prepare(&setup, &disks, &application, &user)?;
            placement.enter()?;
            sys::become_permanently(&user, user.uid)?;
            match exec(program)? {}
        }
        Command::Move { run_as, placement, root } => {
            let user = accounts::admit(config, &run_as)?;
            Placement::open(config, &placement)?.move_descendants(root, &user)
        }
        Command::Signal { run_as, signal, targets } => {
            let user = accounts::admit(config, &run_as)?;
            let targets = signals::verify(config, targets)?;
            sys::become_permanently(&user, accounts::NO_ACCOUNT)?;
            signals::send(signal, &targets)
        }
        Command::Delete { run_as, disks, paths } => {
            let user = accounts::admit(config, &run_as)?;
            let deletions = deletion::verify(config, &disks, &paths)?;
            sys::become_permanently(&user, accounts::NO_ACCOUNT)?;
            deletion::execute(&deletions)
        }
        Command::CreateCgroup(path) => cgroups::create(config, &path),
        Command::MountCgroups { hierarchy, mounts } => mounts.iter().try_for_each(|mount| {
            cgroups::mount(config, mount)?;
            cgroups::create(config, &mount.path.join(&hierarchy))
        }),
    }
}

fn exec(Program { path, arguments }: Program) -> Result<Infallible> {
    umask(Mode::from_raw_mode(0o027));
    let error = process::Command::new(&path).args(arguments).env_clear().exec();
    Err(error).context(Code::Exec, "run", &path)
}
