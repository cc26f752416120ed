//! The arguments of a shadow launch, which lead into its snapshots.

use std::ops::Range;

use cloison_driver::check::Memory;
use cloison_driver::{ArgKind, Arguments, Kernel, Space, abi};
use cloison_layers_interface::{Argument, Referent, Snapshot};
use cloison_rules::flags::MemFlags;
use cloison_rules::image::Image;

use super::record;
use crate::core::{descriptor, sampler_bits, supported_formats};

pub struct Bound {
    pub values: Arguments,
    /// What each argument points into.
    pub memory: Vec<Option<Memory>>,
    /// The copies of SVM and USM, in order, each with the address of its original.
    pub allocations: Vec<(u64, Range<u64>)>,
    pub snapshots: Vec<Snapshot>,
    /// `values` has their addresses, so this never grows past its first capacity.
    pub images: Vec<abi::Image>,
}

/// Where the application has each allocation and where its copy is, in order of the former.
struct Relocations(Vec<(Range<u64>, u64)>);

impl Relocations {
    /// Redirects each aligned word that points into an allocation, or to its end.
    fn apply(&self, bytes: &mut [u8]) {
        for word in bytes.as_chunks_mut().0 {
            let address = u64::from_ne_bytes(*word);
            let below = &self.0[..self.0.partition_point(|it| it.0.start <= address)];
            if let Some((original, copy)) = below.last().filter(|it| address <= it.0.end) {
                *word = (copy + (address - original.start)).to_ne_bytes();
            }
        }
    }
}

impl Bound {
    pub fn new(
        kernel: &Kernel,
        mut arguments: Vec<Argument>,
        mut snapshots: Vec<Snapshot>,
        follows_pointers: bool,
    ) -> Result<Self, String> {
        let parameters = &kernel.signature().args;
        if parameters.len() != arguments.len() {
            return Err("the driver's compiler gives it other arguments".into());
        }
        let trackers: Vec<_> = snapshots.iter_mut().map(record::tracker_for).collect();
        let place = |snapshot: &mut Snapshot| {
            let start = snapshot.bytes().as_mut_ptr().expose_provenance() as u64;
            start..start + snapshot.bytes().len() as u64
        };
        let places: Vec<_> = snapshots.iter_mut().map(place).collect();
        let (mut allocations, mut moves) = (Vec::new(), Vec::new());
        for (snapshot, place) in snapshots.iter().zip(&places) {
            let Some(address) = snapshot.address.map(|it| it as u64) else { continue };
            moves.push((address..address + (place.end - place.start), place.start));
            allocations.push((address, place.clone()));
        }
        allocations.sort_unstable_by_key(|it| it.1.start);
        moves.sort_unstable_by_key(|it| it.0.start);
        if follows_pointers && !moves.is_empty() {
            let relocations = Relocations(moves);
            snapshots.iter_mut().for_each(|it| relocations.apply(it.bytes()));
            let values = arguments.iter_mut().filter(|it| it.referent.is_none());
            values.for_each(|it| relocations.apply(&mut it.bytes));
        }

        let (mut values, mut memory) = (kernel.arguments(), vec![None; parameters.len()]);
        let mut images = Vec::with_capacity(parameters.len());
        for (index, (parameter, argument)) in parameters.iter().zip(arguments).enumerate() {
            match (parameter.kind, argument.referent) {
                (ArgKind::Value { size } | ArgKind::Aggregate { size, .. }, _)
                    if argument.bytes.len() == size as usize =>
                {
                    values.set_bytes(index, &argument.bytes)
                }
                (ArgKind::Pointer(Space::Local), _) => {
                    values.set_local(index, argument.size as u64)
                }
                (ArgKind::Pointer(_), Some(Referent::Buffer { snapshot, bytes, flags })) => {
                    let (offset, size) = (bytes.start as u64, bytes.len() as u64);
                    let address = places[snapshot].start + offset;
                    values.set_address(index, address);
                    if !follows_pointers {
                        values.set_extent(index, size);
                    }
                    memory[index] = Some(Memory {
                        address,
                        size,
                        readable: !flags.contains(MemFlags::WRITE_ONLY),
                        writable: !flags.contains(MemFlags::READ_ONLY),
                        is_lent: false,
                        is_at_start: true,
                        written: trackers[snapshot].clone().map(|(it, at)| (it, at + offset)),
                    });
                }
                (ArgKind::Pointer(_), Some(Referent::Pointer { snapshot, offset })) => {
                    let Range { start, end } = places[snapshot];
                    values.set_address(index, start + offset as u64);
                    memory[index] = Some(Memory {
                        address: start,
                        size: end - start,
                        readable: true,
                        writable: true,
                        is_lent: false,
                        is_at_start: offset == 0,
                        written: None,
                    });
                }
                (ArgKind::Pointer(_), None) if argument.bytes.iter().all(|&byte| byte == 0) => {
                    values.set_address(index, 0)
                }
                (ArgKind::Image(..), Some(Referent::Image { snapshot, shape })) => {
                    let image = images.push_mut(describe_image(shape, places[snapshot].start)?);
                    let address = std::ptr::from_ref(image).expose_provenance();
                    values.set_image(index, address as u64, image.format);
                }
                (ArgKind::Sampler, Some(Referent::Sampler(sampler))) => {
                    values.set_sampler(index, sampler_bits(sampler))
                }
                _ => return Err(format!("its argument '{}' cannot be copied", parameter.name)),
            }
        }
        Ok(Self { values, memory, allocations, snapshots, images })
    }
}

fn describe_image(shape: Image, data: u64) -> Result<abi::Image, &'static str> {
    let is_supported = supported_formats(shape.image_type).any(|it| it == shape.format);
    let layout = shape.host_layout(shape.extent, [0; 2]).ok().filter(|_| is_supported);
    Ok(descriptor(&shape, layout.ok_or("the built-in device lacks the format of its image")?, data))
}
