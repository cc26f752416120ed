//! All that the proxy keeps for one host.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};

use cloison_api::*;
use cloison_os::threads::spawn_quiet;
use parking_lot::Mutex;

use super::callbacks::Callbacks;
use super::heap::Heap;
use super::link::Link;
use super::object::Objects;
use super::pending::Pending;
use super::svm::Svm;
use crate::threads::{STACK_BYTES, Worker};
use crate::wire::{Id, Notice, Reply, Request};

/// Connections are never dropped: applications release objects until their last instruction.
pub struct Connection {
    name: String,
    pub(super) link: Link,
    pub(super) heap: Heap,
    pub(super) objects: Objects,
    pub(super) callbacks: Callbacks,
    pub(super) pending: Pending,
    pub(super) svm: Svm,
    /// User events that have no status yet. While there is one, any command might wait for the
    /// application, so nothing is posted and no data is taken early.
    pub(super) open_user_events: AtomicUsize,
    /// Whether the application has ever failed a user event, and with it perhaps commands.
    pub(super) has_failed_events: AtomicBool,
    pub(super) directory: Mutex<Option<PathBuf>>,
    last_id: AtomicU64,
    /// The host's standard output, and how much of it has been passed on.
    printed: Mutex<(File, u64)>,
    /// Apart from the callbacks' thread, which the application may block.
    uploader: Worker,
}

impl Connection {
    pub fn open(
        name: String,
        link: Link,
        printed: File,
        platforms: &[u64],
    ) -> io::Result<Vec<cl_platform_id>> {
        let this: &Self = Box::leak(Box::new(Self {
            name,
            link,
            heap: Heap::default(),
            objects: Objects::default(),
            callbacks: Callbacks::default(),
            pending: Pending::default(),
            svm: Svm::default(),
            open_user_events: AtomicUsize::new(0),
            has_failed_events: AtomicBool::new(false),
            directory: Mutex::new(None),
            last_id: AtomicU64::new(0),
            printed: Mutex::new((printed, 0)),
            uploader: Worker::new("cloison-upload"),
        }));
        spawn_quiet("cloison-watch", STACK_BYTES, || {
            drop(cloison_os::panic::catch(|| this.watch()))
        })?;
        Ok(platforms
            .iter()
            .map(|&remote| this.root(HandleKind::Platform, remote, None).handle())
            .collect())
    }

    pub(super) fn new_id(&self) -> Id {
        self.last_id.fetch_add(1, Ordering::Relaxed) + 1
    }

    /// The vendor's name and how its host ended, once it has.
    pub(super) fn obituary(&self) -> Option<String> {
        self.link.fate().map(|fate| format!("the isolated OpenCL vendor {} {fate}", self.name))
    }

    pub(super) fn may_post(&self) -> bool {
        self.open_user_events.load(Ordering::SeqCst) == 0
    }

    /// Sends a request and waits. When this returns, the data and output of every command that the
    /// reply shows to have ended have reached the application.
    pub(super) fn ask(&'static self, request: Request) -> ClResult<Reply> {
        let reveals = match &request {
            Request::Call(call) => {
                let function = Function::ALL[usize::from(call.function)];
                crate::reveals_completion(function, call.transfer.as_deref())
            }
            _ => false,
        };
        let mut reply = self.link.ask(request)?;
        let settled = self.pending.catch_up(self, reply.settled_total);
        if reveals {
            self.pass_on_output();
        }
        for fired in std::mem::take(&mut reply.fired) {
            self.callbacks.run(self, fired);
        }
        settled.map(|()| reply)
    }

    /// Copies what the vendor has printed to wherever the application's standard output is now.
    pub(super) fn pass_on_output(&self) {
        let (file, offset) = &mut *self.printed.lock();
        let (start, mut text) = (*offset, [0; 4096]);
        while let Ok(count @ 1..) = file.read_at(&mut text, *offset) {
            cloison_os::process::write_stdout(&text[..count]);
            *offset += count as u64;
        }
        if *offset != start {
            cloison_os::shared_memory::discard_start(file, *offset);
        }
    }

    /// Takes the host's notices until it dies.
    fn watch(&'static self) {
        let end = loop {
            match Notice::read_from(&self.link.channel) {
                Ok(Notice::Fired(fired)) => self.callbacks.run_later(self, fired),
                Ok(Notice::Upload(id)) => {
                    if !self.uploader.run(move || self.pending.upload(self, id)) {
                        break io::ErrorKind::OutOfMemory.into();
                    }
                }
                Ok(Notice::Ready { .. } | Notice::Failed(_)) => {
                    break io::ErrorKind::InvalidData.into();
                }
                Err(error) => break error,
            }
        };
        self.link.note_end(&end);
        let obituary = self.obituary().unwrap_or_default();
        cloison_os::stderr::warn(format_args!("{obituary}; its calls now fail"));
        self.pending.abandon();
        self.callbacks.tell_contexts(self, &obituary);
        self.link.mark_announced();
        self.pass_on_output();
        self.callbacks.fail_all(self);
    }
}
