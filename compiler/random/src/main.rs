//! Tests the compiler on random kernels. The interpreter, on the front end's own output, is the
//! oracle for the optimiser, for lowering to every target, and for both back ends.
#![deny(unsafe_code)]

mod check;
mod generate;
mod inputs;
#[allow(unsafe_code)]
mod native;
mod reduce;
mod tree;

use std::ops::Range;
use std::process::ExitCode;

use check::{Checker, Stage};
use generate::Case;

const USAGE: &str = "\
usage: cloison-random run FIRST END [--no-llvm]   check these seeds
       cloison-random show SEED                   print a kernel
       cloison-random reduce SEED                 shrink a failing kernel, and print it with its IR";

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let number = |index: usize| args.get(index).and_then(|arg| arg.parse().ok());
    let uses_llvm = args.last().is_none_or(|arg| arg != "--no-llvm");
    let passed = match (args.first().map(String::as_str), number(1), number(2)) {
        (Some("run"), Some(first), Some(end)) => run(first..end, uses_llvm) == 0,
        (Some("show"), Some(seed), None) => {
            print!("{}", Case::new(seed));
            true
        }
        (Some("reduce"), Some(seed), None) => shrink(seed, uses_llvm),
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Prints each failure, and gives their number.
fn run(seeds: Range<u64>, uses_llvm: bool) -> usize {
    let checker = Checker::new(uses_llvm);
    let check = |&seed: &u64| {
        let outcome = checker.check(&Case::new(seed), None);
        outcome.inspect_err(|failure| println!("seed {seed}: {failure}")).is_err()
    };
    let failures = seeds.clone().filter(check).count();
    println!("{failures} of {} kernels failed", seeds.count());
    failures
}

fn shrink(seed: u64, uses_llvm: bool) -> bool {
    let (checker, mut case) = (Checker::new(uses_llvm), Case::new(seed));
    let Err(mut failure) = checker.check(&case, None) else {
        println!("seed {seed} passes");
        return false;
    };
    let mut tree = case.tree.clone();
    reduce::reduce(&mut tree, &mut |tree| {
        case.tree = tree.clone();
        match checker.check(&case, Some(failure.stage)) {
            // A kernel that lost a declaration fails in the front end too, but in another way.
            Err(found) if failure.stage == Stage::FrontEnd && found.what != failure.what => false,
            Err(found) if found.stage == failure.stage => {
                failure = found;
                true
            }
            _ => false,
        }
    });
    case.tree = tree;
    println!("// seed {seed}: {failure}\n{case}\n/*\n{}*/", failure.listing);
    true
}

#[cfg(test)]
mod tests {
    const SEEDS: u64 = if cfg!(debug_assertions) { 10 } else { 100 };

    #[test]
    fn kernels_give_the_same_bits_on_every_back_end() {
        assert_eq!(super::run(0..SEEDS, true), 0, "try `cloison-random reduce SEED`");
    }

    #[test]
    fn more_kernels_give_the_same_bits_without_llvm() {
        assert_eq!(super::run(SEEDS..4 * SEEDS, false), 0, "try `cloison-random reduce SEED`");
    }
}
