//! The patterns that pick out vendors, devices and applications.

use std::fmt;

/// Letter case is ignored. With `*` or `?` the pattern must match a whole name; without, any part.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern(String);

impl Pattern {
    pub fn new(text: &str) -> Self {
        Self(text.trim().to_lowercase())
    }

    pub fn matches(&self, name: &str) -> bool {
        if self.is_plain() {
            name.to_lowercase().contains(&self.0)
        } else {
            self.matches_whole(name)
        }
    }

    pub fn matches_any(&self, names: &[impl AsRef<str>]) -> bool {
        names.iter().any(|name| self.matches(name.as_ref()))
    }

    fn is_plain(&self) -> bool {
        !self.0.contains(['*', '?'])
    }

    /// Like [`Self::matches`], but a pattern without wildcards must be the whole name too.
    pub fn matches_whole(&self, name: &str) -> bool {
        let pattern: Vec<char> = self.0.chars().collect();
        let name: Vec<char> = name.to_lowercase().chars().collect();
        let (mut p, mut n) = (0, 0);
        // Only the last star ever needs to take more, which bounds the time.
        let mut after_star = None;
        while n < name.len() {
            match (pattern.get(p), after_star) {
                (Some('*'), _) => (p, after_star) = (p + 1, Some((p + 1, n))),
                (Some(&wanted), _) if wanted == '?' || wanted == name[n] => (p, n) = (p + 1, n + 1),
                (_, Some((resume, from))) => {
                    (p, n, after_star) = (resume, from + 1, Some((resume, from + 1)));
                }
                (_, None) => return false,
            }
        }
        pattern[p..].iter().all(|&it| it == '*')
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::Pattern;

    #[test]
    fn words_match_parts_and_wildcards_match_wholes() {
        for (pattern, name, expected) in [
            ("pocl", "libPoCL.so.2", true),
            ("pocl*", "libpocl.so.2", false),
            ("lib*.so.?", "libpocl.so.2", true),
            ("*a*b", "aabab", true),
            ("*a*b", "aaba", false),
            ("*", "", true),
        ] {
            assert_eq!(Pattern::new(pattern).matches(name), expected, "{pattern} on {name}");
        }
        assert!(!Pattern::new("sh").matches_whole("hashcat"));
    }
}
