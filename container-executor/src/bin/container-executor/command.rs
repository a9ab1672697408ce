//! Parses the command line. Whatever has the wrong form is refused here, before any file is opened.
//!
//! Only the NodeManager makes these calls. Paths are absolute and have no `..`.
//!
//! - `run` creates `usercache/APP_USER` on each local disk and `APP_ID` on each log disk, owned by
//!   `RUN_AS` with mode 2750, and skips a failed disk if another of its kind works. It joins the
//!   cgroups, takes the OOM score, and becomes `PROGRAM`, with umask 027 and no environment. To
//!   localize, the NodeManager has it run a helper, so the executor holds no code for HDFS or
//!   archives.
//! - `move` puts those descendants of `PID` that are `RUN_AS`'s in the cgroups, and gives them the
//!   OOM score, or else the caller's own. It serves to promote and demote a running container.
//! - `signal` signals a process, a process group, all descendants of a process, those outside one
//!   process group, or all members of a cgroup.
//! - `delete` removes trees inside a job's directories, and only empties those that `run` created.
//!   A missing path is no failure.
//! - `create-cgroup` creates the group and its missing parents, owned by the caller.
//! - `--mount-cgroups` mounts v1 controllers on an empty directory that is named after them, and
//!   creates `HIERARCHY` there.
//! - `--version` prints the version of this command line.

use std::ffi::{OsStr, OsString};
use std::path::{Component, Path, PathBuf};

use rustix::process::{Pid, Signal};
use spinnery_container_executor::processes::HIGHEST_OOM_SCORE;

use crate::failure::{Code, Failure, Result};

const USAGE: &str = "\
Usage: container-executor --checksetup
       container-executor --version
       container-executor --mount-cgroups HIERARCHY CONTROLLERS=PATH...
       container-executor create-cgroup DIR
       container-executor run RUN_AS APP_USER APP_ID [DISK]... [PLACE]... -- PROGRAM [ARG]...
       container-executor move RUN_AS [PLACE]... -- PID
       container-executor signal RUN_AS NUMBER (PID | group:PGID | below:PID[:PGID] | cgroup:DIR)...
       container-executor delete RUN_AS DISK... -- PATH...
A DISK is --local-dir DIR or --log-dir DIR. A PLACE is --cgroup DIR or --oom-score-adj 1000.";

const MAX_PATH_BYTES: usize = 4095;
const MAX_NAME_BYTES: usize = 255;

/// The controllers that may be mounted. Any other name would reach the kernel as a mount option,
/// and `release_agent=` runs a program as root.
const CONTROLLERS: &str =
    "blkio cpu cpuacct cpuset devices freezer hugetlb memory net_cls net_prio perf_event pids";

/// A parsed command line. The module's comment says what each command does.
pub enum Command {
    CheckSetup,
    Run {
        run_as: String,
        application: Application,
        disks: Disks,
        placement: PlacementOptions,
        program: Program,
    },
    Move {
        run_as: String,
        placement: PlacementOptions,
        root: Pid,
    },
    Signal {
        run_as: String,
        signal: Signal,
        targets: Vec<Target>,
    },
    Delete {
        run_as: String,
        disks: Disks,
        paths: Vec<PathBuf>,
    },
    CreateCgroup(PathBuf),
    MountCgroups {
        hierarchy: PathBuf,
        mounts: Vec<Mount>,
    },
}

/// The application whose directories `run` creates.
pub struct Application {
    /// Who submitted it, which only names a directory.
    pub user: String,
    pub id: String,
}

/// The local and log directories that the caller names.
#[derive(Default)]
pub struct Disks {
    pub local: Vec<PathBuf>,
    pub log: Vec<PathBuf>,
}

/// The cgroups and the OOM score that the caller names for a job's processes.
#[derive(Default)]
pub struct PlacementOptions {
    pub cgroups: Vec<PathBuf>,
    pub has_highest_oom_score: bool,
}

/// The program that `run` becomes.
pub struct Program {
    pub path: PathBuf,
    pub arguments: Vec<OsString>,
}

