//! Whose input the environment is.

/// Whether this process has more rights than the user who started it (set-user-ID, set-group-ID or
/// file capabilities).
pub fn is_privileged() -> bool {
    // SAFETY: getauxval only reads the auxiliary vector.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

/// A privileged process's environment is another user's input, so none of it is obeyed.
pub fn obeys_choices() -> bool {
    !is_privileged()
}

pub fn obeys_path_in(_variable: &str) -> bool {
    !is_privileged()
}
