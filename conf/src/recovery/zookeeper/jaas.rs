//! Reads one section of a JAAS file, in which Java programs find their logins.
//!
//! ```text
//! Client {
//!     com.sun.security.auth.module.Krb5LoginModule required
//!     useKeyTab=true keyTab="/etc/rm.keytab" principal="rm/host@REALM";
//! };
//! ```

use std::collections::BTreeMap;
use std::iter::Peekable;
use std::str::Chars;

/// One login module of a section. It has no `Debug`, because an option may be a password.
pub(super) struct LoginModule {
    pub class: String,
    pub options: BTreeMap<String, String>,
}

/// What is wrong with a file. It quotes nothing, because the file may hold passwords.
type Malformed = &'static str;

#[derive(PartialEq)]
enum Token {
    /// A word, or text in quotes.
    Text(String),
    Symbol(char),
}

/// The modules of the section with this name. There are none if the file lacks it.
pub(super) fn section(text: &str, wanted: &str) -> Result<Vec<LoginModule>, Malformed> {
    let tokens = tokenize(text)?;
    let mut rest = tokens.as_slice();
    while !rest.is_empty() {
        let [Token::Text(name), Token::Symbol('{'), body @ ..] = rest else {
            return Err("a section does not start with a name and {");
        };
        let end = body.iter().position(|token| *token == Token::Symbol('}'));
        let (body, after) = body.split_at(end.ok_or("a section lacks its }")?);
        if name == wanted {
            let modules = body.split(|token| *token == Token::Symbol(';'));
            return modules.filter(|tokens| !tokens.is_empty()).map(login_module).collect();
        }
        rest = after[1..].strip_prefix(&[Token::Symbol(';')]).unwrap_or(&after[1..]);
    }
    Ok(Vec::new())
}

fn login_module(tokens: &[Token]) -> Result<LoginModule, Malformed> {
    let [Token::Text(class), Token::Text(_flag), options @ ..] = tokens else {
        return Err("a login module does not start with a class and a flag such as required");
    };
    let option = |tokens: &[Token]| match tokens {
        [Token::Text(name), Token::Symbol('='), Token::Text(value)] => {
            Ok((name.clone(), value.clone()))
        }
        _ => Err("an option is not of the form name=\"value\""),
    };
    Ok(LoginModule {
        class: class.clone(),
        options: options.chunks(3).map(option).collect::<Result<_, _>>()?,
    })
}

fn tokenize(text: &str) -> Result<Vec<Token>, Malformed> {
    let ends_word = |character: &char| character.is_whitespace() || "{};=\"'".contains(*character);
    let mut tokens = Vec::new();
    let mut characters = text.chars().peekable();
    while let Some(first) = characters.next() {
        match first {
            _ if first.is_whitespace() => {}
            '{' | '}' | ';' | '=' => tokens.push(Token::Symbol(first)),
            '"' | '\'' => tokens.push(Token::Text(quoted_text(&mut characters, first)?)),
            '/' if characters.next_if_eq(&'*').is_some() => skip_block_comment(&mut characters)?,
            '/' if characters.next_if_eq(&'/').is_some() => {
                while characters.next_if(|character| !"\r\n".contains(*character)).is_some() {}
            }
            _ => {
                let rest = std::iter::from_fn(|| characters.next_if(|next| !ends_word(next)));
                tokens.push(Token::Text([first].into_iter().chain(rest).collect()));
            }
        }
    }
    Ok(tokens)
}

fn quoted_text(characters: &mut Peekable<Chars>, quote: char) -> Result<String, Malformed> {
    let mut text = String::new();
    loop {
        match characters.next() {
            None | Some('\n' | '\r') => return Err("a quotation does not end on its line"),
            Some(character) if character == quote => return Ok(text),
            Some('\\') => text.extend(characters.next()),
            Some(character) => text.push(character),
        }
    }
}

fn skip_block_comment(characters: &mut Peekable<Chars>) -> Result<(), Malformed> {
    while let Some(character) = characters.next() {
        if character == '*' && characters.next_if_eq(&'/').is_some() {
            return Ok(());
        }
    }
    Err("a comment does not end")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn the_wanted_section_is_found_among_others_and_comments() {
        let text = "/* Client { */ Server { a.B required user_x=\"}\"; };\r\n\
                    Client { // comment\r a.C required\n debug=true keyTab = \"/a//b \\\"c\"; };";
        let modules = section(text, "Client").unwrap();
        assert_eq!(modules.len(), 1);
        assert_eq!(modules[0].class, "a.C");
        assert_eq!(modules[0].options["keyTab"], "/a//b \"c");
        assert_eq!(modules[0].options["debug"], "true");
        assert!(section(text, "Other").unwrap().is_empty());
    }

    #[test]
    fn malformed_files_are_refused() {
        for text in ["Client", "Client { a required", "Client { a required x; };", "/*", "\"a"] {
            assert!(section(text, "Client").is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_quoted_value_is_read_back(value in "[^\r\n]{0,20}") {
            let escaped = value.replace('\\', "\\\\").replace('"', "\\\"");
            let modules = section(&format!("C {{ m required p=\"{escaped}\"; }};"), "C").unwrap();
            prop_assert_eq!(&modules[0].options["p"], &value);
        }

        #[test]
        fn no_text_causes_a_panic(text in "[C{};=\"'/*\\\\ \na]{0,24}") {
            let _ = section(&text, "C");
        }
    }
}
