//! The vendors and layers that are installed on Linux: folders of `.icd` and `.lay` files.

use std::path::{Path, PathBuf};

use cloison_config::{KNOWN_VENDORS, KnownVendor, Settings};
use cloison_os::search::LibrarySearch;
use cloison_os::{env, stderr};

use super::{Candidate, Source, has_folder, locate};

const VENDORS: &str = "/etc/OpenCL/vendors";
const LAYERS: &str = "/etc/OpenCL/layers";

pub fn add_installed(found: &mut Vec<Candidate>, _: &Settings, search: &LibrarySearch) {
    let (places, folder) = (env::paths("OCL_ICD_VENDORS"), env::var_os("OPENCL_VENDOR_PATH"));
    let uses_defaults = places.is_empty() && folder.is_none();
    let folder = folder.map_or(VENDORS.into(), PathBuf::from);
    if places.is_empty() {
        found.extend(in_folder(&folder));
    }
    found.extend(places.into_iter().flat_map(|place| at_place(place, &folder, search)));
    if uses_defaults {
        let unlisted = KNOWN_VENDORS.iter().filter_map(|it| unlisted(it, found, search));
        found.extend(unlisted.collect::<Vec<_>>());
    }
}

impl Candidate {
    fn from_icd_file(path: PathBuf) -> Self {
        let library = cloison_config::read_library_name(&path);
        let unreadable = library.as_ref().err().map(ToString::to_string);
        Self {
            unreadable,
            ..Self::new(Source::IcdFile(path), library.ok().flatten().unwrap_or_default())
        }
    }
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
    std::fs::read_dir(VENDORS).into_iter().flatten().flatten().any(|entry| {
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

pub fn installed_layers(_: &Settings) -> Vec<PathBuf> {
    let folder = env::var_os("OPENCL_LAYER_PATH").map_or(LAYERS.into(), PathBuf::from);
    tracing::debug!("looking for layers in {}", folder.display());
    let files = cloison_config::files_with_extension(&folder, "lay").unwrap_or_default();
    let named = files.iter().filter_map(|file| {
        let complain = |error: &_| stderr::warn(format_args!("{}: {error}", file.display()));
        cloison_config::read_library_name(file).inspect_err(complain).ok().flatten()
    });
    named.collect()
}
