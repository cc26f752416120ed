//! Finding out which vendors are installed, without loading any.
#![forbid(unsafe_code)]

use std::fmt;
use std::path::{Path, PathBuf};

use cloison_config::{Cpu, KNOWN_VENDORS, KnownVendor, Settings, VendorRules};
use cloison_os::search::LibrarySearch;
use cloison_os::{env, stderr};

use crate::elf::{self, Defect};

pub const DEFAULT_FOLDER: &str = "/etc/OpenCL/vendors";

/// What rules and patterns call the CPU device.
pub const BUILT_IN: &str = "cloison";

/// How a vendor came to our notice.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    IcdFile(PathBuf),
    Variable(&'static str),
    /// A well-known library that no `.icd` file names.
    Known,
    BuiltIn,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::IcdFile(path) => write!(f, "{}", path.display()),
            Self::Variable(name) => f.write_str(name),
            Self::Known => f.write_str("found without an .icd file"),
            Self::BuiltIn => f.write_str("built in"),
        }
    }
}

/// A vendor that has been heard of.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub name: String,
    pub source: Source,
    /// What to load: a path, or a name for the dynamic linker. Empty if the source names nothing.
    pub library: PathBuf,
    /// The file that this is expected to load.
    pub file: Option<PathBuf>,
    pub rules: VendorRules,
    /// Why its `.icd` file could not be read.
    pub unreadable: Option<String>,
}

impl Candidate {
    fn new(source: Source, library: PathBuf) -> Self {
        let named_after = match &source {
            Source::IcdFile(path) => path.file_stem(),
            _ => library.file_name(),
        };
        let name = match (&source, KnownVendor::of_library(&library)) {
            (Source::BuiltIn, _) => BUILT_IN.to_owned(),
            (Source::Known, Some(vendor)) => vendor.name.to_owned(),
            _ => named_after.unwrap_or_default().to_string_lossy().into_owned(),
        };
        Self { name, source, library, file: None, rules: VendorRules::default(), unreadable: None }
    }

    fn from_icd_file(path: PathBuf) -> Self {
        let library = cloison_config::read_library_name(&path);
        let unreadable = library.as_ref().err().map(ToString::to_string);
        Self {
            unreadable,
            ..Self::new(Source::IcdFile(path), library.ok().flatten().unwrap_or_default())
        }
    }

    /// All that a pattern may call it.
    pub fn names(&self) -> Vec<String> {
        let icd_file =
            if let Source::IcdFile(path) = &self.source { path.file_name() } else { None };
        let files = icd_file.into_iter().chain(self.library.file_name());
        let known = KnownVendor::of_library(&self.library).map(|vendor| vendor.name.to_owned());
        let files = files.map(|name| name.to_string_lossy().into_owned());
        [self.name.clone()].into_iter().chain(files).chain(known).collect()
    }

    fn settle(&mut self, settings: &Settings, search: &LibrarySearch) {
        let names = self.names();
        self.rules = settings.rules_for(&names.iter().map(String::as_str).collect::<Vec<_>>());
        if self.source != Source::BuiltIn {
            if let Some((library, _)) = &self.rules.library {
                (self.library, self.unreadable) = (library.clone(), None);
            }
            if has_folder(&self.library) {
                // Helpers must load the same file, wherever the application goes next.
                self.library = std::path::absolute(&self.library).unwrap_or_default();
            }
            self.file = locate(&self.library, search);
        }
    }
}

pub(crate) fn has_folder(library: &Path) -> bool {
    library.components().count() > 1
}

fn locate(library: &Path, search: &LibrarySearch) -> Option<PathBuf> {
    if has_folder(library) {
        return library.exists().then(|| library.to_owned());
    }
    let usable = |file: &PathBuf| !matches!(elf::check(file), Err(Defect::Architecture(_)));
    search.find(library.file_name()?).find(usable)
}

