//! Names and lines from PDB files, which is where Microsoft's compiler puts them.

use std::mem::zeroed;
use std::ptr::{null, null_mut};
use std::sync::{LazyLock, Mutex};

use windows_sys::Win32::Foundation::HANDLE;
use windows_sys::Win32::System::Diagnostics::Debug::{
    IMAGEHLP_LINEW64, SYMBOL_INFOW, SYMOPT_LOAD_LINES,
};
use windows_sys::Win32::System::Threading::{
    OpenProcess, PROCESS_QUERY_INFORMATION, PROCESS_VM_READ,
};

use crate::inspect::modules::{Module, Symbol};
use crate::modules::Library;
use crate::system::wide;

const LONGEST_NAME: usize = 512;

type Text = *const u16;

/// `dbghelp.dll`, which only a program that gets a report has to load.
struct Session {
    /// A handle of our own keeps the session apart from any that the application has.
    process: usize,
    set_search_path: unsafe extern "system" fn(HANDLE, Text) -> i32,
    load: unsafe extern "system" fn(HANDLE, HANDLE, Text, Text, u64, u32, *const (), u32) -> u64,
    symbol: unsafe extern "system" fn(HANDLE, u64, &mut u64, *mut SYMBOL_INFOW) -> i32,
    line: unsafe extern "system" fn(HANDLE, u64, &mut u32, &mut IMAGEHLP_LINEW64) -> i32,
}

impl Session {
    fn start() -> Option<Self> {
        type Initialise = unsafe extern "system" fn(HANDLE, Text, i32) -> i32;
        let library = Library::of_system("dbghelp.dll")?;
        // SAFETY: the functions have these types. An empty path keeps it from asking a server.
        unsafe {
            let process =
                OpenProcess(PROCESS_QUERY_INFORMATION | PROCESS_VM_READ, 0, std::process::id());
            let initialise = library.function::<Initialise>(c"SymInitializeW")?;
            let set_options =
                library.function::<extern "system" fn(u32) -> u32>(c"SymSetOptions")?;
            set_options(
                library.function::<extern "system" fn() -> u32>(c"SymGetOptions")?()
                    | SYMOPT_LOAD_LINES,
            );
            (!process.is_null() && initialise(process, [0].as_ptr(), 0) != 0).then_some(Self {
                process: process.expose_provenance(),
                set_search_path: library.function(c"SymSetSearchPathW")?,
                load: library.function(c"SymLoadModuleExW")?,
                symbol: library.function(c"SymFromAddrW")?,
                line: library.function(c"SymGetLineFromAddrW64")?,
            })
        }
    }
}

impl Module {
    /// What a separate file of debugging information says about an address in this module.
    pub fn symbol_at(&self, address: usize) -> Option<Symbol> {
        // The library is not safe for threads.
        static SESSION: LazyLock<Option<Mutex<Session>>> =
            LazyLock::new(|| Session::start().map(Mutex::new));
        let session = SESSION.as_ref()?.lock().ok()?;
        let process = std::ptr::with_exposed_provenance_mut(session.process);
        let (folder, path) = (wide(self.path.parent()?), wide(&self.path));
        // SAFETY: every name is terminated, each structure has its size set, the symbol has room for
        // its name, and the file's name lives until the session's next call.
        unsafe {
            (session.set_search_path)(process, folder.as_ptr());
            (session.load)(
                process,
                null_mut(),
                path.as_ptr(),
                null(),
                self.base as u64,
                0,
                null(),
                0,
            );

            let mut room =
                [zeroed::<SYMBOL_INFOW>(); 2 + 2 * LONGEST_NAME / size_of::<SYMBOL_INFOW>()];
            let symbol = room.as_mut_ptr();
            (*symbol).SizeOfStruct = size_of::<SYMBOL_INFOW>() as u32;
            (*symbol).MaxNameLen = LONGEST_NAME as u32;
            let mut line =
                IMAGEHLP_LINEW64 { SizeOfStruct: size_of::<IMAGEHLP_LINEW64>() as u32, ..zeroed() };
            // Without lines there is no PDB, and the name would be that of the nearest export.
            let is_known = (session.symbol)(process, address as u64, &mut 0, symbol) != 0
                && (session.line)(process, address as u64, &mut 0, &mut line) != 0;
            is_known.then(|| Symbol {
                function: text((&raw const (*symbol).Name).cast()),
                file: text(line.FileName),
                line: line.LineNumber,
            })
        }
    }
}

/// # Safety
/// The string is terminated.
unsafe fn text(start: *const u16) -> String {
    // SAFETY: the caller's promise.
    let units = (0..).map(|index| unsafe { *start.add(index) });
    String::from_utf16_lossy(&units.take_while(|&unit| unit != 0).collect::<Vec<_>>())
}
