//! Adding libraries to the imports of a program that has been created and has not yet run.
//!
//! Its import table is copied to new memory with our entries in front, and its header is pointed at
//! the copy. Only the process's memory changes, not the file.

use std::io::{self, ErrorKind};
use std::mem::offset_of;
use std::os::windows::io::AsRawHandle;
use std::path::{Path, PathBuf};
use std::process::Child;
use std::ptr::{null, null_mut};

use windows_sys::Win32::Foundation::HANDLE;
use windows_sys::Win32::Globalization::{CP_ACP, MultiByteToWideChar, WideCharToMultiByte};
use windows_sys::Win32::Storage::FileSystem::GetShortPathNameW;
use windows_sys::Win32::System::Diagnostics::Debug::*;
use windows_sys::Win32::System::Memory::*;
use windows_sys::Win32::System::SystemInformation::IMAGE_FILE_MACHINE_AMD64;
use windows_sys::Win32::System::SystemServices::{IMAGE_DOS_HEADER, IMAGE_ORDINAL_FLAG64};

use crate::system::{check, wide};

/// An entry of the table: where its names are, a time, a chain, its file's name, and its addresses.
type Descriptor = [u32; 5];

const ALLOCATION_STEP: usize = 64 << 10;

#[link(name = "ntdll", kind = "raw-dylib")]
unsafe extern "system" {
    fn NtQueryInformationProcess(
        process: HANDLE,
        class: u32,
        answer: *mut [usize; 6],
        size: u32,
        used: *mut u32,
    ) -> i32;
}

/// Each library exports something, since the program is made to ask for its first export.
pub fn add(child: &Child, libraries: &[PathBuf]) -> io::Result<()> {
    let process = Process(child.as_raw_handle());
    let base = process.image_base()?;
    let headers_at =
        base + process.read::<u32>(base + offset_of!(IMAGE_DOS_HEADER, e_lfanew))? as usize;
    let mut headers: IMAGE_NT_HEADERS64 = process.read(headers_at)?;
    let mut folders = headers.OptionalHeader.DataDirectory;
    if folders[IMAGE_DIRECTORY_ENTRY_COM_DESCRIPTOR as usize].Size != 0
        && headers.FileHeader.Machine == IMAGE_FILE_MACHINE_AMD64
    {
        // Windows ignores the imports of a .NET program, which finds libraries by the search path.
        return Ok(());
    }
    if headers.FileHeader.Machine != IMAGE_FILE_MACHINE_AMD64 {
        return Err(io::Error::other("it is not built for x86-64 alone"));
    }

    let old = folders[IMAGE_DIRECTORY_ENTRY_IMPORT as usize].VirtualAddress;
    let mut own = Vec::new();
    while let entry @ [_, _, _, (1..), _] =
        if old == 0 { [0; 5] } else { process.read(base + old as usize + size_of_val(&own[..]))? }
    {
        own.push(entry);
    }
    let names = libraries.iter().map(|path| narrow(path)).collect::<io::Result<Vec<_>>>()?;
    let size = table(0, &names, &own).len();
    let at = process.allocate_above(base + headers.OptionalHeader.SizeOfImage as usize, size)?;
    let offset = u32::try_from(at - base).map_err(|_| ErrorKind::OutOfMemory)?;
    process.write(at, &table(offset, &names, &own)[..])?;

    // Without this folder, Windows unprotects the section that holds the table, which ours is not in.
    if folders[IMAGE_DIRECTORY_ENTRY_IAT as usize].Size == 0 && old != 0 {
        folders[IMAGE_DIRECTORY_ENTRY_IAT as usize] =
            process.section_around(old, headers_at, &headers)?;
    }
    let size = ((names.len() + own.len() + 1) * size_of::<Descriptor>()) as u32;
    folders[IMAGE_DIRECTORY_ENTRY_IMPORT as usize] =
        IMAGE_DATA_DIRECTORY { VirtualAddress: offset, Size: size };
    folders[IMAGE_DIRECTORY_ENTRY_BOUND_IMPORT as usize] = IMAGE_DATA_DIRECTORY::default();
    headers.OptionalHeader.DataDirectory = folders;
    process.overwrite(headers_at, &headers)
}

/// The new table, to be put `offset` bytes from the image's start, and what its entries point to.
fn table(offset: u32, names: &[Vec<u8>], own: &[Descriptor]) -> Vec<u8> {
    let start = ((names.len() + own.len() + 1) * size_of::<Descriptor>()).next_multiple_of(8);
    let (mut entries, mut rest) = (Vec::new(), Vec::new());
    for name in names {
        let at = offset + (start + rest.len()) as u32;
        entries.push([at, 0, 0, at + 32, at + 16]);
        let first_export = IMAGE_ORDINAL_FLAG64 | 1;
        rest.extend([first_export, 0, first_export, 0].map(u64::to_le_bytes).as_flattened());
        rest.extend(name);
        rest.resize(rest.len().next_multiple_of(8), 0);
    }
    entries.extend(own);
    let mut bytes: Vec<u8> =
        entries.as_flattened().iter().flat_map(|it| it.to_le_bytes()).collect();
    bytes.resize(start, 0);
    bytes.extend(rest);
    bytes
}

