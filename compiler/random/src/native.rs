//! Runs machine code, as the driver would on one thread.

use std::collections::BTreeMap;

use cloison_check::{HookCall, Memory, Rule, Session, SiteTable, Worker};
use cloison_ir::abi::{ArgLayout, DataLayout, Launch, MAX_ALIGN};
use cloison_ir::hook::Payload;
use cloison_ir::interpret::{Arg, NdRange};
use cloison_ir::{Module, RuntimeFn, Unit};
use cloison_native::{Artefact, Code, Error};
use cloison_opt::Lowered;

use crate::generate::Case;
use crate::inputs::{self, Buffers};

const ALIGN: usize = MAX_ALIGN as usize;

/// Aligned bytes, with a margin on either side that shows a stray write.
struct Block {
    storage: Vec<u8>,
    start: usize,
    length: usize,
}

impl Block {
    const FILLER: u8 = 0x5c;

    fn new(bytes: &[u8]) -> Self {
        let mut storage = vec![Self::FILLER; bytes.len() + 5 * ALIGN];
        let start = storage.as_ptr().align_offset(ALIGN) + 2 * ALIGN;
        storage[start..][..bytes.len()].copy_from_slice(bytes);
        Self { storage, start, length: bytes.len() }
    }

    fn pointer(&mut self) -> *mut u8 {
        self.storage[self.start..].as_mut_ptr()
    }

    fn address(&mut self) -> u64 {
        self.pointer().expose_provenance() as u64
    }

    fn contents(&self) -> Result<Vec<u8>, String> {
        let (before, rest) = self.storage.split_at(self.start);
        let (contents, after) = rest.split_at(self.length);
        let is_intact = before.iter().chain(after).all(|&byte| byte == Self::FILLER);
        is_intact.then(|| contents.to_vec()).ok_or("it writes out of bounds".into())
    }
}

/// [`Launch::runtime_state`] points to a worker.
unsafe extern "C" fn check(
    launch: &Launch,
    _: u64,
    frame: &mut Payload,
    site: u64,
    layout: u64,
    forms: u64,
) {
    let worker: *mut Worker = std::ptr::with_exposed_provenance_mut(launch.runtime_state as usize);
    // SAFETY: the worker outlives the run, and is of the session for this code.
    unsafe { (*worker).call(launch, frame, HookCall { site, layout, forms }) }
}

/// What each argument points into, given the address of each buffer.
pub fn memory(case: &Case, address: impl Fn(usize) -> u64) -> Vec<Option<Memory>> {
    let sizes: Vec<u64> = inputs::buffers(case).iter().map(|it| it.len() as u64).collect();
    let mut buffers = sizes.iter().enumerate().map(|(index, &size)| (address(index), size));
    let describe = |arg: &Arg| {
        let (address, size) = match arg {
            Arg::Local(size) => (0, *size),
            Arg::Bytes(bytes) if bytes.len() < 8 => return None,
            Arg::Bytes(_) => buffers.next()?,
        };
        let (readable, writable, is_at_start) = (true, true, case.n.is_multiple_of(2));
        Some(Memory {
            address,
            size,
            readable,
            writable,
            is_lent: true,
            is_at_start: is_at_start || address == 0,
            written: None,
        })
    };
    inputs::arguments(case, &sizes).iter().map(describe).collect()
}

/// The kernel is told that its output and inputs are half their size, so that the runtime, which knows
/// better, has to make many of the accesses.
fn hidden_arguments(session: &Session) -> Vec<u64> {
    let mut values: Vec<u64> = session.arguments().collect();
    for (index, [_, readable, writable]) in values.as_chunks_mut().0.iter_mut().enumerate() {
        if matches!(index, 0 | 2..=5) {
            (*readable, *writable) = (*readable / 2, *writable / 2);
        }
    }
    values
}