/// The processes that `signal` is asked to reach.
pub enum Target {
    Process(Pid),
    Group(Pid),
    Below { root: Pid, spared_group: Option<Pid> },
    Cgroup(PathBuf),
}

/// One `CONTROLLERS=PATH` of `--mount-cgroups`.
pub struct Mount {
    pub controllers: String,
    pub path: PathBuf,
}

impl Command {
    /// Returns no command for `--version`, which must answer even if the installation is faulty.
    pub fn parse(arguments: Vec<OsString>) -> Result<Option<Command>> {
        let (verb, arguments) = arguments.split_first().ok_or_else(usage)?;
        Ok(Some(match (text(verb)?, arguments) {
            ("--version", []) => return Ok(None),
            ("--checksetup", []) => Command::CheckSetup,
            ("run", [run_as, user, id, rest @ ..]) => {
                let mut disks = Disks::default();
                let mut placement = PlacementOptions::default();
                let rest = options(rest, Some(&mut disks), Some(&mut placement))?;
                let (program, arguments) = rest.split_first().ok_or_else(usage)?;
                Command::Run {
                    run_as: name(run_as)?,
                    application: Application { user: name(user)?, id: application_id(id)? },
                    disks,
                    placement,
                    program: Program { path: path(program)?, arguments: arguments.to_vec() },
                }
            }
            ("move", [run_as, rest @ ..]) => {
                let mut placement = PlacementOptions::default();
                let [root] = options(rest, None, Some(&mut placement))? else {
                    return Err(usage());
                };
                Command::Move { run_as: name(run_as)?, placement, root: pid(text(root)?, root)? }
            }
            ("signal", [run_as, number, targets @ ..]) => Command::Signal {
                run_as: name(run_as)?,
                signal: signal(number)?,
                targets: one_or_more(targets, target)?,
            },
            ("delete", [run_as, rest @ ..]) => {
                let mut disks = Disks::default();
                let paths = options(rest, Some(&mut disks), None)?;
                Command::Delete { run_as: name(run_as)?, disks, paths: one_or_more(paths, path)? }
            }
            ("create-cgroup", [group]) => Command::CreateCgroup(path(group)?),
            ("--mount-cgroups", [group, mounts @ ..]) => Command::MountCgroups {
                hierarchy: hierarchy(group)?,
                mounts: one_or_more(mounts, mount)?,
            },
            (
                "--version" | "--checksetup" | "run" | "move" | "signal" | "delete"
                | "create-cgroup" | "--mount-cgroups" | "--help",
                _,
            ) => return Err(usage()),
            _ => return Err(Code::Command.because(format!("{verb:?} is no command\n{USAGE}"))),
        }))
    }
}

/// Parses the options up to `--` into those of the two kinds that the command takes, and returns
/// what follows it.
fn options<'a>(
    mut arguments: &'a [OsString],
    mut disks: Option<&mut Disks>,
    mut placement: Option<&mut PlacementOptions>,
) -> Result<&'a [OsString]> {
    while let [option, value, rest @ ..] = arguments {
        match (text(option)?, &mut disks, &mut placement) {
            ("--", _, _) => return Ok(&arguments[1..]),
            ("--local-dir", Some(disks), _) => disks.local.push(path(value)?),
            ("--log-dir", Some(disks), _) => disks.log.push(path(value)?),
            ("--cgroup", _, Some(placement)) => placement.cgroups.push(path(value)?),
            ("--oom-score-adj", _, Some(placement)) => {
                // Root's rights must not serve to shield a process from the OOM killer.
                if value != HIGHEST_OOM_SCORE {
                    return Err(invalid(value, "1000, the only OOM score that can be asked for"));
                }
                placement.has_highest_oom_score = true;
            }
            _ => return Err(invalid(option, "an option of this command")),
        }
        arguments = rest;
    }
    Err(usage())
}

fn one_or_more<T>(arguments: &[OsString], parse: fn(&OsStr) -> Result<T>) -> Result<Vec<T>> {
    if arguments.is_empty() {
        Err(usage())
    } else {
        arguments.iter().map(|argument| parse(argument)).collect()
    }
}

fn text(argument: &OsStr) -> Result<&str> {
    argument.to_str().ok_or_else(|| invalid(argument, "UTF-8"))
}