/// Imports are named in the system's code page. A folder that it cannot spell may have a short name.
fn narrow(path: &Path) -> io::Result<Vec<u8>> {
    let exactly = |name: &[u16]| {
        let (mut bytes, mut back) = (vec![0; 4 * name.len()], vec![0; name.len()]);
        // SAFETY: each length is that of its buffer.
        unsafe {
            let (length, room) = (name.len() as i32, bytes.len() as i32);
            let used = WideCharToMultiByte(
                CP_ACP,
                0,
                name.as_ptr(),
                length,
                bytes.as_mut_ptr(),
                room,
                null(),
                null_mut(),
            );
            MultiByteToWideChar(CP_ACP, 0, bytes.as_ptr(), used, back.as_mut_ptr(), length);
            bytes.truncate(used as usize);
        }
        (back == name).then_some(bytes)
    };
    let shortened = || {
        let (folder, mut short) = (wide(path.parent()?), vec![0; 1024]);
        // SAFETY: the name is terminated, and the length is the buffer's.
        let length =
            unsafe { GetShortPathNameW(folder.as_ptr(), short.as_mut_ptr(), short.len() as u32) };
        let short = short.get(..length as usize).filter(|it| !it.is_empty())?;
        exactly(&[short, &[b'\\'.into()], &wide(path.file_name()?)].concat())
    };
    let refusal =
        || io::Error::other(format!("the system's code page cannot spell {}", path.display()));
    exactly(&wide(path)).or_else(shortened).ok_or_else(refusal)
}

/// An open handle, with every right.
struct Process(HANDLE);

/// Structures of integers, which any bytes are a value of.
trait Plain: Default {}
impl Plain for u32 {}
impl Plain for usize {}
impl Plain for Descriptor {}
impl Plain for IMAGE_NT_HEADERS64 {}
impl Plain for IMAGE_SECTION_HEADER {}

impl Process {
    fn image_base(&self) -> io::Result<usize> {
        const BASIC_INFORMATION: u32 = 0;
        const IMAGE_BASE_IN_BLOCK: usize = 16;
        let mut answer = [0; 6];
        // SAFETY: the size is the answer's, whose second word leads to the environment block.
        unsafe {
            NtQueryInformationProcess(
                self.0,
                BASIC_INFORMATION,
                &mut answer,
                size_of_val(&answer) as u32,
                &mut 0,
            )
        };
        self.read(answer[1] + IMAGE_BASE_IN_BLOCK)
    }

    fn section_around(
        &self,
        offset: u32,
        headers_at: usize,
        headers: &IMAGE_NT_HEADERS64,
    ) -> io::Result<IMAGE_DATA_DIRECTORY> {
        let first = headers_at
            + offset_of!(IMAGE_NT_HEADERS64, OptionalHeader)
            + usize::from(headers.FileHeader.SizeOfOptionalHeader);
        for index in 0..usize::from(headers.FileHeader.NumberOfSections) {
            let section: IMAGE_SECTION_HEADER =
                self.read(first + index * size_of::<IMAGE_SECTION_HEADER>())?;
            if offset.wrapping_sub(section.VirtualAddress) < section.SizeOfRawData {
                return Ok(IMAGE_DATA_DIRECTORY {
                    VirtualAddress: section.VirtualAddress,
                    Size: section.SizeOfRawData,
                });
            }
        }
        Err(io::Error::other("its imports are in none of its sections"))
    }

    fn read<T: Plain>(&self, address: usize) -> io::Result<T> {
        let mut value = T::default();
        // SAFETY: the size is the value's, which is plain.
        check(unsafe {
            ReadProcessMemory(
                self.0,
                address as _,
                (&raw mut value).cast(),
                size_of::<T>(),
                null_mut(),
            )
        })?;
        Ok(value)
    }

    fn write<T: ?Sized>(&self, address: usize, value: &T) -> io::Result<()> {
        let (start, size) = (std::ptr::from_ref(value).cast(), size_of_val(value));
        // SAFETY: in this process it only reads the value.
        check(unsafe { WriteProcessMemory(self.0, address as _, start, size, null_mut()) })
    }

    fn overwrite<T>(&self, address: usize, value: &T) -> io::Result<()> {
        let mut access = PAGE_READWRITE;
        let mut swap = || {
            let size = size_of::<T>();
            // SAFETY: it changes only the other process.
            check(unsafe { VirtualProtectEx(self.0, address as _, size, access, &mut access) })
        };
        swap()?;
        self.write(address, value)?;
        swap()
    }

    /// The table holds 32-bit offsets from the image, so it has to lie soon after it.
    fn allocate_above(&self, end: usize, size: usize) -> io::Result<usize> {
        let start = end.next_multiple_of(ALLOCATION_STEP);
        let taken = |address: &usize| {
            // SAFETY: it changes only the other process.
            !unsafe {
                VirtualAllocEx(
                    self.0,
                    *address as _,
                    size,
                    MEM_RESERVE | MEM_COMMIT,
                    PAGE_READWRITE,
                )
            }
            .is_null()
        };
        (start..start + (1 << 30))
            .step_by(ALLOCATION_STEP)
            .find(taken)
            .ok_or(ErrorKind::OutOfMemory.into())
    }
}
