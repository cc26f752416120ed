//! Where the system would find a DLL, worked out without loading it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// The variables that change what gets loaded.
pub const LINKER_VARIABLES: [&str; 1] = [LIBRARY_PATH];

/// The variable that lists further folders to search.
pub const LIBRARY_PATH: &str = "PATH";

/// The folders that the environment has searched first. There are none: `PATH` comes last.
pub fn environment_folders() -> Vec<PathBuf> {
    Vec::new()
}

/// Whether a DLL is in `System32` itself, or among the system's side-by-side assemblies.
pub fn is_system_library(path: &Path) -> bool {
    let Some(system) = super::dirs::system() else { return false };
    let is = |level: usize, folder: &Path| {
        path.ancestors().nth(level).is_some_and(|it| it.as_os_str().eq_ignore_ascii_case(folder))
    };
    is(1, &system) || is(2, &system.with_file_name("WinSxS"))
}

/// Looks up libraries by name.
pub struct LibrarySearch {
    folders: Vec<PathBuf>,
}

impl Default for LibrarySearch {
    fn default() -> Self {
        let parent = |path: Option<PathBuf>| Some(path?.parent()?.to_owned());
        let (program, system) = (std::env::current_exe().ok(), super::dirs::system());
        let first = [parent(program), system.clone(), parent(system), std::env::current_dir().ok()];
        Self {
            folders: first.into_iter().flatten().chain(crate::env::paths(LIBRARY_PATH)).collect(),
        }
    }
}

impl LibrarySearch {
    /// The files of this name, best first. Some may be for another architecture.
    pub fn find<'a>(&'a self, name: &'a OsStr) -> impl Iterator<Item = PathBuf> + 'a {
        let name = Path::new(name);
        let name = name.extension().map_or_else(|| name.with_extension("dll"), |_| name.into());
        self.folders.iter().map(move |folder| folder.join(&name)).filter(|path| path.is_file())
    }
}
