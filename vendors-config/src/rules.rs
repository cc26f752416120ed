//! What `cloison.toml` can say about one vendor.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::{Origin, Pattern};

/// Whether a vendor runs in a process of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isolation {
    /// Only if it would clash with the application or another vendor.
    Auto,
    Always,
    Never,
}

/// A `[vendor.PATTERN]` table.
#[derive(Clone, Debug)]
pub(crate) struct Rule {
    pub vendor: Pattern,
    pub rules: VendorRules,
}

/// The keys of a vendor's table. What is absent was not given.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct VendorRules {
    pub enabled: Option<(bool, Origin)>,
    pub isolation: Option<(Isolation, Origin)>,
    /// Lower numbers are listed first. The default is 0.
    pub order: Option<i32>,
    /// The library to load, in place of the one in the `.icd` file.
    pub library: Option<(PathBuf, Origin)>,
    /// Folders that are searched first for the libraries that it needs.
    pub library_path: Vec<PathBuf>,
    pub environment: BTreeMap<String, String>,
    /// Libraries that it must not find.
    pub hide: Vec<String>,
    /// Libraries that it gets in place of the ones it asks for.
    pub substitute: BTreeMap<String, PathBuf>,
}

impl VendorRules {
    /// Whether the vendor needs surroundings that differ from the application's.
    pub fn needs_own_process(&self) -> bool {
        !(self.library_path.is_empty()
            && self.environment.is_empty()
            && self.hide.is_empty()
            && self.substitute.is_empty())
    }

    pub(crate) fn overlay(&mut self, later: &Self) {
        let later = later.clone();
        self.enabled = later.enabled.or(self.enabled.take());
        self.isolation = later.isolation.or(self.isolation.take());
        self.order = later.order.or(self.order);
        self.library = later.library.or(self.library.take());
        self.library_path.splice(..0, later.library_path);
        self.environment.extend(later.environment);
        self.hide.extend(later.hide);
        self.substitute.extend(later.substitute);
    }
}
