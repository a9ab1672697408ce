//! Support for Hadoop's long flags, which have a single dash.
//!
//! clap requires two dashes. So a second dash is added to each such flag before parsing, and
//! removed again from help, error messages and completion scripts.

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::error::{ContextKind, ErrorKind};
use clap::{Arg, ArgMatches, Command, Subcommand};
use clap_complete::Shell;
use regex_lite::{Captures, Regex};

use super::output::print;
use super::{EXIT_EXCEPTION, EXIT_REFUSED, YarnCommand};
use crate::terminal::escape_controls;

/// The flags that `ApplicationCLI` passes to the client of YARN services, and `-shell`, which opens
/// a shell in a container.
const HADOOP_ONLY_FLAGS: [&str; 10] = [
    "-launch",
    "-save",
    "-start",
    "-stop",
    "-destroy",
    "-flex",
    "-upgrade",
    "-decommission",
    "-enableFastLaunch",
    "-shell",
];

/// The index of the first argument that is neither an option of the program nor an option's value.
pub fn subcommand_index(program: &Command, args: &[OsString]) -> Option<usize> {
    let takes_value = |long| {
        let mut options = program.get_arguments().filter(|arg| arg.get_action().takes_values());
        options.any(|arg| spellings(arg).any(|spelling| spelling == long))
    };
    let mut index = 1;
    while let Some(flag) = args.get(index)?.to_str().and_then(|argument| argument.strip_prefix('-'))
    {
        index += if takes_value(flag.trim_start_matches('-')) { 2 } else { 1 };
    }
    Some(index)
}

fn spellings(arg: &Arg) -> impl Iterator<Item = &str> {
    arg.get_long().into_iter().chain(arg.get_all_aliases().into_iter().flatten())
}

/// The parser of the named subcommand, if it is one that Hadoop's `yarn` also has.
pub fn yarn_subcommand<'a>(program: &'a Command, argument: &OsString) -> Option<&'a Command> {
    program
        .find_subcommand(argument)
        .filter(|subcommand| YarnCommand::has_subcommand(subcommand.get_name()))
}

/// Whether the arguments after a subcommand ask for something that only Hadoop's classes implement.
/// A name in place of an id refers to a YARN service.
pub fn needs_hadoop_script(subcommand: &Command, args: &[OsString]) -> bool {
    let by_name = match subcommand.get_name() {
        "application" => "-status",
        "container" => "-list",
        _ => return false,
    };
    let is_id = |argument: &OsString| {
        ["application_", "appattempt_", "container_"]
            .iter()
            .any(|prefix| argument.to_string_lossy().starts_with(prefix))
    };
    args.iter().any(|argument| HADOOP_ONLY_FLAGS.iter().any(|flag| argument == flag))
        || args.windows(2).any(|pair| pair[0] == by_name && !is_id(&pair[1]))
}

/// Gives each long flag after a subcommand its second dash. Flags match in any case.
pub fn add_dashes(subcommand: &Command, args: &mut [OsString]) {
    for argument in args {
        let Some(flag) = argument.to_str().and_then(|argument| argument.strip_prefix('-')) else {
            continue;
        };
        let (name, value) = flag.split_at(flag.find('=').unwrap_or(flag.len()));
        let known = subcommand
            .get_arguments()
            .flat_map(spellings)
            .find(|spelling| spelling.eq_ignore_ascii_case(name));
        let is_long =
            matches!(name.as_bytes(), [b'a'..=b'z', second, ..] if second.is_ascii_alphabetic());
        if known.is_some() || is_long {
            *argument = format!("--{}{value}", known.unwrap_or(name)).into();
        }
    }
}

/// Whether a long flag is shown with one dash. The rest have two, in Hadoop's manual or as
/// Spinnery's own flags.
fn has_one_dash(long: &str) -> bool {
    !long.contains('-') && !long.starts_with("force") && !["json", "config", "help"].contains(&long)
}

fn with_one_dash(text: &str) -> String {
    let flag = Regex::new(r"(  |, )?--([\w-]+)").expect("a constant pattern");
    let respelled = flag.replace_all(text, |found: &Captures| match found.get(1) {
        _ if !has_one_dash(&found[2]) => found[0].to_owned(),
        // A space replaces the dash, so that the columns of the help stay aligned.
        Some(indent) => format!("{} -{}", indent.as_str(), &found[2]),
        None => format!("-{}", &found[2]),
    });
    escape_controls(respelled)
}

/// Prints help or a usage error, and returns the status that Hadoop's command exits with.
pub fn print_parse_error(subcommand: &Command, error: &clap::Error) -> ExitCode {
    let text = with_one_dash(&error.render().to_string());
    if !error.use_stderr() {
        let _ = print(&text);
        return ExitCode::SUCCESS;
    }
    let _ = io::stderr().write_all(text.as_bytes());
    let is_flag = error
        .get(ContextKind::InvalidArg)
        .is_some_and(|invalid| invalid.to_string().starts_with('-'));
    ExitCode::from(match (subcommand.get_name(), error.kind()) {
        ("logs" | "rmadmin", _) => EXIT_REFUSED,
        ("top", _) | (_, ErrorKind::ValueValidation) => EXIT_EXCEPTION,
        (_, ErrorKind::UnknownArgument) if is_flag => EXIT_EXCEPTION,
        _ => EXIT_REFUSED,
    })
}

/// Prints a subcommand's help if no action was given, and returns the exit status. For most
/// subcommands Hadoop treats that as a success.
pub fn print_help_if_no_action(subcommand: &mut Command, matches: &ArgMatches) -> Option<ExitCode> {
    if subcommand.get_groups().all(|group| group.get_id() != "action")
        || matches.contains_id("action")
    {
        return None;
    }
    let _ = io::stderr().write_all(b"Invalid Command Usage : \n");
    let _ = print(&with_one_dash(&subcommand.render_help().to_string()));
    Some(
        if matches!(subcommand.get_name(), "logs" | "queue" | "rmadmin") {
            EXIT_REFUSED
        } else {
            0
        }
        .into(),
    )
}

/// The script that completes `name` in a shell.
pub fn completions(program: Command, shell: Shell, name: &str) -> String {
    const PLACEHOLDER: &str = "ONE_DASH_";
    let marked = |arg: Arg| match arg.get_long().filter(|long| has_one_dash(long)) {
        Some(long) => {
            let long: &str = format!("{PLACEHOLDER}{long}").leak();
            arg.long(long)
        }
        None => arg,
    };
    let mut program = program.mut_subcommands(|subcommand| {
        match YarnCommand::has_subcommand(subcommand.get_name()) {
            true => subcommand.mut_args(marked),
            false => subcommand,
        }
    });
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut program, name, &mut script);
    // The second replacement is for fish, which declares a flag with one dash by `-o`.
    String::from_utf8_lossy(&script)
        .replace(&format!("--{PLACEHOLDER}"), "-")
        .replace(&format!("-l {PLACEHOLDER}"), "-o ")
}
