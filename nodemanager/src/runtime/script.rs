//! Writes the text of `launch_container.sh`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

/// The variables that a launch script exports, and the command that it runs.
pub struct Script<'a> {
    /// The node's variables, which are set first and are not expanded.
    pub literal: Vec<(&'a str, String)>,
    /// The application's variables, as shell text.
    pub expanded: BTreeMap<&'a str, String>,
    /// The application's command, as shell text.
    pub command: String,
}

impl Script<'_> {
    /// Returns the script's text. As in `ContainerLaunch.UnixShellScriptBuilder`, the application's
    /// values and its command go between double quotes with no escaping: clients count on the shell
    /// expanding them.
    pub fn render(&self) -> String {
        let mut text = String::from("#!/bin/bash\n\nset -o pipefail -e\n");
        for (name, value) in &self.literal {
            let _ = writeln!(text, "export {name}='{}'", value.replace('\'', r"'\''"));
        }
        text.push_str("export JVM_PID=\"$$\"\n");
        for name in by_dependency(&self.expanded) {
            let _ = writeln!(text, "export {name}=\"{}\"", self.expanded[name]);
        }
        let _ = writeln!(text, "echo \"Launching container\"");
        let _ = writeln!(text, "exec /bin/bash -c \"{}\"", self.command);
        text
    }
}

/// Replaces the markers that clients write so as not to depend on the node's operating system.
pub fn replace_markers(text: &str, log_directory: &str, java_options: &str) -> String {
    let markers = [
        ("{{", "$"),
        ("}}", ""),
        ("<CPS>", ":"),
        ("<ADD_OPENS>", java_options),
        ("<LOG_DIR>", log_directory),
    ];
    // `ContainerLaunch.expandEnvironment` drops every `}}`, also one that closes JSON. Jobs have
    // come to work around that, so it stays.
    markers.iter().fold(text.to_owned(), |text, (marker, value)| text.replace(marker, value))
}

/// The names that `$NAME`, `${NAME…}` and `${#NAME}` refer to.
fn references(value: &str) -> impl Iterator<Item = &str> {
    let unescaped = value.match_indices('$').filter(|(at, _)| {
        value[..*at].bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 0
    });
    unescaped.filter_map(|(at, _)| {
        let rest = &value[at + 1..];
        let rest = rest.strip_prefix("{#").or(rest.strip_prefix('{')).unwrap_or(rest);
        rest.split(|character: char| !character.is_ascii_alphanumeric() && character != '_').next()
    })
}

/// The names, each after those that its value refers to. A cycle is cut where it closes.
fn by_dependency<'a>(variables: &BTreeMap<&'a str, String>) -> Vec<&'a str> {
    let mut ordered = Vec::with_capacity(variables.len());
    let mut seen = BTreeSet::new();
    // This uses a stack and no recursion, since the application decides how long a chain is.
    let mut path = Vec::new();
    for (&name, value) in variables {
        if seen.insert(name) {
            path.push((name, references(value)));
        }
        while let Some((name, needs)) = path.last_mut() {
            match needs.find_map(|need| variables.get_key_value(need)) {
                Some((&need, value)) if seen.insert(need) => path.push((need, references(value))),
                Some(_) => {}
                None => {
                    ordered.push(*name);
                    path.pop();
                }
            }
        }
    }
    ordered
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    fn output(literal: &[(&str, &str)], expanded: &[(&str, &str)], command: &str) -> String {
        let script = Script {
            literal: literal.iter().map(|&(name, value)| (name, value.to_owned())).collect(),
            expanded: expanded.iter().map(|&(name, value)| (name, value.to_owned())).collect(),
            command: command.to_owned(),
        };
        let output = Command::new("/bin/bash").arg("-c").arg(script.render()).output().unwrap();
        String::from_utf8(output.stdout).unwrap().replace("Launching container\n", "")
    }

    #[test]
    fn values_see_the_variables_that_they_refer_to() {
        let expanded = [("A", "${B}-$Z"), ("B", "$Z/b"), ("PATH", "/x:$PATH"), ("Z", r"z\$A")];
        let printed = output(&[("PATH", "/usr/bin:/bin")], &expanded, "printenv A PATH");
        assert_eq!(printed, "z$A/b-z$A\n/x:/usr/bin:/bin\n");
    }

    #[test]
    fn the_nodes_own_values_stay_text() {
        let user = "o'neil \"$(echo x)\" `y` \\";
        assert_eq!(output(&[("USER", user)], &[], "printenv USER"), format!("{user}\n"));
    }

    #[test]
    fn cycles_and_long_chains_are_ordered() {
        let names: Vec<String> = (0..50_000).map(|number| format!("V{number:05}")).collect();
        let next = names.iter().cycle().skip(1).map(|name| format!("${name}"));
        let variables = names.iter().map(String::as_str).zip(next).collect();
        assert!(by_dependency(&variables).iter().eq(names.iter().rev()));
    }

    #[test]
    fn markers_are_replaced_as_hadoop_replaces_them() {
        let text = "{{PWD}}<CPS>x <ADD_OPENS> 2><LOG_DIR>/stderr {\"a\":{\"b\":1}}";
        assert_eq!(replace_markers(text, "/l", "-X"), "$PWD:x -X 2>/l/stderr {\"a\":{\"b\":1");
    }
}
