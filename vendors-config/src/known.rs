//! The vendors that are known by name.

use std::path::Path;

/// A vendor's driver, as its own packages install it.
#[derive(Debug, PartialEq, Eq)]
pub struct KnownVendor {
    /// What `cloison.toml` calls it, whatever its `.icd` file is called.
    pub name: &'static str,
    /// How the name of its library starts.
    library: &'static str,
    /// Where to look when no `.icd` file names it. Drivers for hardware only: containers are given
    /// their libraries without the `.icd` file, and nobody installs a software driver that way.
    pub places: &'static [&'static str],
}

const fn vendor(
    name: &'static str,
    library: &'static str,
    places: &'static [&'static str],
) -> KnownVendor {
    KnownVendor { name, library, places }
}

pub const KNOWN_VENDORS: &[KnownVendor] = &[
    vendor(
        "nvidia",
        "libnvidia-opencl.",
        &["libnvidia-opencl.so.1", "/usr/local/nvidia/lib64/libnvidia-opencl.so.1"],
    ),
    vendor("amd", "libamdocl", &["libamdocl64.so", "/opt/rocm/lib/libamdocl64.so"]),
    vendor(
        "intel-gpu",
        "libigdrcl",
        &[
            "/usr/lib/x86_64-linux-gnu/intel-opencl/libigdrcl.so",
            "/usr/lib64/intel-opencl/libigdrcl.so",
            "/usr/local/lib/intel-opencl/libigdrcl.so",
        ],
    ),
    vendor("mali", "libMaliOpenCL.", &["libMaliOpenCL.so.1"]),
    vendor("intel-cpu", "libintelocl.", &[]),
    vendor("pocl", "libpocl.", &[]),
    vendor("rusticl", "libRusticlOpenCL.", &[]),
    vendor("clover", "libMesaOpenCL.", &[]),
    vendor("oclgrind", "liboclgrind-rt-icd.", &[]),
];

/// How the names of their libraries start on Windows.
const DLLS: [(&str, &str); 6] = [
    ("nvopencl", "nvidia"),
    ("amdocl", "amd"),
    ("igdrcl", "intel-gpu"),
    ("intelopencl", "intel-gpu"),
    ("intelocl", "intel-cpu"),
    ("pocl.", "pocl"),
];

impl KnownVendor {
    pub fn of_library(library: &Path) -> Option<&'static Self> {
        let file = library.file_name()?.as_encoded_bytes();
        if cfg!(windows) {
            let file = file.to_ascii_lowercase();
            let (_, name) = DLLS.iter().find(|(start, _)| file.starts_with(start.as_bytes()))?;
            return KNOWN_VENDORS.iter().find(|vendor| vendor.name == *name);
        }
        KNOWN_VENDORS.iter().find(|vendor| file.starts_with(vendor.library.as_bytes()))
    }
}
