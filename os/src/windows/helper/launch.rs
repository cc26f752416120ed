//! Creating a helper's process.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{AsHandle, AsRawHandle, BorrowedHandle, OwnedHandle};
use std::ptr::{null, null_mut};

use windows_sys::Win32::Foundation::{HANDLE, HANDLE_FLAG_INHERIT, SetHandleInformation};
use windows_sys::Win32::System::Threading::*;

use crate::helper::{Command, Output};
use crate::windows::stdout::is_console;
use crate::windows::{check, owned, wide};

/// Starts the program inside `job`, with `extra` variables. It inherits its standard handles alone.
pub(super) fn in_job(
    command: &Command,
    job: &OwnedHandle,
    extra: impl Iterator<Item = (OsString, OsString)>,
) -> io::Result<OwnedHandle> {
    let streams = [
        open_null()?,
        open_output(&command.stdout, io::stdout().as_handle())?,
        open_output(&command.stderr, io::stderr().as_handle())?,
    ];
    let (handles, jobs) = (streams.each_ref().map(|it| it.as_raw_handle()), [job.as_raw_handle()]);
    let mut attributes = Attributes::new(&[
        (PROC_THREAD_ATTRIBUTE_HANDLE_LIST, &handles),
        (PROC_THREAD_ATTRIBUTE_JOB_LIST, &jobs),
    ])?;
    let mut startup = STARTUPINFOEXW { lpAttributeList: attributes.as_ptr(), ..Default::default() };
    let info = &mut startup.StartupInfo;
    (info.cb, info.dwFlags) =
        (size_of::<STARTUPINFOEXW>() as u32, STARTF_USESTDHANDLES | STARTF_FORCEOFFFEEDBACK);
    [info.hStdInput, info.hStdOutput, info.hStdError] = handles;

    // A console can be written to only by the processes that share it.
    let console = if handles.into_iter().any(is_console) { 0 } else { CREATE_NO_WINDOW };
    let flags = console
        | CREATE_NEW_PROCESS_GROUP
        | CREATE_UNICODE_ENVIRONMENT
        | EXTENDED_STARTUPINFO_PRESENT;
    let program = command.program.as_os_str();
    let mut line =
        command_line([program].into_iter().chain(command.arguments.iter().map(|it| &**it)));
    let variables = std::env::vars_os().chain(command.environment.clone()).chain(extra);
    let (environment, mut created) = (environment_block(variables), PROCESS_INFORMATION::default());
    // SAFETY: the texts are terminated, all that the call reads is live, and its handles are new.
    unsafe {
        for handle in handles {
            check(SetHandleInformation(handle, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT))?;
        }
        check(CreateProcessW(
            wide(program).as_ptr(),
            line.as_mut_ptr(),
            null(),
            null(),
            1,
            flags,
            environment.as_ptr().cast(),
            null(),
            (&raw const startup).cast(),
            &mut created,
        ))?;
        drop(owned(created.hThread));
        owned(created.hProcess)
    }
}

fn open_output(output: &Output, own: BorrowedHandle<'_>) -> io::Result<OwnedHandle> {
    match output {
        Output::Inherit if !own.as_raw_handle().is_null() => {
            own.try_clone_to_owned().or_else(|_| open_null())
        }
        Output::File(file) => file.as_handle().try_clone_to_owned(),
        _ => open_null(),
    }
}

fn open_null() -> io::Result<OwnedHandle> {
    Ok(File::options().read(true).write(true).open(r"\\.\NUL")?.into())
}

/// The words, quoted so that a C runtime takes them apart again.
fn command_line<'a>(words: impl Iterator<Item = &'a OsStr>) -> Vec<u16> {
    const QUOTE: u16 = b'"' as u16;
    const BACKSLASH: u16 = b'\\' as u16;
    // Backslashes are special only before a quote.
    fn double_backslashes(line: &mut Vec<u16>) {
        let count = line.iter().rev().take_while(|&&it| it == BACKSLASH).count();
        line.resize(line.len() + count, BACKSLASH);
    }
    let mut line = Vec::new();
    for word in words {
        line.push(QUOTE);
        for unit in word.encode_wide() {
            if unit == QUOTE {
                double_backslashes(&mut line);
                line.push(BACKSLASH);
            }
            line.push(unit);
        }
        double_backslashes(&mut line);
        line.extend([QUOTE, b' '.into()]);
    }
    line.pop();
    line.push(0);
    line
}

/// Sorted by name, whatever its case. Of two of a name, the later counts.
fn environment_block(variables: impl Iterator<Item = (OsString, OsString)>) -> Vec<u16> {
    let by_name: BTreeMap<_, _> =
        variables.map(|(name, value)| (name.to_ascii_uppercase(), [name, value])).collect();
    by_name.values().flat_map(|pair| wide(pair.join("=".as_ref()))).chain([0]).collect()
}

/// A list of attributes for a new process, which points to their values.
struct Attributes<'a>(Vec<usize>, std::marker::PhantomData<&'a [HANDLE]>);

impl<'a> Attributes<'a> {
    fn new(attributes: &[(u32, &'a [HANDLE])]) -> io::Result<Self> {
        let (count, mut size) = (attributes.len() as u32, 0);
        // SAFETY: the list has the size that the first call asks for, and the values outlive it.
        unsafe {
            InitializeProcThreadAttributeList(null_mut(), count, 0, &mut size);
            let mut words = vec![0; size.div_ceil(size_of::<usize>())];
            check(InitializeProcThreadAttributeList(
                words.as_mut_ptr().cast(),
                count,
                0,
                &mut size,
            ))?;
            let mut list = Self(words, std::marker::PhantomData);
            for &(kind, handles) in attributes {
                let (value, size) = (handles.as_ptr().cast(), size_of_val(handles));
                check(UpdateProcThreadAttribute(
                    list.as_ptr(),
                    0,
                    kind as usize,
                    value,
                    size,
                    null_mut(),
                    null(),
                ))?;
            }
            Ok(list)
        }
    }

    fn as_ptr(&mut self) -> LPPROC_THREAD_ATTRIBUTE_LIST {
        self.0.as_mut_ptr().cast()
    }
}

impl Drop for Attributes<'_> {
    fn drop(&mut self) {
        // SAFETY: the list was initialised.
        unsafe { DeleteProcThreadAttributeList(self.as_ptr()) };
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn quotes_and_the_backslashes_before_them_are_escaped() {
        let words = [r"C:\a b\", "", r#"say \"x""#].map(std::ffi::OsStr::new);
        let line = String::from_utf16_lossy(&super::command_line(words.into_iter()));
        assert_eq!(line, concat!(r#""C:\a b\\" "" "say \\\"x\"""#, "\0"));
    }
}
