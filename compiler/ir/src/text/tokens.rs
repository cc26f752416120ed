//! Splits the text form into words, strings, punctuation and line ends.

use std::str::FromStr;

use super::{ParseError, is_word_char};
use crate::Id;
use crate::codes::Coded;

pub(super) type Result<T> = std::result::Result<T, ParseError>;

/// Keeps a stray number from costing gigabytes.
const MAX_ID: u32 = 1 << 22;

/// A position in the text; a copy looks ahead.
#[derive(Clone, Copy)]
pub(super) struct Tokens<'a> {
    rest: &'a str,
    line: usize,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut tokens = Self { rest: text, line: 1 };
        tokens.advance(0);
        tokens.skip_blank_lines();
        tokens
    }

    /// The next token, which is empty at the end of the text.
    pub fn peek(&self) -> &'a str {
        let rest = self.rest;
        let length = match rest.chars().next() {
            None => 0,
            Some('"') => rest[1..].find('"').map_or(1, |end| end + 2),
            Some(c) if is_word_char(c) => rest.find(|c| !is_word_char(c)).unwrap_or(rest.len()),
            Some(c) => c.len_utf8(),
        };
        &rest[..length]
    }

    pub fn take(&mut self) -> &'a str {
        let token = self.peek();
        self.line += usize::from(token == "\n");
        self.advance(token.len());
        token
    }

    fn advance(&mut self, length: usize) {
        self.rest = self.rest[length..].trim_start_matches([' ', '\t', '\r']);
        if self.rest.starts_with(';') {
            self.rest = self.rest.trim_start_matches(|c| c != '\n');
        }
    }

    fn skip_blank_lines(&mut self) {
        while self.eat("\n") {}
    }

    pub fn error<T>(&self, message: String) -> Result<T> {
        Err(ParseError { line: self.line, message })
    }

    /// Takes the next token if `read` makes sense of it.
    pub fn read<T>(&mut self, what: &str, read: impl FnOnce(&'a str) -> Option<T>) -> Result<T> {
        match read(self.peek()) {
            Some(value) => {
                self.take();
                Ok(value)
            }
            None if self.at_line_end() => self.error(format!("expected {what} at the line's end")),
            None => self.error(format!("expected {what}, found `{}`", self.peek())),
        }
    }

    pub fn eat(&mut self, token: &str) -> bool {
        self.peek() == token && self.take() == token
    }

    pub fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { self.read(&format!("`{token}`"), |_| None) }
    }

    pub fn at_line_end(&self) -> bool {
        matches!(self.peek(), "\n" | "")
    }

    pub fn end_line(&mut self) -> Result<()> {
        self.read("the end of the line", |token| matches!(token, "\n" | "").then_some(()))?;
        self.skip_blank_lines();
        Ok(())
    }

    pub fn number<T: FromStr>(&mut self) -> Result<T> {
        self.read("a number", |token| token.parse().ok())
    }

    /// A number after its keyword.
    pub fn field<T: FromStr>(&mut self, keyword: &str) -> Result<T> {
        self.expect(keyword)?;
        self.number()
    }

    pub fn word<T: Coded>(&mut self) -> Result<T> {
        self.read(T::WHAT, T::from_name)
    }

    /// The next token as an index such as `v7`, without taking it.
    pub fn peek_id<I: Id>(&self, prefix: &str) -> Option<I> {
        let index: u32 = self.peek().strip_prefix(prefix)?.parse().ok()?;
        (index < MAX_ID).then(|| I::new(index as usize))
    }

    pub fn id<I: Id>(&mut self, prefix: &str) -> Result<I> {
        let id = self.peek_id(prefix);
        self.read(&format!("`{prefix}` and a number"), |_| id)
    }

    pub fn bytes(&mut self) -> Result<Vec<u8>> {
        self.read("a string", |token| {
            let mut pieces = token.strip_prefix('"')?.strip_suffix('"')?.split('\\');
            let mut bytes = pieces.next()?.as_bytes().to_vec();
            for piece in pieces {
                let (escape, plain) = piece.split_at_checked(2)?;
                bytes.push(u8::from_str_radix(escape, 16).ok()?);
                bytes.extend(plain.as_bytes());
            }
            Some(bytes)
        })
    }

    pub fn string(&mut self) -> Result<String> {
        String::from_utf8(self.bytes()?).or_else(|_| self.error("a name must be UTF-8".into()))
    }

    pub fn symbol(&mut self) -> Result<String> {
        self.expect("@")?;
        if self.peek().starts_with(is_word_char) { Ok(self.take().into()) } else { self.string() }
    }
}
