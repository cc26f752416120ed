//! What the log says. Each line of the two lists is a program, in which ` ↵ ` breaks the line.

use crate::compile;

const REJECTED: &str = include_str!("rejected.txt");
const WARNED: &str = include_str!("warned.txt");

pub fn programs() -> impl Iterator<Item = String> {
    unfold(REJECTED).chain(unfold(WARNED))
}

fn unfold(list: &str) -> impl Iterator<Item = String> {
    list.lines().map(|line| line.replace(" ↵ ", "\n"))
}

fn logs(list: &str, builds: bool) -> String {
    let log = |source: String| {
        let output = compile(&source, "");
        assert_eq!(output.module.is_some(), builds, "{source}\n{}", output.log);
        output.log
    };
    unfold(list).map(log).collect::<Vec<_>>().join("\n")
}

#[test]
fn errors() {
    insta::assert_snapshot!(logs(REJECTED, false));
}

#[test]
fn warnings() {
    insta::assert_snapshot!(logs(WARNED, true));
}

#[test]
fn options_silence_warnings_or_make_them_errors() {
    for source in unfold(WARNED) {
        assert!(compile(&source, "-Werror").module.is_none(), "{source}");
        crate::clean(compile(&source, "-w"));
        crate::clean(compile(&source, "-w -Werror"));
    }
}

#[test]
fn a_flood_of_errors_is_cut_short() {
    let log = compile(&format!("void f(void) {{ {} }}", "1 = 2;\n".repeat(5000)), "").log;
    assert_eq!(log.matches("error: ").count(), 20);
    assert!(log.ends_with("note: there are more errors, which are not shown\n"));
}

#[test]
fn a_log_is_short_plain_text_whatever_the_source() {
    let log = compile(&format!("{0}\x1b[2J\0{0}", "/**/".repeat(10_000)), "").log;
    assert!(log.len() < 500 && !log.contains(['\x1b', '\0']), "{log:?}");
}
