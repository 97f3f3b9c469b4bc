use serde_json::{Value, json};
use sqlparser::dialect::Dialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, Tokenizer};
use warpline_core::{DataType, excerpt};

/// A chain of operators makes a tree as deep as it is long, which is freed by recursion.
const MOST_TERMS: usize = 5_000;

pub(super) fn verdict_type() -> DataType {
    DataType::object([
        ("is_valid", DataType::Bool),
        ("error_messages", DataType::Text),
    ])
}

pub(super) fn verdict(dialect: &dyn Dialect, source: Option<&str>) -> Value {
    let fault = check(dialect, source.unwrap_or_default()).err();
    let message = excerpt(fault.as_deref().unwrap_or_default(), 500);
    json!({"is_valid": fault.is_none(), "error_messages": message})
}

fn check(dialect: &dyn Dialect, source: &str) -> Result<(), String> {
    let located = (Tokenizer::new(dialect, source).tokenize_with_location())
        .map_err(|error| error.to_string())?;
    let tokens = located.iter().map(|located| &located.token);
    let tokens: Vec<_> = tokens
        .filter(|token| !matches!(token, Token::Whitespace(_)))
        .collect();
    for statement in tokens.split(|token| **token == Token::SemiColon) {
        if statement.iter().filter(|token| is_term(token)).count() > MOST_TERMS {
            return Err(format!(
                "a statement has more than {MOST_TERMS} words and operators"
            ));
        }
    }
    let lacks_scale = tokens.windows(4).any(|window| {
        matches!(window, [Token::Word(word), Token::LParen, Token::Number(..), Token::RParen]
            if word.keyword == Keyword::DECIMAL)
    });
    let statements = Parser::new(dialect)
        .with_tokens_with_locations(located)
        .parse_statements();
    if statements.map_err(|error| error.to_string())?.is_empty() {
        return Err("there is no SQL statement".into());
    }
    match lacks_scale {
        true => {
            Err("DECIMAL has a precision but no scale, so it would hold only whole numbers".into())
        }
        false => Ok(()),
    }
}

/// Long lists of values are flat, so they do not count.
fn is_term(token: &Token) -> bool {
    use Token::{Comma, LParen, Number, RParen, SingleQuotedString};
    !matches!(
        token,
        Comma | LParen | RParen | Number(..) | SingleQuotedString(_)
    )
}
