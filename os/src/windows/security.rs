//! This process's rights, and who owns a file.

use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::ptr::null_mut;
use std::sync::OnceLock;

use windows_sys::Win32::Foundation::{ERROR_SUCCESS, LocalFree};
use windows_sys::Win32::Security::Authorization::{GetNamedSecurityInfoW, SE_FILE_OBJECT};
use windows_sys::Win32::Security::*;
use windows_sys::Win32::System::SystemServices::SECURITY_MANDATORY_MEDIUM_RID;
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};

use super::{check, owned, wide};

/// An account, a group or an integrity level.
#[derive(PartialEq, Eq, Hash)]
pub struct Sid(Vec<u32>);

impl Sid {
    /// # Safety
    /// `sid` is valid.
    unsafe fn copied(sid: PSID) -> Self {
        // SAFETY: the caller's promise. An identifier consists of aligned words.
        Self(
            unsafe { std::slice::from_raw_parts(sid.cast(), GetLengthSid(sid) as usize / 4) }
                .into(),
        )
    }

    fn is(&self, kind: WELL_KNOWN_SID_TYPE) -> bool {
        // SAFETY: the call only reads the identifier.
        unsafe { IsWellKnownSid(self.0.as_ptr().cast_mut().cast(), kind) != 0 }
    }
}

/// Passes one kind of information about this process's token, of `size` bytes at most, to `read`.
fn ask_token<T>(
    class: TOKEN_INFORMATION_CLASS,
    size: usize,
    read: impl FnOnce(&[usize]) -> T,
) -> Option<T> {
    let (mut token, mut answer) = (null_mut(), vec![0; size.div_ceil(size_of::<usize>())]);
    // SAFETY: the token is new, and the buffer has the size that is given.
    unsafe {
        check(OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &mut token)).ok()?;
        let (token, buffer) = (owned(token).ok()?, answer.as_mut_ptr().cast());
        check(GetTokenInformation(token.as_raw_handle(), class, buffer, size as u32, &mut 0))
            .ok()?;
    }
    Some(read(&answer))
}

fn token_number(class: TOKEN_INFORMATION_CLASS) -> Option<i32> {
    ask_token(class, size_of::<i32>(), |answer| answer[0] as i32)
}

fn token_sid(class: TOKEN_INFORMATION_CLASS) -> Option<Sid> {
    let size = size_of::<SID_AND_ATTRIBUTES>() + SECURITY_MAX_SID_SIZE as usize;
    // SAFETY: these answers start with a pointer to an identifier in the same buffer.
    ask_token(class, size, |answer| unsafe { Sid::copied(answer[0] as PSID) })
}

pub fn user() -> Option<Sid> {
    token_sid(TokenUser)
}

/// Whether the process runs above medium integrity, and so has rights that the same user's other
/// programs lack.
pub fn is_elevated() -> bool {
    static ELEVATED: OnceLock<bool> = OnceLock::new();
    *ELEVATED.get_or_init(|| {
        let level = token_sid(TokenIntegrityLevel).and_then(|sid| sid.0.last().copied());
        // On Windows a limited token is above medium only for accessibility tools. Wine gives every
        // token the high level, and tells them apart by their type.
        let is_limited = token_number(TokenElevationType) == Some(TokenElevationTypeLimited)
            && token_number(TokenUIAccess).is_none_or(|access| access == 0);
        level.is_none_or(|level| level > SECURITY_MANDATORY_MEDIUM_RID as u32) && !is_limited
    })
}

fn owner(path: &Path) -> Option<Sid> {
    let (name, mut owner, mut descriptor) = (wide(path), null_mut(), null_mut());
    // SAFETY: the name is terminated, and the owner is copied before its descriptor is freed.
    unsafe {
        let status = GetNamedSecurityInfoW(
            name.as_ptr(),
            SE_FILE_OBJECT,
            OWNER_SECURITY_INFORMATION,
            &mut owner,
            null_mut(),
            null_mut(),
            null_mut(),
            &mut descriptor,
        );
        let sid = (status == ERROR_SUCCESS && !owner.is_null()).then(|| Sid::copied(owner));
        LocalFree(descriptor);
        sid
    }
}

/// Whether a file was made by someone who could have run code in this process anyway: the system,
/// an administrator, whoever installed us or, unless the process is elevated, its user.
pub fn has_trusted_owner(path: &Path) -> bool {
    let Some(sid) = owner(path) else {
        // A file system without owners, which then does not protect our own file either.
        return path.exists() && installer().is_none();
    };
    sid.is(WinLocalSystemSid)
        || sid.is(WinBuiltinAdministratorsSid)
        || (!is_elevated() && user().is_some_and(|it| it == sid))
        || installer().is_some_and(|it| it == sid)
}

fn installer() -> Option<Sid> {
    owner(&super::layout::own_file()?)
}
