//! What a test asks a node to run.

use std::fs::{self, File, OpenOptions};
use std::io::Read;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, mkfifoat};
use spinnery_protocol::security::Credentials;
use spinnery_protocol::wire::local_resource::{LocalResourceType, LocalResourceVisibility};
use spinnery_protocol::{enumeration, field, wire};
use spinnery_records::{ContainerClass, Resources, Timestamp};

/// A launch context, and the size and class of its container.
#[derive(Clone)]
pub struct Job {
    pub context: wire::ContainerLaunchContext,
    pub size: Resources,
    pub class: ContainerClass,
}

impl Job {
    /// Runs a bash script, with its output in the logs `stdout` and `stderr`.
    pub fn script(text: &str) -> Job {
        let command = format!("exec 1><LOG_DIR>/stdout 2><LOG_DIR>/stderr; {text}");
        // The launch script puts the command between double quotes.
        let escape = |text: String, special| text.replace(special, &format!("\\{special}"));
        let commands = vec![['\\', '"', '$', '`'].into_iter().fold(command, escape)];
        Job {
            context: wire::ContainerLaunchContext { command: commands, ..Default::default() },
            size: Resources::new(256, 1),
            class: ContainerClass::Guaranteed,
        }
    }

    pub fn size(self, memory_mb: u64, vcores: u64) -> Job {
        Job { size: Resources::new(memory_mb, vcores), ..self }
    }

    pub fn class(self, class: ContainerClass) -> Job {
        Job { class, ..self }
    }

    pub fn variable(mut self, name: &str, value: &str) -> Job {
        self.context.set_variable(name, value.to_owned());
        self
    }

    pub fn credentials(mut self, credentials: &Credentials) -> Job {
        self.context.tokens = Some(credentials.to_bytes());
        self
    }

    pub fn resource(
        mut self,
        name: &str,
        source: &Path,
        kind: LocalResourceType,
        visibility: LocalResourceVisibility,
    ) -> Job {
        let modified =
            fs::metadata(source).map(|metadata| Timestamp::from(metadata.modified().unwrap()));
        let scheme = Some("file".to_owned());
        let path = Some(source.display().to_string());
        let resource = wire::LocalResource {
            resource: field(wire::URL { scheme, file: path, ..Default::default() }),
            timestamp: Some(modified.map_or(0, Timestamp::as_i64)),
            type_: enumeration(kind),
            visibility: enumeration(visibility),
            ..Default::default()
        };
        let name = Some(name.to_owned());
        let resource = field(resource);
        self.context.local_resources.push(wire::container_launch_context::StringLocalResourceMap {
            key: name,
            value: resource,
            ..Default::default()
        });
        self
    }
}

/// A pipe that all of a job's processes hold open, which shows without a race whether any is alive.
pub struct Lifeline {
    pub path: PathBuf,
    end: File,
}

impl Lifeline {
    pub fn new(path: PathBuf) -> Lifeline {
        mkfifoat(CWD, &path, Mode::RWXU).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o666)).unwrap();
        let flags = OFlags::NONBLOCK.bits().cast_signed();
        let end = OpenOptions::new().read(true).custom_flags(flags).open(&path).unwrap();
        Lifeline { path, end }
    }

    pub fn is_held(&self) -> bool {
        !matches!((&self.end).read(&mut [0]), Ok(0))
    }

    /// A job that tries every way to outlive its container, and then prints `ready` and its
    /// supervisor's pid. It ignores SIGTERM, leaves its session, keeps changing its pid, and locks
    /// its own directories.
    pub fn stubborn_job(&self) -> Job {
        Job::script(&format!(
            r#"exec 9>{}; trap '' TERM
            mkdir -p locked/inner; chmod 0 locked/inner locked
            echo '[ $1 -gt 0 ] && setsid bash $0 $(($1 - 1)) &' > hop; setsid bash hop 20000
            (setsid sleep 600 &)
            echo ready $PPID; sleep 600"#,
            self.path.display()
        ))
    }
}
