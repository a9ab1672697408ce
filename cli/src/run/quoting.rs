//! Quotes a command's arguments so that they reach the program in a container unchanged.

/// The container command that runs `args` with its output in the container's logs.
pub fn container_command(args: &[String]) -> String {
    let args: Vec<String> = args.iter().map(|arg| quote(arg)).collect();
    format!("exec -- {} 1>'<LOG_DIR>/stdout' 2>'<LOG_DIR>/stderr'", args.join(" "))
}

/// Quotes one argument. A command is interpreted three times: the NodeManager replaces `{{X}}` and
/// `<CPS>`, the launch script puts the result in double quotes, and a second shell runs that.
fn quote(arg: &str) -> String {
    let mut quoted = String::from("'");
    for character in arg.chars() {
        match character {
            '\'' => quoted.push_str(r"'\\''"),
            '\\' | '"' | '$' | '`' => quoted.extend(['\\', character]),
            '{' | '}' | '<' => quoted.extend([character, '\'', '\'']),
            _ => quoted.push(character),
        }
    }
    quoted.push('\'');
    quoted
}
