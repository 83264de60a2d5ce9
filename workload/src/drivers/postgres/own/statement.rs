//! One SQL statement of a plan's, with each `:name` turned into a bound parameter.

use std::fmt::Write;

/// What would end the transaction early, after which an error would no longer mean `fail`.
const TRANSACTION_CONTROL: [&str; 7] = [
    "ABORT", "BEGIN", "COMMIT", "END", "PREPARE", "ROLLBACK", "START",
];

#[derive(Debug, PartialEq, Eq)]
pub(in super::super) struct Statement {
    /// With `$1`, `$2` and so on.
    pub text: String,
    /// The name of each. A name that repeats gets a new number, since its SQL type may differ.
    pub parameters: Vec<String>,
    /// PostgreSQL refuses it inside a transaction, as it does `VACUUM`.
    pub stands_alone: bool,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(in super::super) enum StatementError {
    #[error("a statement is empty")]
    Empty,
    #[error("a `{0}` is never closed")]
    Unclosed(String),
    #[error("one text holds several statements")]
    Several,
    #[error("`{0}` is not allowed")]
    TransactionControl(String),
    #[error("parameters have names, not numbers")]
    Numbered,
    #[error("a statement is no template")]
    Template,
    #[error("a statement that cannot run in a transaction is in a list with others")]
    NotAlone,
}

impl StatementError {
    pub fn hint(&self) -> &'static str {
        match self {
            StatementError::Empty => "write one, such as `SELECT 1`",
            StatementError::Unclosed(_) => "close it",
            StatementError::Several => "write a list of them, which runs as one transaction",
            StatementError::TransactionControl(_) => {
                "the driver begins and commits each operation's transaction; remove it"
            }
            StatementError::Numbered | StatementError::Template => {
                "write `:ref`, with no quotes, for the input's field `ref`"
            }
            StatementError::NotAlone => "give it an operation of its own",
        }
    }
}

fn is_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

fn starts_name(text: &str) -> bool {
    text.starts_with(|first: char| first.is_alphabetic() || first == '_')
}

fn length_while(text: &str, fits: impl Fn(char) -> bool) -> usize {
    text.find(|letter| !fits(letter)).unwrap_or(text.len())
}

impl Statement {
    pub fn parse(written: &str) -> Result<Statement, StatementError> {
        let (mut text, mut parameters, mut words) = (String::new(), Vec::new(), Vec::new());
        let (mut rest, mut has_ended) = (written, false);
        if written.contains("{{ op.") || written.contains("{{op.") {
            return Err(StatementError::Template);
        }
        while let Some(first) = rest.chars().next() {
            let after = &rest[first.len_utf8()..];
            let is_comment = rest.starts_with("--") || rest.starts_with("/*");
            if has_ended && !is_comment && !first.is_whitespace() && first != ';' {
                return Err(StatementError::Several);
            }
            // The colon of a slice such as `a[1:n]` follows a value.
            let follows_value = text.ends_with(|last| is_word(last) || last == ']' || last == ')');
            let length = match first {
                '-' if is_comment => rest.find('\n').unwrap_or(rest.len()),
                '/' if is_comment => block_comment(rest)?,
                '\'' | '"' => quoted(rest, first, false)?,
                'e' | 'E' if after.starts_with('\'') => 1 + quoted(after, '\'', true)?,
                '$' => dollar_quoted(rest)?,
                ':' if after.starts_with(':') => 2,
                ':' if starts_name(after) && !follows_value => {
                    let name = &after[..length_while(after, |it| is_word(it) || it == '.')];
                    parameters.push(name.to_owned());
                    let _ = write!(text, "${}", parameters.len());
                    rest = &after[name.len()..];
                    continue;
                }
                _ if is_word(first) => {
                    let length = length_while(rest, |it| is_word(it) || it == '$');
                    words.push(rest[..length].to_ascii_uppercase());
                    length
                }
                _ => first.len_utf8(),
            };
            has_ended |= first == ';';
            text += &rest[..length];
            rest = &rest[length..];
        }
        let verb = words.first().ok_or(StatementError::Empty)?;
        if TRANSACTION_CONTROL.contains(&verb.as_str()) {
            return Err(StatementError::TransactionControl(verb.clone()));
        }
        let is_concurrent = verb != "REFRESH" && words.iter().any(|word| word == "CONCURRENTLY");
        Ok(Statement {
            stands_alone: verb == "VACUUM" || is_concurrent,
            text,
            parameters,
        })
    }
}