/// Either the interpreter has already run every variant on these inputs, or the kernel is checked;
/// a finding is then an error.
pub fn run(
    case: &Case,
    range: NdRange,
    module: &Module,
    site_table: Option<SiteTable>,
    local_bytes: u64,
    variants: &BTreeMap<[u64; 3], Lowered>,
    compile: &dyn Fn(Unit) -> Result<Artefact, Error>,
) -> Result<Buffers, String> {
    let mut buffers: Vec<_> = inputs::buffers(case).iter().map(|bytes| Block::new(bytes)).collect();
    let addresses: Vec<_> = buffers.iter_mut().map(Block::address).collect();
    let mut args = inputs::arguments(case, &addresses);
    let session = site_table
        .map(|it| Session::new(it.into(), &memory(case, |index| addresses[index]), Vec::new));
    args.extend(session.iter().flat_map(hidden_arguments).map(Arg::address));
    let (mut args, private_offset) = place(module, &args, local_bytes);
    let mut data = program_data(module);
    let [columns, rows, slices] = range.num_groups();
    for (&local_size, lowered) in variants {
        let artefact = compile(lowered.unit()).map_err(|error| error.to_string())?;
        let code = Code::load(&artefact, &Default::default()).map_err(|error| error.to_string())?;
        let size = private_offset + lowered.private.bytes(local_size);
        let mut scratch = Block::new(&vec![0xc5; size as usize]);
        let mut worker = session.as_ref().map(Session::worker);
        let launch = Launch {
            work_dim: range.dimensions.into(),
            global_size: range.global_size,
            global_offset: range.offset,
            local_size,
            enqueued_local_size: range.local_size,
            num_groups: range.num_groups(),
            args: args.address(),
            data: data.address(),
            private_offset,
            runtime: RuntimeFn::ALL
                .map(|it| if it == RuntimeFn::Check { check as *const () as u64 } else { 0 }),
            runtime_state: worker
                .as_mut()
                .map_or(0, |it| std::ptr::from_mut(it).expose_provenance())
                as u64,
        };
        for (y, z) in (0..rows * slices).map(|row| (row % rows, row / rows)) {
            let mut run = (0..columns).filter(|&x| range.size_of_group([x, y, z]) == local_size);
            if let Some(first) = run.next() {
                let end = run.next_back().unwrap_or(first) + 1;
                // SAFETY: the code is for this machine, calls no other runtime function, and keeps within
                // memory of these sizes, as interpreting it has shown or as its checks ensure.
                unsafe { code.run(&launch, scratch.pointer(), first..end, y, z) };
            }
        }
        scratch.contents()?;
    }
    // Random arithmetic does make NaNs.
    match session.iter().flat_map(Session::findings).find(|it| it.rule != Rule::Nan) {
        Some(finding) => Err(format!("a false finding: {finding:?}")),
        None => buffers.iter().map(Block::contents).collect(),
    }
}

/// The argument block, and the end of local memory.
fn place(module: &Module, args: &[Arg], local_bytes: u64) -> (Block, u64) {
    let layout = ArgLayout::of(&module.kernels[0]);
    let mut block = vec![0; layout.size as usize];
    let mut used = local_bytes.next_multiple_of(ALIGN as u64);
    for (arg, &offset) in args.iter().zip(&layout.offsets) {
        let place = &mut block[offset as usize..];
        match arg {
            Arg::Bytes(bytes) => place[..bytes.len()].copy_from_slice(bytes),
            Arg::Local(size) => {
                place[..8].copy_from_slice(&used.to_le_bytes());
                used += size.next_multiple_of(ALIGN as u64);
            }
        }
    }
    (Block::new(&block), used)
}

/// No generated variable holds a pointer.
fn program_data(module: &Module) -> Block {
    let layout = DataLayout::of(module);
    let mut data = vec![0; layout.size as usize];
    for (id, global) in module.globals.iter() {
        if let Some(offset) = layout.offsets[id] {
            data[offset as usize..][..global.bytes.len()].copy_from_slice(&global.bytes);
        }
    }
    Block::new(&data)
}
