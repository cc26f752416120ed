//! The changes that a layer can make to a call before it passes it on. Each does nothing to a
//! function that lacks the parameter.

use super::{Call, Role, Word};
use cloison_api::*;
use std::cell::Cell;
use std::ffi::CStr;

impl<'a> Call<'a> {
    #[inline]
    pub(super) fn set(&mut self, index: Option<u8>, value: impl Word) {
        index.into_iter().for_each(|index| self.words[usize::from(index)] = value.into_word());
    }

    fn position(&self, is_wanted: impl Fn(Role) -> bool) -> Option<u8> {
        let mut roles = self.signature().parameters.iter().map(|parameter| parameter.role);
        roles.position(is_wanted).map(|index| index as u8)
    }

    #[inline]
    pub fn set_event_out(&mut self, event: &'a Cell<cl_event>) {
        self.set(self.signature().event_out, event.as_ptr());
    }

    /// For the number of handles that go into a list.
    pub fn set_count_out(&mut self, count: &'a Cell<cl_uint>) {
        self.set(self.signature().handles_out.map(|list| list + 1), count.as_ptr());
    }

    /// Makes a query ask only for the size of its answer.
    pub fn ask_for_size(&mut self, size: &'a Cell<usize>) {
        let value = self.position(|role| matches!(role, Role::InfoValue));
        self.set(value.map(|value| value - 1), 0usize);
        self.set(value, 0usize);
        self.set(value.map(|value| value + 1), size.as_ptr());
    }

    /// `events` is not empty.
    pub fn set_wait_list(&mut self, events: &'a [cl_event]) {
        let list = self.signature().events;
        self.set(list.and_then(|list| self.argument(list).parameter.count), events.len());
        self.set(list, events.as_ptr());
    }

    pub fn set_build_options(&mut self, options: &'a CStr) {
        self.set(self.signature().string.filter(|_| self.attributes().compiles), options.as_ptr());
    }

    /// Makes an unmap end another mapping. A vendor refuses an address that is none.
    pub fn set_mapping(&mut self, address: usize) {
        let mapping = self.position(|role| matches!(role, Role::Memory));
        let is_unmap = self.function == Function::clEnqueueUnmapMemObject;
        self.set(mapping.filter(|_| is_unmap), address);
    }

    /// Makes a new SVM or USM allocation larger.
    pub fn set_allocation_size(&mut self, size: usize) {
        use Function::*;
        let allocates = matches!(
            self.function,
            clSVMAlloc | clHostMemAllocINTEL | clDeviceMemAllocINTEL | clSharedMemAllocINTEL
        );
        let index = self.arguments().position(|it| it.parameter.name == "size");
        self.set(index.filter(|_| allocates).map(|index| index as u8), size);
    }

    /// Makes a blocking free or a query about another USM allocation. A vendor refuses an address
    /// that is none.
    pub fn set_allocation(&mut self, address: usize) {
        use Function::*;
        let names_one = matches!(self.function, clMemBlockingFreeINTEL | clGetMemAllocInfoINTEL);
        let pointer = self.position(|role| matches!(role, Role::Memory));
        self.set(pointer.filter(|_| names_one), address);
    }

    pub fn set_migration_flags(&mut self, flags: cl_mem_migration_flags) {
        let migrates = self.function == Function::clEnqueueMigrateMemObjects;
        self.set(self.position(|role| migrates && matches!(role, Role::Flags(_))), flags);
    }

    /// Gives a new queue these properties, or for the older function their flags.
    pub fn set_queue_properties(&mut self, flags: u64, list: &'a [cl_queue_properties]) {
        assert!(list.len() % 2 == 1 && list.last() == Some(&0));
        match self.function {
            Function::clCreateCommandQueue => {
                self.set(self.position(|role| matches!(role, Role::Flags(_))), flags);
            }
            Function::clCreateCommandQueueWithProperties => {
                self.set(self.signature().properties, list.as_ptr());
            }
            _ => {}
        }
    }

    /// # Safety
    /// `callback` has the type of the function's callback, and takes any number as its `user_data`.
    pub unsafe fn set_callback<F: Word>(&mut self, callback: F, user_data: usize) {
        self.set(self.signature().callback, callback);
        self.set(self.signature().callback.map(|callback| callback + 1), user_data);
    }
}
