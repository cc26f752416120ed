//! The no-break spaces that TOML brings along when it is pasted from a web page.

/// Makes them plain spaces, except in strings, where they may be part of a path.
pub(crate) fn plain(source: &str) -> String {
    let mut plain = String::with_capacity(source.len());
    let mut rest = source;
    while let Some(first) = rest.chars().next() {
        let length = match first {
            '#' => rest.find('\n').unwrap_or(rest.len()),
            '"' | '\'' => string_length(rest),
            _ => first.len_utf8(),
        };
        let (piece, after) = rest.split_at(length);
        let is_odd_space = first.is_whitespace() && !first.is_ascii();
        plain.push_str(if is_odd_space { " " } else { piece });
        rest = after;
    }
    plain
}

/// The length of the string that starts `text`. An unclosed one ends where TOML would notice.
fn string_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let quote = bytes[0];
    let width = if bytes.starts_with(&[quote; 3]) { 3 } else { 1 };
    let mut at = width;
    while let Some(&byte) = bytes.get(at) {
        if byte == b'\n' && width == 1 {
            return at;
        }
        if bytes[at..].starts_with(&bytes[..width]) {
            // A long string's own last characters may be quotes.
            let quotes = bytes[at..].iter().take_while(|&&it| it == quote).count();
            return at + if width == 1 { 1 } else { quotes };
        }
        at += if byte == b'\\' && quote == b'"' { 2 } else { 1 };
    }
    text.len()
}
