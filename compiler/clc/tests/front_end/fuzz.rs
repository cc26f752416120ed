//! Mutates programs at random. Whatever comes of it must be a log or verified IR, never a panic.
//!
//! `CLOISON_FUZZ_CASES` and `CLOISON_FUZZ_SEED` ask for a longer or another run.

use fastrand::Rng;

use crate::{diagnostics, language};

const EXTRAS: &str = "\n# #define #if #else #endif #include #line ## \\\n /* \" ' ... ({ }) sizeof \
    struct union enum typedef extern static const volatile global local constant void bool half \
    float3 char16 image2d_t sampler_t event_t atomic_int 0 -1 4294967296 1e999 [0] [] {} () .hi .x \
    goto case default return __builtin_unreachable() __builtin_memcpy __builtin_shufflevector \
    __auto_type __label__ [[ ]] :: \\u00e9 __asm__ __builtin_rotateright8 \
    printf _Pragma __LINE__ __attribute__((aligned(64))) \u{e9} \0";

/// Words, single marks and runs of blanks.
fn pieces(text: &str) -> Vec<&str> {
    let class = |c: char| (c.is_alphanumeric() || c == '_', c == ' ');
    let mut rest = text;
    std::iter::from_fn(|| {
        let first = rest.chars().next()?;
        let is_end = |(at, c): &(usize, char)| {
            *at > 0 && (class(first) == (false, false) || class(*c) != class(first))
        };
        let piece;
        (piece, rest) =
            rest.split_at(rest.char_indices().find(is_end).map_or(rest.len(), |(at, _)| at));
        Some(piece)
    })
    .collect()
}

fn mutate<'a>(rng: &mut Rng, program: &mut Vec<&'a str>, vocabulary: &[&'a str]) {
    let at = rng.usize(..program.len());
    let end = (at + rng.usize(1..12)).min(program.len());
    let is_word = |piece: &str| piece.starts_with(|c: char| c.is_alphanumeric());
    match rng.u8(..8) {
        0 => drop(program.drain(at + 1..end.max(at + 1))),
        1 => {
            let (copy, to) = (program[at..end].to_vec(), rng.usize(..program.len()));
            program.splice(to..to, copy);
        }
        2 => drop(program.splice(at..at, [" ", vocabulary[rng.usize(..vocabulary.len())], " "])),
        // A word for a word nearby often leaves a program that still compiles.
        _ => {
            let near = (at + rng.usize(..80)).saturating_sub(40).min(program.len() - 1);
            let word = |from: usize| (from..program.len()).find(|&index| is_word(program[index]));
            if let Some((to, from)) = word(at).zip(word(near)) {
                program[to] = program[from];
            }
        }
    }
}

#[test]
fn mutated_programs() {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let (cases, mut rng) =
        (setting("CLOISON_FUZZ_CASES", 3000), Rng::with_seed(setting("CLOISON_FUZZ_SEED", 1)));
    let short: Vec<String> = diagnostics::programs().collect();
    let short: Vec<_> = short.iter().map(|text| pieces(text)).collect();
    let long: Vec<_> = language::PROGRAMS.iter().map(|text| pieces(text)).collect();
    let extras: Vec<&str> = EXTRAS.split(' ').collect();
    let common = long.concat();
    let mut built = 0;
    for _ in 0..cases {
        let seeds = if rng.bool() { &short } else { &long };
        let mut program = seeds[rng.usize(..seeds.len())].clone();
        for _ in 0..rng.usize(1..4) {
            let vocabulary = if rng.bool() { &extras } else { &common };
            mutate(&mut rng, &mut program, vocabulary);
        }
        built += u64::from(language::build(program.concat().as_bytes()).module.is_some());
    }
    assert!(built > cases / 20, "only {built} of the programs reached the lowering");
}
