//! The host process: it loads one vendor and carries out the proxy's requests.

mod arguments;
mod callbacks;
mod execute;
mod segments;
mod server;
mod transfers;
mod vendor;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::OnceLock;

use cloison_api::ClError;
use cloison_os::helper::Channel;
use cloison_os::shared_memory::SharedMemory;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::wire::{Control, Id, Notice, VERSION};

/// Vendors call back with nothing but a number, so the state is a global.
static HOST: OnceLock<Host> = OnceLock::new();

struct Host {
    control: &'static Control,
    notices: Mutex<&'static Channel>,
    vendor: vendor::Vendor,
    segments: segments::Segments,
    events: Mutex<FxHashMap<Id, transfers::Milestone>>,
    transfers: transfers::Transfers,
    /// The errors of posted calls, by queue or kernel, until a later call can report them.
    failures: Mutex<BTreeMap<u64, ClError>>,
}

impl Host {
    fn get() -> &'static Self {
        HOST.get().expect("no request is read before the host is set up")
    }

    fn notify(&self, notice: &Notice) {
        // If the application has gone, the main thread is about to find out.
        let _ = notice.write_to(*self.notices.lock());
    }
}

/// Serves the vendor in `library` until the application goes. `version` is the proxy's.
pub fn serve(channel: Channel, version: &str, library: &Path) -> ! {
    let channel: &Channel = Box::leak(Box::new(channel));
    match set_up(channel, version, library) {
        Ok(host) => host.segments.receive_all(channel),
        Err(reason) => drop(Notice::Failed(reason).write_to(channel)),
    }
    // The vendor's threads are still running, so its destructors must not.
    cloison_os::process::exit_at_once(0)
}

fn set_up(
    channel: &'static Channel,
    version: &str,
    library: &Path,
) -> Result<&'static Host, String> {
    if version != VERSION {
        return Err(format!("cloison-host is of version {VERSION}, and the library of {version}"));
    }
    let memory = SharedMemory::receive(channel).and_then(|(_, memory)| memory);
    let memory = memory.map_err(|error| format!("no shared memory: {error}"))?;
    let control = Control::adopt(memory).ok_or("the shared memory is of the wrong size")?;
    let (vendor, platforms) = vendor::Vendor::load(library)?;
    let host = HOST.get_or_init(|| Host {
        control,
        notices: Mutex::new(channel),
        vendor,
        segments: Default::default(),
        events: Default::default(),
        transfers: Default::default(),
        failures: Default::default(),
    });
    server::start(host).map_err(|error| format!("no thread could be started: {error}"))?;
    host.notify(&Notice::Ready { platforms });
    Ok(host)
}
