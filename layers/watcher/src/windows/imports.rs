//! Replacing entries in the import tables of the modules that are loaded, now or later.
//!
//! Our own table stays as it is, so the replacements call the real functions by their names.

use std::ffi::{CStr, c_void};
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use windows_sys::Win32::System::Diagnostics::Debug::{
    IMAGE_DIRECTORY_ENTRY_IMPORT, IMAGE_NT_HEADERS64,
};
use windows_sys::Win32::System::LibraryLoader::*;
use windows_sys::Win32::System::Memory::{
    MEMORY_BASIC_INFORMATION, PAGE_EXECUTE_READWRITE, PAGE_READWRITE, VirtualProtect, VirtualQuery,
};
use windows_sys::Win32::System::ProcessStatus::K32EnumProcessModules;
use windows_sys::Win32::System::SystemInformation::GetSystemDirectoryW;
use windows_sys::Win32::System::SystemServices::{
    IMAGE_DOS_HEADER, IMAGE_IMPORT_DESCRIPTOR, IMAGE_ORDINAL_FLAG64,
};
use windows_sys::Win32::System::Threading::GetCurrentProcess;

use super::{heap, sections};

/// The name of an import, and what takes its place.
pub type Hook = (&'static CStr, *const ());

/// A function that jumps to `$body` with its caller's address as one more argument, in `$register`.
macro_rules! with_caller {
    ($body:path, $register:literal) => {{
        #[unsafe(naked)]
        unsafe extern "system" fn stub() {
            core::arch::naked_asm!(concat!("mov ", $register, ", [rsp]"), "jmp {}", sym $body);
        }
        stub as *const ()
    }};
}

/// What the replacements themselves stand on.
const CORE: [&str; 3] = ["ntdll.dll", "kernel32.dll", "kernelbase.dll"];
/// How the names begin of those that allocate only on behalf of their callers.
const RUNTIMES: [&str; 6] = ["ucrtbase", "msvcr", "msvcp", "vcruntime", "libstdc++", "libc++"];

const PIN: u32 = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN;

/// The starts and ends of the runtimes' images, and of our own.
static RUNTIME_IMAGES: [[AtomicUsize; 2]; 16] = [const { [const { AtomicUsize::new(0) }; 2] }; 16];

/// The loader's description of a module that has been loaded or is about to go.
#[repr(C)]
struct Notice {
    flags: u32,
    names: [*const c_void; 2],
    base: *mut c_void,
}

type Listener = unsafe extern "system" fn(reason: u32, notice: &Notice, context: usize);

#[link(name = "ntdll", kind = "raw-dylib")]
unsafe extern "system" {
    fn LdrRegisterDllNotification(
        flags: u32,
        listener: Listener,
        context: usize,
        cookie: *mut usize,
    ) -> i32;
}

/// Call this under the loader's lock, so that no module comes or goes meanwhile.
pub fn take_over() {
    unsafe extern "system" fn listen(reason: u32, notice: &Notice, _context: usize) {
        const LOADED: u32 = 1;
        if reason == LOADED {
            // SAFETY: the loader tells of a module that it holds in place.
            super::keeping_last_error(|| unsafe { watch(notice.base) });
        }
    }
    let (mut own, mut modules, mut bytes) = (null_mut(), [null_mut(); 1024], 0);
    // SAFETY: the size is the array's, the listed modules are loaded, and ours stays for good.
    unsafe {
        GetModuleHandleExW(PIN, take_over as *const u16, &mut own);
        LdrRegisterDllNotification(0, listen, 0, &mut 0);
        K32EnumProcessModules(
            GetCurrentProcess(),
            modules.as_mut_ptr(),
            size_of_val(&modules) as u32,
            &mut bytes,
        );
        count_as_runtime(&Image::at(own));
        for module in modules.into_iter().filter(|&module| !module.is_null() && module != own) {
            watch(module);
        }
    }
}

/// It then stays loaded, and so its heap lasts.
fn count_as_runtime(image: &Image) {
    // SAFETY: with that flag the name is an address, which is not read.
    unsafe { GetModuleHandleExW(PIN, image.base.cast(), &mut null_mut()) };
    if let Some([start, end]) = RUNTIME_IMAGES.iter().find(|it| it[1].load(Relaxed) == 0) {
        start.store(image.extent().start, Relaxed);
        end.store(image.extent().end, Relaxed);
    }
}

pub fn is_in_runtime(address: usize) -> bool {
    let images = RUNTIME_IMAGES.iter().map(|[start, end]| start.load(Relaxed)..end.load(Relaxed));
    images.take_while(|image| image.end != 0).any(|image| image.contains(&address))
}

/// # Safety
/// The module is loaded, and stays so meanwhile.
unsafe fn watch(module: *mut c_void) {
    // SAFETY: each length is its buffer's.
    let (path, system) = unsafe {
        (
            text(|to, room| GetModuleFileNameW(module, to, room)),
            text(|to, room| GetSystemDirectoryW(to, room)),
        )
    };
    let (folder, name) = path.rsplit_once('\\').unwrap_or(("", &path));
    if CORE.contains(&name) {
        return;
    }
    // SAFETY: the caller's promise.
    let image = unsafe { Image::at(module) };
    if RUNTIMES.iter().any(|prefix| name.starts_with(prefix)) {
        count_as_runtime(&image);
    }
    image.replace(heap::HOOKS);
    // The system's own locks are its own business. Drivers live in folders below this one.
    if folder != system {
        image.replace(sections::HOOKS);
    }
}

/// In lower case.
fn text(fill: impl FnOnce(*mut u16, u32) -> u32) -> String {
    let mut units = [0; 1024];
    let length = fill(units.as_mut_ptr(), units.len() as u32) as usize;
    String::from_utf16_lossy(units.get(..length).unwrap_or_default()).to_lowercase()
}

/// A module that the system's loader has checked and mapped.
struct Image {
    base: *mut u8,
    headers: IMAGE_NT_HEADERS64,
}

impl Image {
    /// # Safety
    /// The module stays loaded while this lives.
    unsafe fn at(module: *mut c_void) -> Self {
        // SAFETY: the caller's promise; every image begins with these two.
        let headers = unsafe {
            let offset = module.cast::<IMAGE_DOS_HEADER>().read_unaligned().e_lfanew;
            module.offset(offset as isize).cast::<IMAGE_NT_HEADERS64>().read_unaligned()
        };
        Self { base: module.cast(), headers }
    }

    fn extent(&self) -> Range<usize> {
        self.base.addr()..self.base.addr() + self.headers.OptionalHeader.SizeOfImage as usize
    }

    fn place<T>(&self, offset: u32) -> *mut T {
        self.base.wrapping_add(offset as usize).cast()
    }

    fn replace(&self, hooks: &[Hook]) {
        const WIDE_MAGIC: u16 = 0x20b;
        const HINT_BYTES: u32 = 2;
        let header = self.headers.OptionalHeader;
        let table = { header.DataDirectory }[IMAGE_DIRECTORY_ENTRY_IMPORT as usize].VirtualAddress;
        // A .NET library for any processor has the 32-bit layout, and no imports that are used.
        if header.Magic != WIDE_MAGIC || table == 0 {
            return;
        }
        // SAFETY: the loader has walked these same lists, each of which ends in a zero.
        unsafe {
            let entries = (0..).map(|index| {
                self.place::<IMAGE_IMPORT_DESCRIPTOR>(table).add(index).read_unaligned()
            });
            for entry in entries.take_while(|entry| entry.Name != 0 && entry.FirstThunk != 0) {
                let (names, slots) = (entry.Anonymous.OriginalFirstThunk, entry.FirstThunk);
                let wanted =
                    (0..).map(|index| self.place::<u64>(names).add(index).read_unaligned());
                // Without a list of its own, the names have been overwritten by the addresses.
                let wanted =
                    wanted.take(if names == 0 { 0 } else { usize::MAX }).take_while(|&it| it != 0);
                for (index, name) in
                    wanted.enumerate().filter(|it| it.1 & IMAGE_ORDINAL_FLAG64 == 0)
                {
                    let name = CStr::from_ptr(self.place(name as u32 + HINT_BYTES));
                    if let Some(hook) = hooks.iter().find(|hook| hook.0 == name) {
                        overwrite(self.place::<*const ()>(slots).add(index), hook.1);
                    }
                }
            }
        }
    }
}

/// # Safety
/// The slot is an import's, and the function does all that the import did.
unsafe fn overwrite(slot: *mut *const (), function: *const ()) {
    const EXECUTABLE: u32 = 0xf0;
    let (mut page, mut before) = (MEMORY_BASIC_INFORMATION::default(), 0);
    // SAFETY: the caller's promise. A page that holds code too stays executable throughout.
    unsafe {
        VirtualQuery(slot.cast(), &mut page, size_of_val(&page));
        let access =
            if page.Protect & EXECUTABLE == 0 { PAGE_READWRITE } else { PAGE_EXECUTE_READWRITE };
        if VirtualProtect(slot.cast(), size_of_val(&slot), access, &mut before) != 0 {
            slot.write_unaligned(function);
            VirtualProtect(slot.cast(), size_of_val(&slot), before, &mut before);
        }
    }
}
