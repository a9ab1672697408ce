//! The rule for users' names, however a name has been arrived at.

/// The length of the longest name.
pub const MAX_USER_NAME_BYTES: usize = 256;

/// Whether a name is safe to use in paths, logs and commands: it must not look like a path or an
/// option.
pub fn is_plain_user_name(name: &str) -> bool {
    (1..=MAX_USER_NAME_BYTES).contains(&name.len())
        && !name.starts_with(['-', '.'])
        && !name.contains(|character: char| character.is_control() || character == '/')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_no_path_and_no_option() {
        let longest = "a".repeat(MAX_USER_NAME_BYTES);
        for name in ["ann", "a.b-c", "ann@EXAMPLE.COM", "李", &longest] {
            assert!(is_plain_user_name(name), "{name}");
        }
        for name in ["", "-rf", "..", "a/b", "a\nb", &format!("{longest}a")] {
            assert!(!is_plain_user_name(name), "{name}");
        }
    }
}
