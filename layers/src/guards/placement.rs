//! Has the driver give a padded buffer its place on the device before the application's part of it.
//!
//! NVIDIA gives a sub-buffer memory of its own if its parent has none yet. It then copies all of that
//! to the host when the sub-buffer is released, and crashes if the sub-buffer is migrated there.

use super::Guards;
use super::schedule::Queue;
use super::zones::Zones;
use crate::call::Call;
use crate::vendor::Event;
use std::sync::Arc;

impl Guards {
    /// Places what a command uses for the first time, and gives the events that it has to follow.
    pub(super) fn place(
        &self,
        call: &Call,
        queue: &Queue,
        is_filled: impl Fn(&Arc<Zones>) -> bool,
    ) -> Vec<Arc<Event>> {
        let used = {
            let objects = &mut *self.objects.lock();
            let mut used = objects.take_unplaced_arguments(call);
            let named =
                call.memory_objects().filter_map(|mem| objects.memory.get(&mem)?.unplaced());
            used.extend(named.cloned());
            used
        };
        let events =
            used.iter().filter(|it| !is_filled(it)).filter_map(|it| it.place(queue.handle));
        events.filter(|_| !queue.is_in_order).map(Arc::new).collect()
    }
}
