//! Catching our own bugs before they reach C, without a word on the application's stderr.

use std::any::Any;
use std::cell::Cell;
use std::fmt;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};

/// A caught panic. It displays as `MESSAGE (FILE:LINE)`.
#[derive(Clone, Debug)]
pub struct Panic {
    pub message: String,
    pub location: Option<String>,
}

impl fmt::Display for Panic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.location.iter().try_for_each(|location| write!(f, " ({location})"))
    }
}

impl std::error::Error for Panic {}

static HOOKED: AtomicBool = AtomicBool::new(false);

thread_local! {
    static GUARDS: Cell<u32> = const { Cell::new(0) };
    static LOCATION: Cell<Option<String>> = const { Cell::new(None) };
}

/// Runs `body`, and returns a panic in it as an error. It neither locks nor allocates.
///
/// In a shared library no panic is printed once this has been called, on any thread. In an
/// executable, panics outside `catch` are printed as usual.
#[inline]
pub fn catch<T>(body: impl FnOnce() -> T) -> Result<T, Panic> {
    if !HOOKED.load(Ordering::Relaxed) {
        install_hook();
    }
    GUARDS.with(|guards| {
        guards.set(guards.get() + 1);
        let outcome = panic::catch_unwind(AssertUnwindSafe(body));
        guards.set(guards.get() - 1);
        outcome.map_err(describe)
    })
}

/// Each of our libraries carries its own copy of `std`, so a Rust application's hook is untouched.
#[cold]
fn install_hook() {
    if std::thread::panicking() || HOOKED.swap(true, Ordering::Relaxed) {
        return;
    }
    let previous = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        let location = info.location().map(|at| format!("{}:{}", at.file(), at.line()));
        let _ = LOCATION.try_with(|slot| slot.set(location));
        if GUARDS.get() == 0 && !crate::layout::in_shared_library() {
            previous(info);
        }
    }));
}

#[cold]
fn describe(payload: Box<dyn Any + Send>) -> Panic {
    let message = match payload.downcast::<String>() {
        Ok(text) => *text,
        Err(other) => other.downcast_ref::<&str>().unwrap_or(&"panic").to_string(),
    };
    Panic { message, location: LOCATION.try_with(Cell::take).ok().flatten() }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_panic_comes_back_with_its_message_and_place() {
        let panic = super::catch(|| panic!("lane {}", 9)).unwrap_err();
        assert_eq!(panic.message, "lane 9");
        assert!(panic.location.unwrap().contains("panic.rs:"));
        assert_eq!(super::catch(|| 4).unwrap(), 4);
    }
}
