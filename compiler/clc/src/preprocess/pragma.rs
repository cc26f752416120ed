//! Pragmas. Those that are unknown pass without a word, as in Clang.

use super::Preprocessor;
use crate::diagnostics::Result;
use crate::literal;
use crate::source::Pos;
use crate::token::{Tok, Token};

/// A pragma that the parser acts on.
#[derive(Clone, Copy, Debug)]
pub enum Pragma {
    Contract(bool),
    /// The most alignment that members get from here on.
    Pack(Option<u32>),
    PushPack,
    PopPack,
}

impl Preprocessor<'_> {
    /// `_Pragma("…")`
    pub(super) fn pragma_operator(&mut self, name: Token) -> Result<()> {
        let [open, text, close] =
            [self.next_expanded()?, self.next_expanded()?, self.next_expanded()?];
        let mut bytes = Vec::new();
        if [open.kind, text.kind, close.kind] != [Tok::LParen, Tok::String, Tok::RParen]
            || literal::unquote(self.spelling(text), &mut bytes).is_err()
        {
            return Err(self
                .diagnostics
                .fatal(name.pos, "'_Pragma' takes a string in parentheses"));
        }
        let tokens = self.tokenize(&bytes, name.pos);
        self.pragma(&tokens, name.pos)
    }

    pub(super) fn pragma(&mut self, tokens: &[Token], pos: Pos) -> Result<()> {
        let words: Vec<&[u8]> = tokens.iter().map(|&token| self.spelling(token)).collect();
        match words[..] {
            [b"once"] => {
                let id = self.file().id;
                self.once.insert(id);
            }
            [b"OPENCL" | b"STDC", b"FP_CONTRACT", state] => {
                self.record(Pragma::Contract(state != b"OFF"))
            }
            [b"clang", b"fp", b"contract", b"(", state, b")"] => {
                self.record(Pragma::Contract(state != b"off"))
            }
            [b"OPENCL", b"EXTENSION", name, b":", b"enable"] => {
                let name = String::from_utf8_lossy(name).into_owned();
                if name != "all" && !crate::EXTENSIONS.contains(&&*name) {
                    let message = format!("the extension '{name}' is not supported");
                    self.diagnostics.warning(tokens[2].pos, message);
                }
            }
            [b"GCC", b"error", .., text] => {
                let message = format!("#pragma GCC error {}", String::from_utf8_lossy(text));
                return Err(self.diagnostics.fatal(pos, message));
            }
            [b"pack", b"(", .., b")"] => self.pack(&tokens[2..tokens.len() - 1], pos)?,
            [verb @ (b"push_macro" | b"pop_macro"), b"(", [b'"', name @ .., b'"'], b")"] => {
                let (is_push, name) = (verb == b"push_macro", name.to_vec());
                let symbol = self.out.symbols.intern(&name);
                let current = self.name(symbol).definition.clone();
                let saved = self.saved_macros.entry(symbol).or_default();
                if is_push {
                    saved.push(current);
                } else if let Some(old) = saved.pop() {
                    self.name(symbol).definition = old;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn pack(&mut self, arguments: &[Token], pos: Pos) -> Result<()> {
        if arguments.is_empty() {
            self.record(Pragma::Pack(None));
        }
        for token in self.expand_list(arguments, pos)? {
            match self.spelling(token) {
                b"push" => self.record(Pragma::PushPack),
                b"pop" => self.record(Pragma::PopPack),
                b"0" => self.record(Pragma::Pack(None)),
                b"16" => self.record(Pragma::Pack(Some(16))),
                &[digit @ (b'1' | b'2' | b'4' | b'8')] => {
                    self.record(Pragma::Pack(Some((digit - b'0').into())))
                }
                _ if token.kind == Tok::Number => {
                    self.diagnostics.warning(token.pos, "'#pragma pack' takes 1, 2, 4, 8 or 16")
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn record(&mut self, pragma: Pragma) {
        self.out.pragmas.push((self.out.tokens.len(), pragma));
    }
}
