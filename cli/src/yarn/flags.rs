//! Hadoop writes long flags with one dash. They get a second on their way to the parser, and lose
//! it in help, errors and completions.

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::error::{ContextKind, ErrorKind};
use clap::{Arg, ArgMatches, Command, Subcommand};
use clap_complete::Shell;
use regex_lite::{Captures, Regex};

use super::output::print;
use super::{REFUSED, THROWN, Verb};
use crate::terminal::plain;

/// What `ApplicationCLI` passes on to the client of YARN services, and its shell in a container.
const HADOOPS_OWN: [&str; 10] = [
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

/// The index of the first word that is no option of the program itself, nor the value of one.
pub fn verb_index(program: &Command, words: &[OsString]) -> Option<usize> {
    let takes_value = |long| {
        let mut options = program.get_arguments().filter(|arg| arg.get_action().takes_values());
        options.any(|arg| spellings(arg).any(|it| it == long))
    };
    let mut index = 1;
    while let Some(flag) = words.get(index)?.to_str().and_then(|word| word.strip_prefix('-')) {
        index += if takes_value(flag.trim_start_matches('-')) { 2 } else { 1 };
    }
    Some(index)
}

fn spellings(arg: &Arg) -> impl Iterator<Item = &str> {
    arg.get_long().into_iter().chain(arg.get_all_aliases().into_iter().flatten())
}

/// The parser of a verb of Hadoop's.
pub fn verb<'a>(program: &'a Command, word: &OsString) -> Option<&'a Command> {
    program.find_subcommand(word).filter(|verb| Verb::has_subcommand(verb.get_name()))
}

/// Whether the words after a verb ask for something that only Hadoop's classes do. A service is
/// named where an application has an id.
pub fn are_for_hadoop(verb: &Command, words: &[OsString]) -> bool {
    let by_name = match verb.get_name() {
        "application" => "-status",
        "container" => "-list",
        _ => return false,
    };
    let is_id = |word: &OsString| {
        ["application_", "appattempt_", "container_"]
            .iter()
            .any(|it| word.to_string_lossy().starts_with(it))
    };
    words.iter().any(|word| HADOOPS_OWN.iter().any(|flag| word == flag))
        || words.windows(2).any(|pair| pair[0] == by_name && !is_id(&pair[1]))
}

/// Respells the words after a verb. Case does not count.
pub fn add_dashes(verb: &Command, words: &mut [OsString]) {
    for word in words {
        let Some(flag) = word.to_str().and_then(|word| word.strip_prefix('-')) else { continue };
        let (name, value) = flag.split_at(flag.find('=').unwrap_or(flag.len()));
        let known =
            verb.get_arguments().flat_map(spellings).find(|it| it.eq_ignore_ascii_case(name));
        let is_long =
            matches!(name.as_bytes(), [b'a'..=b'z', second, ..] if second.is_ascii_alphabetic());
        if known.is_some() || is_long {
            *word = format!("--{}{value}", known.unwrap_or(name)).into();
        }
    }
}

/// Hadoop's manual has two dashes on the others, and so have our own.
fn has_one_dash(long: &str) -> bool {
    !long.contains('-') && !long.starts_with("force") && !["json", "config", "help"].contains(&long)
}

fn with_one_dash(text: &str) -> String {
    let flag = Regex::new(r"(  |, )?--([\w-]+)").expect("a constant pattern");
    let respelt = flag.replace_all(text, |found: &Captures| match found.get(1) {
        _ if !has_one_dash(&found[2]) => found[0].to_owned(),
        // The columns of the help stay in line.
        Some(indent) => format!("{} -{}", indent.as_str(), &found[2]),
        None => format!("-{}", &found[2]),
    });
    plain(respelt)
}

/// Prints help or a mistake, and gives the status that Hadoop's command has for it.
pub fn explain(verb: &Command, error: &clap::Error) -> ExitCode {
    let text = with_one_dash(&error.render().to_string());
    if !error.use_stderr() {
        let _ = print(&text);
        return ExitCode::SUCCESS;
    }
    let _ = io::stderr().write_all(text.as_bytes());
    let is_flag =
        error.get(ContextKind::InvalidArg).is_some_and(|it| it.to_string().starts_with('-'));
    ExitCode::from(match (verb.get_name(), error.kind()) {
        ("logs" | "rmadmin", _) => REFUSED,
        ("top", _) | (_, ErrorKind::ValueValidation) => THROWN,
        (_, ErrorKind::UnknownArgument) if is_flag => THROWN,
        _ => REFUSED,
    })
}

/// Prints a verb's help if it was given nothing to do. For most, Hadoop counts that a success.
pub fn unless_idle(verb: &mut Command, given: &ArgMatches) -> Option<ExitCode> {
    if verb.get_groups().all(|group| group.get_id() != "action") || given.contains_id("action") {
        return None;
    }
    let _ = io::stderr().write_all(b"Invalid Command Usage : \n");
    let _ = print(&with_one_dash(&verb.render_help().to_string()));
    Some(if matches!(verb.get_name(), "logs" | "queue" | "rmadmin") { REFUSED } else { 0 }.into())
}

/// The script that completes `name` in a shell.
pub fn completions(program: Command, shell: Shell, name: &str) -> String {
    const MARK: &str = "ONE_DASH_";
    let marked = |arg: Arg| match arg.get_long().filter(|long| has_one_dash(long)) {
        Some(long) => {
            let long: &str = format!("{MARK}{long}").leak();
            arg.long(long)
        }
        None => arg,
    };
    let mut program = program.mut_subcommands(|verb| match Verb::has_subcommand(verb.get_name()) {
        true => verb.mut_args(marked),
        false => verb,
    });
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut program, name, &mut script);
    // The second is how fish spells a flag.
    String::from_utf8_lossy(&script)
        .replace(&format!("--{MARK}"), "-")
        .replace(&format!("-l {MARK}"), "-o ")
}
