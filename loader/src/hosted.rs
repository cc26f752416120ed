//! Starting a vendor in a host process.

use std::path::PathBuf;

use cloison_config::Settings;

use crate::discovery::Candidate;
use crate::icd::Platform;

pub(crate) const EXECUTABLE: &str = "cloison-host";

pub(crate) fn executable() -> Option<PathBuf> {
    cloison_os::layout::helper(EXECUTABLE)
}

pub(crate) fn start(_: &Candidate, _: &Settings) -> Result<Vec<Platform>, String> {
    Err("the proxy is not linked".into())
}
