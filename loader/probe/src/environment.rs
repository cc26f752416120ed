//! Learning which environment variables a vendor reads, since its report holds only while they keep
//! their values. The functions here take the place of the C library's for the whole process.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString, c_char};

use cloison_loader::probe::protocol::Message;
use parking_lot::Mutex;

unsafe extern "C" {
    static environ: *const *mut c_char;
}

/// `None` until the vendor is loaded: an allocator reads its options before it can allocate.
static SEEN: Mutex<Option<BTreeSet<CString>>> = Mutex::new(None);

pub fn start_recording() {
    *SEEN.lock() = Some(BTreeSet::new());
}

fn record(name: &CStr) {
    let is_new = SEEN.try_lock().and_then(|mut seen| Some(seen.as_mut()?.insert(name.into())));
    if is_new == Some(true) {
        let name = cloison_os::files::path_from_bytes(name.to_bytes());
        crate::reporter::send(&Message::Variable(name.into()));
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn getenv(name: *const c_char) -> *mut c_char {
    // SAFETY: the name is a C string, and `environ` is null or a terminated list of them.
    unsafe {
        let name = CStr::from_ptr(name);
        record(name);
        let mut entry = environ;
        while !entry.is_null() && !(*entry).is_null() {
            let rest = CStr::from_ptr(*entry).to_bytes().strip_prefix(name.to_bytes());
            if rest.is_some_and(|rest| rest.starts_with(b"=")) {
                return (*entry).add(name.count_bytes() + 1);
            }
            entry = entry.add(1);
        }
    }
    std::ptr::null_mut()
}

/// A privileged application gives its helpers an empty environment, so there is nothing to hide.
#[unsafe(no_mangle)]
unsafe extern "C" fn secure_getenv(name: *const c_char) -> *mut c_char {
    // SAFETY: the same contract.
    unsafe { getenv(name) }
}
