//! The watcher: loaded before a program starts, it sees every heap block and every mutex.
//!
//! It prints nothing. The layers find it by its one exported table, ask it about addresses, and
//! turn what it tells them into findings.

#![cfg(any(
    all(
        target_os = "linux",
        target_env = "gnu",
        any(target_arch = "x86_64", target_arch = "aarch64")
    ),
    all(windows, target_arch = "x86_64")
))]

#[expect(dead_code, reason = "only the layers construct some of it")]
mod abi;
mod blocks;
mod heap;
mod lock_order;
mod locks;

#[cfg(unix)]
mod linux;
#[cfg(unix)]
use linux as system;
#[cfg(windows)]
mod windows;
#[cfg(windows)]
use windows as system;

use abi::{Sink, Watcher};
use std::sync::OnceLock;

static SINK: OnceLock<&Sink> = OnceLock::new();

extern "C" fn attach(sink: &'static Sink) {
    SINK.get_or_init(|| sink);
}

#[unsafe(export_name = "cloison_watcher_v1")]
static WATCHER: Watcher = Watcher {
    find_block: heap::find_block,
    mark: blocks::mark,
    set_mode: locks::set_mode,
    attach,
    take_early_fault: locks::take_early_fault,
};