/// The length of the quoted text at the start. A doubled quote stands for itself.
fn quoted(text: &str, quote: char, has_escapes: bool) -> Result<usize, StatementError> {
    let mut letters = text.char_indices().skip(1);
    while let Some((at, letter)) = letters.next() {
        let is_doubled = letter == quote && text[at + 1..].starts_with(quote);
        if is_doubled || has_escapes && letter == '\\' {
            letters.next();
        } else if letter == quote {
            return Ok(at + 1);
        }
    }
    Err(StatementError::Unclosed(quote.into()))
}

/// These comments nest.
fn block_comment(text: &str) -> Result<usize, StatementError> {
    let (mut at, mut depth) = (2, 1);
    while depth > 0 {
        match text.as_bytes().get(at..at + 2) {
            Some(b"/*") => (at, depth) = (at + 2, depth + 1),
            Some(b"*/") => (at, depth) = (at + 2, depth - 1),
            Some(_) => at += 1,
            None => return Err(StatementError::Unclosed("/*".into())),
        }
    }
    Ok(at)
}

fn dollar_quoted(text: &str) -> Result<usize, StatementError> {
    if text[1..].starts_with(|first: char| first.is_ascii_digit()) {
        return Err(StatementError::Numbered);
    }
    let name = 1 + length_while(&text[1..], is_word);
    if !text[name..].starts_with('$') {
        return Ok(1);
    }
    let (tag, body) = text.split_at(name + 1);
    let end = body
        .find(tag)
        .ok_or_else(|| StatementError::Unclosed(tag.into()))?;
    Ok(end + 2 * tag.len())
}

#[cfg(test)]
mod tests {
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn only_a_name_outside_quotes_comments_casts_and_slices_is_a_parameter() {
        let kept =
            r#"':a''', E'\':a', ":a", $$:a$$, $x$ $$ :a; $x$, b[1:a], c::a /* /* */ :a */ -- :a"#;
        let parsed =
            Statement::parse(&format!("SELECT :a::int, {kept}\n, (:b.c),:a; -- end")).unwrap();
        assert_eq!(
            parsed.text,
            format!("SELECT $1::int, {kept}\n, ($2),$3; -- end")
        );
        assert_eq!(parsed.parameters, ["a", "b.c", "a"]);
    }

    #[test]
    fn what_would_leave_the_transaction_or_splice_a_value_is_refused() {
        for (written, error) in [
            (
                "/* x */ commit",
                StatementError::TransactionControl("COMMIT".into()),
            ),
            ("SELECT 1; COMMIT", StatementError::Several),
            ("SELECT $1", StatementError::Numbered),
            ("SELECT '{{ op.input }}'", StatementError::Template),
            ("SELECT 'a", StatementError::Unclosed("'".into())),
            (" -- nothing", StatementError::Empty),
        ] {
            assert_eq!(Statement::parse(written), Err(error), "{written}");
        }
    }

    #[test]
    fn any_text_is_refused_or_kept_apart_from_its_parameters() {
        let pieces = [
            "'", "\"", "$", "$$", ":", ":a", "é", "E", "\\", "/*", "*/", "--", "\n", " ", ";",
        ];
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let mut parsed = 0;
        for _ in 0..20_000 {
            let length = rng.random_range(0..10);
            let written: String = (0..length)
                .map(|_| *pieces.choose(&mut rng).unwrap())
                .collect();
            let Ok(statement) = Statement::parse(&written) else {
                continue;
            };
            let mut restored = statement.text;
            for (place, name) in statement.parameters.iter().enumerate().rev() {
                restored = restored.replace(&format!("${}", place + 1), &format!(":{name}"));
            }
            assert_eq!(restored, written);
            parsed += 1;
        }
        assert!(parsed > 500, "{parsed}");
    }
}
