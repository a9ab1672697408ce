//! The few cgroup operations that need root. The NodeManager sets the limits itself.

use std::ffi::{CString, OsStr};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Mode, OFlags, fstat, fstatfs, statat};
use rustix::io::Errno;
use rustix::mount::MountFlags;
use rustix::process::{Pid, Uid, getuid};
use spinnery_container_executor::config::{Config, FILE_NAME, MOUNT_CGROUP};

use crate::command::{Mount, are_controllers};
use crate::failure::{Code, IoContext, Result, quoted};
use crate::{paths, sys};

const V1_MAGIC: u32 = 0x0027_e0eb;
const V2_MAGIC: u32 = 0x6367_7270;

/// The suffixes of systemd's units. systemd would move a unit into a group of its name, and so
/// under the caller's control.
const UNIT_SUFFIXES: [&str; 6] = ["slice", "service", "scope", "socket", "mount", "swap"];

/// A directory that is known to be on cgroupfs.
pub struct Cgroup {
    directory: OwnedFd,
    path: PathBuf,
    is_v2: bool,
}

impl Cgroup {
    /// Opens a group that is YARN's: the caller's, and inside the cfg's hierarchy if it names one.
    pub fn open(config: &Config, path: &Path) -> Result<Cgroup> {
        require_named(config, path)?;
        Cgroup::verify(paths::open_through_root_links(path), path)?.require_owned_by_caller()
    }

    fn verify(directory: io::Result<OwnedFd>, path: &Path) -> Result<Cgroup> {
        let directory = directory.context(Code::Cgroup, "open the cgroup", path)?;
        let magic = fstatfs(&directory).context(Code::Cgroup, "examine", path)?.f_type as u32;
        if magic != V1_MAGIC && magic != V2_MAGIC {
            return Err(Code::Cgroup.because(format!("{} is not a cgroup", path.display())));
        }
        Ok(Cgroup { directory, path: path.to_owned(), is_v2: magic == V2_MAGIC })
    }

    fn require_owned_by_caller(self) -> Result<Cgroup> {
        paths::require_owned_by_caller(&self.directory, &self.path, Code::Cgroup).map(|_| self)
    }

    /// Moves this process in. On v2 that takes the right to write in a common ancestor.
    pub fn join(&self) -> Result<()> {
        let joined = sys::acting_as(Uid::ROOT, || self.write("cgroup.procs", "0"));
        joined.context(Code::Cgroup, "join the cgroup", &self.path)
    }

    /// Moves a process of `owner`'s in. Root takes no part, so that the kernel refuses a pid that
    /// has just passed to a stranger: v1 moves only the writer's own processes, and v2 only those
    /// that are already below a group of the writer's.
    pub fn adopt(&self, pid: Pid, owner: Uid) -> Result<()> {
        let write = || self.write("cgroup.procs", &pid.as_raw_pid().to_string());
        let moved = if self.is_v2 { write() } else { sys::overriding_modes_as(owner, write) };
        moved.context(Code::Cgroup, "move a process into the cgroup", &self.path)
    }

    pub fn members(&self) -> Result<Vec<Pid>> {
        let list = self.file("cgroup.procs", OFlags::RDONLY).and_then(io::read_to_string);
        let list = list.context(Code::Cgroup, "list the members of", &self.path)?;
        Ok(list.lines().filter_map(|line| Pid::from_raw(line.parse().ok()?)).collect())
    }

    /// Enables `cpu` and `memory` for this group's children. On v2, a group has only the
    /// controllers that its parent passes down.
    fn pass_controllers_down(&self, config: &Config) {
        let device =
            |name| statat(&self.directory, name, AtFlags::empty()).map(|status| status.st_dev);
        let is_top = matches!((device("."), device("..")), (Ok(own), Ok(above)) if own != above);
        // Any other group may be some service's, which root must not change at the caller's
        // request.
        let is_open_to_yarn = is_top || config.cgroup_root.as_ref() == Some(&self.path);
        sys::acting_as(if is_open_to_yarn { Uid::ROOT } else { getuid() }, || {
            for controller in ["+cpu", "+memory"] {
                // The NodeManager knows which it needs, and reports one that is missing.
                let _ = self.write("cgroup.subtree_control", controller);
            }
        });
    }

    fn file(&self, name: &str, access: OFlags) -> io::Result<File> {
        paths::open_at(&self.directory, name, access | OFlags::NOFOLLOW).map(File::from)
    }

    fn write(&self, name: &str, text: &str) -> io::Result<()> {
        self.file(name, OFlags::WRONLY)?.write_all(text.as_bytes())
    }
}

