//! Names and lines from PDB files, which is where Microsoft's compiler puts them.

use std::mem::zeroed;
use std::ptr::{null, null_mut};
use std::sync::Mutex;

use windows_sys::Win32::System::Diagnostics::Debug::*;
use windows_sys::Win32::System::Threading::{
    GetCurrentProcessId, OpenProcess, PROCESS_QUERY_INFORMATION, PROCESS_VM_READ,
};

use crate::inspect::modules::{Module, Symbol};
use crate::system::wide;

const LONGEST_NAME: usize = 512;

/// A handle of our own keeps our session apart from any that the application has. Zero until used.
static SESSION: Mutex<usize> = Mutex::new(0);

impl Module {
    /// What a separate file of debugging information says about an address in this module.
    pub fn symbol_at(&self, address: usize) -> Option<Symbol> {
        // The library is not safe for threads.
        let mut session = SESSION.lock().ok()?;
        // SAFETY: every name is terminated, each structure has its size set, the symbol has room for
        // its name, and the file's name lives until the session's next call.
        unsafe {
            if *session == 0 {
                let process = OpenProcess(
                    PROCESS_QUERY_INFORMATION | PROCESS_VM_READ,
                    0,
                    GetCurrentProcessId(),
                );
                // An empty search path keeps it from asking a symbol server.
                if process.is_null() || SymInitializeW(process, [0].as_ptr(), 0) == 0 {
                    return None;
                }
                *session = process.expose_provenance();
            }
            let process = std::ptr::with_exposed_provenance_mut(*session);
            SymSetOptions(SymGetOptions() | SYMOPT_LOAD_LINES | SYMOPT_UNDNAME);
            SymSetSearchPathW(process, wide(self.path.parent()?).as_ptr());
            let path = wide(&self.path);
            SymLoadModuleExW(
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
            let is_known = SymFromAddrW(process, address as u64, &mut 0, symbol) != 0
                && SymGetLineFromAddrW64(process, address as u64, &mut 0, &mut line) != 0;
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