/// Every vendor, in the order that decides between equals. The built-in device is last.
pub fn candidates(settings: &Settings) -> Vec<Candidate> {
    let (mut found, search) = (Vec::new(), LibrarySearch::default());
    if settings.cpu != Cpu::Only {
        let named = env::paths("OCL_ICD_FILENAMES").into_iter();
        found.extend(named.map(|it| Candidate::new(Source::Variable("OCL_ICD_FILENAMES"), it)));
        let (places, folder) = (env::paths("OCL_ICD_VENDORS"), env::var_os("OPENCL_VENDOR_PATH"));
        let uses_defaults = places.is_empty() && folder.is_none();
        let folder = folder.map_or(DEFAULT_FOLDER.into(), PathBuf::from);
        if places.is_empty() {
            found.extend(in_folder(&folder));
        }
        found.extend(places.into_iter().flat_map(|place| at_place(place, &folder, &search)));
        if uses_defaults {
            let unlisted = KNOWN_VENDORS.iter().filter_map(|it| unlisted(it, &found, &search));
            found.extend(unlisted.collect::<Vec<_>>());
        }
    }
    found.push(Candidate::new(Source::BuiltIn, PathBuf::new()));
    found.iter_mut().for_each(|candidate| candidate.settle(settings, &search));
    found
}

fn in_folder(folder: &Path) -> Vec<Candidate> {
    tracing::debug!("looking for vendors in {}", folder.display());
    let files = cloison_config::files_with_extension(folder, "icd").inspect_err(|error| {
        if error.kind() != std::io::ErrorKind::NotFound {
            stderr::warn(format_args!("cannot look for drivers in {}: {error}", folder.display()));
        }
    });
    files.unwrap_or_default().into_iter().map(Candidate::from_icd_file).collect()
}

/// An entry of `OCL_ICD_VENDORS`: a folder, an `.icd` file or a library.
fn at_place(place: PathBuf, folder: &Path, search: &LibrarySearch) -> Vec<Candidate> {
    if place.is_dir() {
        in_folder(&place)
    } else if place.extension().is_some_and(|it| it.eq_ignore_ascii_case("icd")) {
        let installed = Some(folder.join(&place)).filter(|it| !has_folder(&place) && it.exists());
        vec![Candidate::from_icd_file(installed.unwrap_or(place))]
    } else if locate(&place, search).is_some() || place.to_string_lossy().contains(".so") {
        vec![Candidate::new(Source::Variable("OCL_ICD_VENDORS"), place)]
    } else {
        // A folder that does not exist is the usual way to ask for no vendors.
        tracing::warn!("OCL_ICD_VENDORS: there is no {}", place.display());
        Vec::new()
    }
}

/// A known vendor whose library is installed, and which nobody has listed or switched off.
fn unlisted(
    vendor: &KnownVendor,
    listed: &[Candidate],
    search: &LibrarySearch,
) -> Option<Candidate> {
    let is_listed = |it: &Candidate| {
        KnownVendor::of_library(&it.library) == Some(vendor)
            && locate(&it.library, search).is_some()
    };
    let file = vendor.places.iter().find_map(|place| locate(Path::new(place), search))?;
    (!listed.iter().any(is_listed) && !is_switched_off(vendor))
        .then(|| Candidate::new(Source::Known, file))
}

/// People switch a vendor off by renaming its file to `nvidia.icd.disabled`, or by emptying it.
fn is_switched_off(vendor: &KnownVendor) -> bool {
    std::fs::read_dir(DEFAULT_FOLDER).into_iter().flatten().flatten().any(|entry| {
        let (path, name) = (entry.path(), entry.file_name().to_string_lossy().to_lowercase());
        match cloison_config::read_library_name(&path) {
            Ok(Some(library)) => {
                !name.ends_with(".icd") && KnownVendor::of_library(&library) == Some(vendor)
            }
            Ok(None) => name.starts_with(vendor.name),
            Err(_) => false,
        }
    })
}