/// Requires a path at or below `ROOT/HIERARCHY` (v2) or `ROOT/CONTROLLER/HIERARCHY` (v1), as far
/// as the cfg names those.
fn require_named(config: &Config, path: &Path) -> Result<()> {
    let is_named = match (&config.cgroup_root, &config.cgroup_hierarchy) {
        (None, None) => true,
        (Some(root), None) => path.starts_with(root),
        (None, Some(hierarchy)) => path.ancestors().any(|group| group.ends_with(hierarchy)),
        (Some(root), Some(hierarchy)) => path.strip_prefix(root).is_ok_and(|below| {
            let mut rest = below.iter();
            let first = rest.next().and_then(OsStr::to_str).unwrap_or_default();
            // Beside v1, systemd mounts v2 as `unified`.
            let is_mount = are_controllers(first) || first == "unified";
            below.starts_with(hierarchy) || is_mount && rest.as_path().starts_with(hierarchy)
        }),
    };
    is_named.then_some(()).ok_or_else(|| {
        let path = path.display();
        Code::Cgroup.because(format!(
            "{path} is outside the root and yarn-hierarchy that [cgroups] names in {FILE_NAME}"
        ))
    })
}

/// Creates a group, and the missing ones above it, owned by the caller. No existing group changes
/// its owner.
pub fn create(config: &Config, path: &Path) -> Result<()> {
    require_named(config, path)?;
    ensure(config, path).map(drop)
}

fn ensure(config: &Config, path: &Path) -> Result<Cgroup> {
    let (above, name) = split(path)?;
    let is_unit = path
        .extension()
        .is_some_and(|extension| UNIT_SUFFIXES.iter().any(|unit| extension == *unit));
    let parent = match Cgroup::verify(paths::open_through_root_links(above), above) {
        Err(failure) if failure.errno == Some(Errno::NOENT) => ensure(config, above)?,
        parent => parent?,
    };
    let directory = if is_unit {
        paths::open_subdirectory(&parent.directory, name)
            .map_err(|_| io::Error::other("it is missing, and such a name is systemd's to create"))
    } else {
        // The kernel gives a group's files to whoever creates it.
        sys::ensure_directory(&parent.directory, name, getuid(), Mode::from_raw_mode(0o755))
    };
    let group = Cgroup::verify(directory, path)?.require_owned_by_caller()?;
    if parent.is_v2 {
        parent.pass_controllers_down(config);
    }
    Ok(group)
}

/// Mounts v1 controllers, unless a cgroup file system is already there.
pub fn mount(config: &Config, Mount { controllers, path }: &Mount) -> Result<()> {
    if !config.may_mount_cgroups {
        return Err(Code::FeatureOff.because(format!(
            "mounting cgroups is switched off: set {MOUNT_CGROUP}=true in {FILE_NAME}, or mount \
             {controllers} at {} yourself",
            path.display()
        )));
    }
    if Cgroup::verify(paths::open_through_root_links(path), path).is_ok() {
        return Ok(());
    }
    let place = open_mount_point(config, controllers, path)?;
    let flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
    let mounted = sys::acting_as(Uid::ROOT, || {
        let options = CString::new(controllers.as_str())?;
        match rustix::mount::mount("cgroup", paths::path_of(&place), "cgroup", flags, &*options) {
            Err(Errno::BUSY) => Err(io::Error::other(
                "it is already in use, on v2 or together with other controllers; see /proc/mounts",
            )),
            outcome => Ok(outcome?),
        }
    });
    mounted.context(Code::Other, &format!("mount {controllers} at"), path)
}

/// Opens and checks the directory to mount on. The caller can create directories in what is
/// mounted, so it must not cover one that the system reads.
fn open_mount_point(config: &Config, controllers: &str, path: &Path) -> Result<OwnedFd> {
    let refuse = |why: &str| Err(Code::Command.because(format!("{} {why}", path.display())));
    let (above, name) = split(path)?;
    if name != controllers && !controllers.split(',').any(|controller| name == controller) {
        return refuse("is not named after a controller that is to be mounted on it");
    }
    if config.cgroup_root.as_ref().is_some_and(|root| root != above) {
        return refuse(&format!("is not in the root that [cgroups] names in {FILE_NAME}"));
    }
    let place = match paths::open_through_root_links(above)
        .and_then(|parent| paths::open_subdirectory(parent, name))
    {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            return refuse(&format!("is missing; run: mkdir -p {}", quoted(path)));
        }
        place => place.context(Code::Command, "open", path)?,
    };
    if fstat(&place).context(Code::Command, "examine", path)?.st_uid != 0 {
        paths::require_owned_by_caller(&place, path, Code::Command)?;
    }
    match fs::read_dir(paths::path_of(&place)).context(Code::Command, "list", path)?.next() {
        None => Ok(place),
        Some(_) => refuse("is not empty"),
    }
}

fn split(path: &Path) -> Result<(&Path, &OsStr)> {
    path.parent().zip(path.file_name()).ok_or_else(|| Code::Command.because("/ is not a cgroup"))
}
