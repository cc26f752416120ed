//! Keeps the application's part of a padded buffer in one place with the rest.
//!
//! NVIDIA gives a sub-buffer memory of its own if its parent has none yet. It then copies all of that
//! to the host when the sub-buffer is released, at a millisecond for each MiB. It can also crash when
//! a sub-buffer is migrated to the host.

use super::Guards;
use super::buffers::Memory;
use super::kernels::Target;
use super::schedule::Queue;
use crate::call::{Call, Outcome};
use crate::chassis::Next;
use crate::vendor::Event;
use cloison_api::*;
use std::sync::Arc;

impl Guards {
    /// Where a migration leaves a buffer changes no result, so a padded one stays on the device.
    pub(super) fn migrate(
        &self,
        call: &Call,
        flags: cl_mem_migration_flags,
        next: Next,
    ) -> Outcome {
        let is_padded =
            |mem| self.objects.lock().memory.get(&mem).is_some_and(Memory::is_in_parent);
        let mut altered = call.clone();
        if call.memory_objects().any(is_padded) {
            altered.set_migration_flags(flags & !CL_MIGRATE_MEM_OBJECT_HOST);
        }
        self.enqueue(&altered, next)
    }

    /// Places what a command uses for the first time, and gives the events that it has to follow.
    /// Its `targets` are placed by their filling.
    pub(super) fn place(&self, call: &Call, queue: &Queue, targets: &[Target]) -> Vec<Arc<Event>> {
        let mut used = {
            let objects = &mut *self.objects.lock();
            let mut used = objects.take_unplaced_arguments(call);
            let named =
                call.memory_objects().filter_map(|mem| objects.memory.get(&mem)?.unplaced());
            used.extend(named.cloned());
            used
        };
        used.retain(|zones| !targets.iter().any(|it| Arc::ptr_eq(&it.zones, zones)));
        let mut ahead = Vec::new();
        for zones in used {
            let event = zones.place(queue.handle);
            ahead.extend(event.filter(|_| !queue.is_in_order).map(Arc::new));
        }
        ahead
    }
}
