//! Sets up logging: its destination, level and format.

use std::io::{self, IsTerminal};
use std::sync::Mutex;

use spinnery_conf::printable;
use spinnery_resourcemanager::AUDIT_TARGET;
use tracing::Level;
use tracing_subscriber::field::MakeExt;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::debug_fn;
use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Layer, fmt};

use crate::scripts::LogFile;

/// The logging flags, which every subcommand accepts.
#[derive(clap::Args)]
pub struct Logging {
    /// The least severe messages to log: error, warn, info or debug [default: info for a daemon,
    /// otherwise warn]
    #[arg(long, global = true, value_name = "LEVEL", env = "SPINNERY_LOG_LEVEL")]
    #[arg(alias = "loglevel")]
    log_level: Option<Level>,

    /// How to write each message, always on one line
    #[arg(long, global = true, value_name = "FORMAT", env = "SPINNERY_LOG_FORMAT")]
    #[arg(value_enum, default_value_t)]
    log_format: Format,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
}

impl Logging {
    /// Installs the global subscriber, which writes to `file` or else to standard error.
    pub fn start(&self, is_daemon: bool, file: Option<LogFile>) {
        let default_level = if is_daemon { Level::INFO } else { Level::WARN };
        let level = self.log_level.unwrap_or(default_level);
        // A higher threshold must not suppress a daemon's audit log.
        let filter =
            Targets::new().with_default(level).with_target(AUDIT_TARGET, level.max(default_level));
        let is_terminal = file.is_none() && io::stderr().is_terminal();
        let to_file = file.map(|file| BoxMakeWriter::new(Mutex::new(file)));
        let lines = fmt::layer().with_writer(to_file.unwrap_or(BoxMakeWriter::new(io::stderr)));
        let lines = match self.log_format {
            Format::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
            Format::Text => {
                // Escaping stops quoted text from ending the line or controlling a terminal.
                let fields = debug_fn(|out, field, value| {
                    if field.name() != "message" {
                        write!(out, "{field}=")?;
                    }
                    write!(out, "{}", printable(&format!("{value:?}")))
                });
                let lines = lines.with_ansi(is_terminal).with_target(false);
                lines.fmt_fields(fields.delimited(" ")).boxed()
            }
        };
        tracing_subscriber::registry().with(lines).with(filter).init();
    }

    /// Whether the log is JSON, in which case standard error must carry nothing but log lines.
    pub fn is_json(&self) -> bool {
        self.log_format == Format::Json
    }
}