/// Parses a user's name, which must also be fit to name one directory.
fn name(argument: &OsStr) -> Result<String> {
    let name = text(argument)?;
    let is_fit = !matches!(name, "" | "." | "..")
        && name.len() <= MAX_NAME_BYTES
        && !name.contains(|character: char| character == '/' || character.is_control());
    is_fit.then(|| name.to_owned()).ok_or_else(|| invalid(argument, "a user's name"))
}

pub fn is_application_id(argument: &str) -> bool {
    let is_number = |digits: &str| {
        digits.bytes().all(|byte| byte.is_ascii_digit()) && digits.parse::<u64>().is_ok()
    };
    let numbers = argument.strip_prefix("application_").and_then(|rest| rest.split_once('_'));
    numbers.is_some_and(|(cluster, number)| is_number(cluster) && is_number(number))
}

fn application_id(argument: &OsStr) -> Result<String> {
    let id = text(argument)?;
    is_application_id(id)
        .then(|| id.to_owned())
        .ok_or_else(|| invalid(argument, "an application id"))
}

/// Parses an absolute path without `..`, which therefore lies below each of its prefixes unless it
/// has links.
fn path(argument: &OsStr) -> Result<PathBuf> {
    let path = Path::new(argument);
    let has_parent_part = path.components().any(|component| component == Component::ParentDir);
    if !path.is_absolute() || has_parent_part || argument.len() > MAX_PATH_BYTES {
        return Err(invalid(argument, "an absolute path without \"..\", of under 4096 bytes"));
    }
    Ok(path.components().collect())
}

fn hierarchy(argument: &OsStr) -> Result<PathBuf> {
    let rooted = path(Path::new("/").join(argument).as_os_str())?;
    rooted.file_name().ok_or_else(|| invalid(argument, "a cgroup's name"))?;
    Ok(rooted.components().skip(1).collect())
}

fn signal(argument: &OsStr) -> Result<Signal> {
    let signal = text(argument)?.parse().ok().and_then(Signal::from_named_raw);
    signal.ok_or_else(|| invalid(argument, "a signal's number"))
}

/// Parses the id of a process or a process group, which is part of `argument`.
fn pid(digits: &str, argument: &OsStr) -> Result<Pid> {
    // To `kill`, 0 and the negative numbers mean many processes, and group 1 means all of them.
    let pid = digits.parse().ok().filter(|&pid| pid > 1).and_then(Pid::from_raw);
    pid.ok_or_else(|| invalid(argument, "a target: an id must be above 1"))
}

fn target(argument: &OsStr) -> Result<Target> {
    let pid = |digits: &str| pid(digits, argument);
    match text(argument)?.split_once(':') {
        None => pid(text(argument)?).map(Target::Process),
        Some(("group", digits)) => pid(digits).map(Target::Group),
        Some(("below", ids)) => Ok(match ids.split_once(':') {
            None => Target::Below { root: pid(ids)?, spared_group: None },
            Some((root, group)) => {
                Target::Below { root: pid(root)?, spared_group: Some(pid(group)?) }
            }
        }),
        Some(("cgroup", group)) => path(group.as_ref()).map(Target::Cgroup),
        Some(_) => Err(invalid(argument, "a target")),
    }
}

pub fn are_controllers(list: &str) -> bool {
    list.split(',').all(|name| CONTROLLERS.split(' ').any(|known| known == name))
}

fn mount(argument: &OsStr) -> Result<Mount> {
    match text(argument)?.split_once('=') {
        Some((controllers, place)) if are_controllers(controllers) => {
            Ok(Mount { controllers: controllers.to_owned(), path: path(place.as_ref())? })
        }
        _ => Err(invalid(
            argument,
            &format!("CONTROLLERS=PATH, with controllers from: {CONTROLLERS}"),
        )),
    }
}

fn usage() -> Failure {
    Code::ArgumentCount.because(format!("wrong number of arguments\n{USAGE}"))
}

fn invalid(argument: &OsStr, wanted: &str) -> Failure {
    Code::Command.because(format!("{argument:?} is not {wanted}"))
}
