//! Parses the command line, under the name `spinnery` or `yarn`, and finds the configuration
//! directory.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::{ArgMatches, Command};

use crate::scripts::link::{self, variable};
use crate::yarn::flags;

/// The result of parsing the command line.
pub enum Parsed {
    /// A command to run.
    Command {
        matches: ArgMatches,
        /// The position of the subcommand among the arguments.
        subcommand_index: usize,
    },
    /// Help or a usage error has been printed, and the program should exit with this status.
    Exit(ExitCode),
}

/// Parses the arguments. When linked as `yarn`, a command that only Hadoop implements replaces this
/// process with Hadoop's script, and the function does not return.
pub fn parse(mut program: Command, args: &[OsString]) -> anyhow::Result<Parsed> {
    if link::is_yarn() {
        link::reexec_with_hadoop_home(args)?;
        program = program.bin_name("yarn");
    }
    program.build();
    let index = flags::subcommand_index(&program, args);
    if let Some(index) = index
        && link::is_yarn()
    {
        delegate_if_unsupported(&program, args, index)?;
    }

    let index = index.unwrap_or(args.len());
    let mut args = args.to_vec();
    // `help SUBCOMMAND` becomes `SUBCOMMAND --help`, whose flags are spelled as Hadoop's are.
    if let [help, subcommand] = &mut args[index..]
        && help == "help"
        && flags::yarn_subcommand(&program, subcommand).is_some()
    {
        *help = std::mem::replace(subcommand, "--help".into());
    }
    let mut subcommand =
        args.get(index).and_then(|arg| flags::yarn_subcommand(&program, arg)).cloned();
    if let Some(subcommand) = &subcommand {
        flags::add_dashes(subcommand, &mut args[index + 1..]);
    }
    Ok(match (program.try_get_matches_from(args), &mut subcommand) {
        (Ok(matches), subcommand) => {
            let help_status = subcommand.as_mut().zip(matches.subcommand());
            let help_status = help_status.and_then(|(subcommand, (_, matches))| {
                flags::print_help_if_no_action(subcommand, matches)
            });
            help_status.map_or(Parsed::Command { matches, subcommand_index: index }, Parsed::Exit)
        }
        (Err(error), Some(subcommand)) => {
            Parsed::Exit(flags::print_parse_error(subcommand, &error))
        }
        (Err(error), None) => {
            let _ = error.print();
            // Hadoop's script exits with 1 on a usage error.
            let usage_status = if link::is_yarn() { 1 } else { 2 };
            Parsed::Exit(if error.use_stderr() { usage_status } else { 0 }.into())
        }
    })
}

/// Runs Hadoop's script in place of this process if Spinnery lacks the subcommand or the flags.
fn delegate_if_unsupported(
    program: &Command,
    args: &[OsString],
    index: usize,
) -> anyhow::Result<()> {
    let is_unknown = program.find_subcommand(&args[index]).is_none();
    let subcommand = flags::yarn_subcommand(program, &args[index]);
    if is_unknown
        || subcommand
            .is_some_and(|subcommand| flags::needs_hadoop_script(subcommand, &args[index + 1..]))
    {
        let config_option = args[..index].windows(2).find(|pair| pair[0] == "--config");
        let directory = config_dir(config_option.map(|pair| pair[1].clone().into()));
        link::exec_hadoop_script(args, index, directory.ok().as_deref())?;
    }
    if is_unknown { Err(link::no_script_for(&args[index])) } else { Ok(()) }
}

/// The configuration directory: `--config`, then the environment, then the installed package's.
pub fn config_dir(config_option: Option<PathBuf>) -> anyhow::Result<PathBuf> {
    let in_home = || {
        if link::is_yarn() { Some(variable("HADOOP_HOME")?.join("etc/hadoop")) } else { None }
    };
    // Both packages link PREFIX/etc/hadoop to /etc/spinnery. A build in a checkout has none.
    let installed = || {
        let program = std::env::current_exe().ok()?;
        program.ancestors().nth(2)?.join("etc/hadoop").canonicalize().ok()
    };
    (config_option
        .or_else(|| variable("YARN_CONF_DIR"))
        .or_else(|| variable("HADOOP_CONF_DIR"))
        .or_else(in_home)
        .or_else(installed))
    .context("no configuration directory: pass --config DIR, or set HADOOP_CONF_DIR")
}
