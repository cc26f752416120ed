//! Runs a module's kernel: one work-group after another, each work-item up to the next barrier.

use super::item::{Item, Position, Routine};
use super::memory::lanes_from_bytes;
use super::{Arg, Error, Fault, JUNK, Lanes, Machine, NdRange, points};
use crate::abi::SUB_GROUP_SIZE;
use crate::*;

impl<'a> Machine<'a> {
    pub fn run_kernel(
        &mut self,
        kernel: &Kernel,
        args: &[Arg],
        range: &NdRange,
    ) -> Result<(), Error> {
        let routines = self.routines();
        for group in points(range.num_groups()) {
            let mut objects = Vec::new();
            let args = self.start_group(kernel, args, &mut objects);
            let args = args.map_err(|fault| fault.within(&kernel.name))?;
            let start = |local| {
                let position = Position { range: *range, group, local };
                Item::new(&routines[kernel.function.index()], &args, Some(position), self)
            };
            let items: Result<Vec<_>, _> = points(range.size_of_group(group)).map(start).collect();
            self.run_group(&mut items?, &routines)?;
            objects.into_iter().for_each(|object| self.memory.release(object));
        }
        Ok(())
    }

    /// Calls any function, as the only work-item of a launch.
    pub fn call(&mut self, function: FuncId, args: &[Lanes]) -> Result<Lanes, Error> {
        let routines = self.routines();
        let position = Position { range: NdRange::linear(1, 1), group: [0; 3], local: [0; 3] };
        let mut item = Item::new(&routines[function.index()], args, Some(position), self)?;
        self.run_group(std::slice::from_mut(&mut item), &routines)?;
        Ok(item.result)
    }

    fn routines(&self) -> Vec<Routine<'a>> {
        self.module.functions.items().iter().map(Routine::new).collect()
    }

    /// Makes a work-group's `objects`, and gives the values of the kernel's parameters.
    fn start_group(
        &mut self,
        kernel: &Kernel,
        args: &[Arg],
        objects: &mut Vec<u64>,
    ) -> Result<Vec<Lanes>, Fault> {
        for (id, global) in self.module.globals.iter().filter(|(_, g)| g.space == Space::Local) {
            self.globals[id] = self.memory.reserve(Space::Local, global.size)?;
            objects.push(self.globals[id]);
        }
        let params = &self.module.functions[kernel.function].params;
        let values = args.iter().zip(&kernel.args).zip(params).map(|((arg, info), &ty)| {
            let object = match (arg, info.kind) {
                (Arg::Local(size), _) => self.memory.reserve(Space::Local, *size)?,
                (Arg::Bytes(bytes), ArgKind::Aggregate { .. }) => {
                    self.memory.insert(Space::Constant, bytes.clone())
                }
                (Arg::Bytes(bytes), _) => return Ok(lanes_from_bytes(ty, bytes)),
            };
            objects.push(object);
            Ok(Lanes::from_elem(object, 1))
        });
        values.collect()
    }

    /// Work-items that have returned hold up no barrier.
    fn run_group<'r>(
        &mut self,
        items: &mut [Item<'r>],
        routines: &'r [Routine],
    ) -> Result<(), Error> {
        loop {
            for sub_group in items.chunks_mut(SUB_GROUP_SIZE as usize) {
                loop {
                    sub_group.iter_mut().try_for_each(|item| item.run(routines, self))?;
                    if !meet_in_sub_group(sub_group) {
                        break;
                    }
                }
            }
            let Some(barrier) = items.iter().find_map(Item::pending) else { return Ok(()) };
            for item in items.iter_mut().filter(|item| item.pending().is_some()) {
                if !stands_at(item, barrier) {
                    return Err(item.error(Fault::DivergentBarrier));
                }
                item.complete(&[]);
            }
        }
    }
}

fn stands_at(item: &Item, inst: &Inst) -> bool {
    item.pending().is_some_and(|pending| std::ptr::eq(pending, inst))
}

/// Completes one sub-group operation for all that wait at it, if there is one.
fn meet_in_sub_group(items: &mut [Item]) -> bool {
    let waiting = items.iter().filter_map(Item::pending).find(|inst| inst.op != Op::Barrier);
    let Some(inst) = waiting else { return false };
    let offered: Vec<Option<u64>> = (items.iter())
        .map(|item| {
            inst.args.first().filter(|_| stands_at(item, inst)).map(|&arg| item.scalar(arg))
        })
        .collect();
    for item in items.iter_mut().filter(|item| stands_at(item, inst)) {
        match inst.op {
            Op::SubGroupShuffle => {
                let lane = item.scalar(inst.args[1]) as u32 % SUB_GROUP_SIZE;
                let bits = offered.get(lane as usize).copied().flatten().unwrap_or(JUNK);
                item.complete(&[bits & inst.ty.scalar.mask()]);
            }
            Op::SubGroupBallot => {
                item.complete(&[offered
                    .iter()
                    .rfold(0, |bits, vote| bits << 1 | vote.unwrap_or(0))]);
            }
            _ => item.complete(&[]),
        }
    }
    true
}
