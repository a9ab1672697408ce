//! The entry point of helper processes, which runs the code of the role that the arguments name.

use std::io::{self, Write};
use std::process::ExitCode;

use crate::executor::hiding;
use crate::helper::Role;
use crate::{localize, logs, os, runtime};

/// Does a helper's work, if this process was started as one. Call it first thing in `main`.
pub fn helper_main() -> Option<ExitCode> {
    let flag = std::env::args_os().nth(1)?;
    let roles = [Role::Supervise, Role::Start, Role::Localize, Role::Logs, Role::ProbeStoreHiding];
    let role = roles.into_iter().find(|role| flag == role.flag())?;
    os::sys::set_process_name(c"spinnery-helper");
    let arguments: Vec<_> = std::env::args_os().skip(2).collect();
    let outcome = hiding::enter(&arguments).and_then(|()| match role {
        Role::Supervise => runtime::process::fork_server::run(),
        Role::Start => runtime::work_directory::enter(),
        Role::Localize => localize::fetch::run(),
        Role::Logs => logs::run_helper(),
        Role::ProbeStoreHiding => Ok(()),
    });
    Some(outcome.map_or_else(
        |error| {
            // The NodeManager, and the pipe that it logged to, may be gone.
            let _ = writeln!(io::stderr(), "{error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    ))
}
