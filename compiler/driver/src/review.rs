//! Reads source that is meant for another compiler, for what validation wants to know of it.

use crate::unwritten::unwritten_arguments;
use crate::{Input, compile};

/// Parts of the front end's messages. Its other complaints may be about a vendor's extensions.
const FORBIDDEN: [&str; 4] =
    ["no flexible array", "array of size zero", "no variable-length array", "not allow recursion"];

/// For each thing that OpenCL C forbids, the message, and its place followed by the source line
/// and a caret.
type Faults = Vec<(String, String)>;

/// Also gives the pointer arguments that are never written through, by kernel and index.
pub fn review_source(source: &[u8], options: &str) -> (Faults, Vec<(String, usize)>) {
    let matters = |word: &&str| {
        !word.starts_with('-')
            || ["-D", "-U", "-I", "-cl-std"].iter().any(|it| word.starts_with(it))
    };
    let options: Vec<_> = options.split_whitespace().filter(matters).collect();
    let outcome = compile(Input::Source(source), &options.join(" "), &[]);
    let unwritten = outcome.result.map(|binary| unwritten_arguments(binary.module()));
    (find_forbidden(&outcome.log), unwritten.unwrap_or_default())
}

fn find_forbidden(log: &str) -> Faults {
    let lines: Vec<_> = log.lines().collect();
    let fault = |window: &[&str]| {
        let (place, message) =
            window[0].split_once(": error: ").or(window[0].split_once(": warning: "))?;
        let excerpt = format!("{place}: here\n{}\n", window[1..].join("\n"));
        FORBIDDEN.iter().any(|part| message.contains(part)).then(|| (message.into(), excerpt))
    };
    lines.windows(3).filter_map(fault).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn places(source: &str) -> Vec<String> {
        let (found, _) = review_source(source.as_bytes(), "-cl-nv-verbose -w -D N=0");
        found.iter().map(|(_, excerpt)| excerpt.split(": ").next().unwrap().into()).collect()
    }

    #[test]
    fn each_forbidden_thing_is_placed_and_nothing_else_is() {
        let arrays = "struct S { int n, a[]; };\nstruct Z { int z[N]; };\n\
                      kernel void k(int n) { int v[n]; vendor_function(n); }";
        assert_eq!(places(arrays), ["<source>:1:19", "<source>:2:18", "<source>:3:30"]);
        assert_eq!(places("void f() { f(); } kernel void k() { f(); }"), ["<source>:1:12"]);
    }
}
