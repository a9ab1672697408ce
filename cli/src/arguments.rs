//! From the words of the command line to a command, for `spinnery` and for `yarn`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::{ArgMatches, Command};

use crate::scripts::link::{self, variable};
use crate::yarn::flags;

pub enum Parsed {
    /// With the index of its verb among the words.
    Command(ArgMatches, usize),
    /// Help or a mistake has been printed.
    Answered(ExitCode),
}

/// Does not return if the command is Hadoop's, and its script is found.
pub fn parse(mut program: Command, words: &[OsString]) -> anyhow::Result<Parsed> {
    if link::is_yarn() {
        link::settle_in_home(words)?;
        program = program.bin_name("yarn");
    }
    program.build();
    let index = flags::verb_index(&program, words);
    if let Some(index) = index.filter(|_| link::is_yarn()) {
        hand_over_if_hadoops(&program, words, index)?;
    }

    let (mut words, index) = (words.to_vec(), index.unwrap_or(words.len()));
    if let [help, verb] = &mut words[index..]
        && help == "help"
        && flags::verb(&program, verb).is_some()
    {
        *help = std::mem::replace(verb, "--help".into());
    }
    let mut verb = words.get(index).and_then(|word| flags::verb(&program, word)).cloned();
    if let Some(verb) = &verb {
        flags::add_dashes(verb, &mut words[index + 1..]);
    }
    Ok(match (program.try_get_matches_from(words), &mut verb) {
        (Ok(given), verb) => {
            let idle = verb.as_mut().zip(given.subcommand());
            let idle = idle.and_then(|(verb, (_, given))| flags::unless_idle(verb, given));
            idle.map_or(Parsed::Command(given, index), Parsed::Answered)
        }
        (Err(error), Some(verb)) => Parsed::Answered(flags::explain(verb, &error)),
        (Err(error), None) => {
            let _ = error.print();
            // Hadoop's script has 1 for a mistake.
            let mistake = if link::is_yarn() { 1 } else { 2 };
            Parsed::Answered(if error.use_stderr() { mistake } else { 0 }.into())
        }
    })
}

fn hand_over_if_hadoops(program: &Command, words: &[OsString], index: usize) -> anyhow::Result<()> {
    let is_foreign = program.find_subcommand(&words[index]).is_none();
    let verb = flags::verb(program, &words[index]);
    if is_foreign || verb.is_some_and(|verb| flags::are_for_hadoop(verb, &words[index + 1..])) {
        let named = words[..index].windows(2).find(|pair| pair[0] == "--config");
        let directory = config_dir(named.map(|pair| pair[1].clone().into()));
        link::hand_over(words, index, directory.ok().as_deref())?;
    }
    if is_foreign { Err(link::no_script_for(&words[index])) } else { Ok(()) }
}

pub fn config_dir(named: Option<PathBuf>) -> anyhow::Result<PathBuf> {
    let in_home = || Some(variable("HADOOP_HOME")?.join("etc/hadoop")).filter(|_| link::is_yarn());
    // Both packages link PREFIX/etc/hadoop to /etc/spinnery. A build in a checkout has none.
    let installed = || {
        let program = std::env::current_exe().ok()?;
        program.ancestors().nth(2)?.join("etc/hadoop").canonicalize().ok()
    };
    (named
        .or_else(|| variable("YARN_CONF_DIR"))
        .or_else(|| variable("HADOOP_CONF_DIR"))
        .or_else(in_home)
        .or_else(installed))
    .context("no configuration directory: pass --config DIR, or set HADOOP_CONF_DIR")
}
