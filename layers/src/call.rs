//! One call, in the form that every layer sees it.

use crate::memory;
use crate::signature::{Parameter, Returns, Role, SIGNATURES, Signature};
use cloison_api::*;
use smallvec::SmallVec;
use std::num::NonZeroUsize;

/// `clEnqueueReadBufferRect` has the most.
const MAX_PARAMETERS: usize = 14;

#[derive(Clone)]
pub struct Call {
    pub function: Function,
    /// In the order of the C prototype; signed numbers are sign-extended.
    pub arguments: [u64; MAX_PARAMETERS],
    /// What to call instead of the next table's slot, if the function was looked up by name.
    pub target: Option<NonZeroUsize>,
}

#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    pub status: cl_int,
    /// The handle or pointer that the function returns, if it returns one.
    pub value: usize,
}

impl Outcome {
    /// The status of a call whose vendor stored none.
    pub const UNSET: cl_int = 0x4E4F_4E45;

    pub fn status(status: cl_int) -> Self {
        Self { status, value: 0 }
    }

    pub fn succeeded(self) -> bool {
        self.status == CL_SUCCESS || (self.status == Self::UNSET && self.value != 0)
    }
}

impl Call {
    #[inline]
    pub fn new<const N: usize>(function: Function, given: [u64; N]) -> Self {
        let mut arguments = [0; MAX_PARAMETERS];
        arguments[..N].copy_from_slice(&given);
        Self { function, arguments, target: None }
    }

    /// A call of the function at `target`, with arguments as they were in registers.
    pub fn through(target: usize, function: Function, registers: &[usize]) -> Self {
        let mut call = Self { target: NonZeroUsize::new(target), ..Self::new(function, []) };
        let given = call.signature().parameters.iter().zip(registers);
        for (argument, (parameter, &register)) in call.arguments.iter_mut().zip(given) {
            *argument = (parameter.extend)(register as u64);
        }
        call
    }

    pub fn name(&self) -> &'static str {
        self.function.name()
    }

    #[inline]
    pub fn signature(&self) -> &'static Signature {
        &SIGNATURES[self.function as usize]
    }

    #[inline]
    pub fn word(&self, index: usize) -> usize {
        self.arguments[index] as usize
    }

    /// The first `N` arguments, to be taken apart by a pattern.
    #[inline]
    pub fn words<const N: usize>(&self) -> [usize; N] {
        std::array::from_fn(|index| self.word(index))
    }

    /// Each parameter with its argument.
    pub fn parameters(&self) -> impl Iterator<Item = (&'static Parameter, usize)> {
        self.signature().parameters.iter().zip(self.arguments.iter().map(|&word| word as usize))
    }

    pub fn index_of(&self, name: &str) -> Option<usize> {
        self.signature().parameters.iter().position(|parameter| parameter.name == name)
    }

    /// The argument for a parameter that a family of functions has in different places; zero if
    /// this one lacks it.
    pub fn named(&self, name: &str) -> usize {
        self.index_of(name).map_or(0, |index| self.word(index))
    }

    /// The call's property list; empty if it has none.
    pub fn properties(&self) -> Vec<(u64, u64)> {
        let list = self.parameters().find(|it| matches!(it.0.role, Role::Properties(_)));
        list.and_then(|(it, list)| memory::read_properties(list, it.item_size)).unwrap_or_default()
    }

    /// For an info query: what it asks, and the size and address of the room for the answer.
    pub fn query(&self) -> Option<(cl_uint, usize, usize)> {
        let name = self.parameters().find(|it| matches!(it.0.role, Role::Query(_)))?.1;
        let last = self.signature().parameters.len() - 1;
        Some((name as cl_uint, self.word(last - 2), self.word(last - 1)))
    }

    /// Answers an info query in the vendor's stead.
    pub fn answer_with(&self, answer: &[u8]) -> Outcome {
        let (_, room, value) = self.query().unwrap_or_default();
        if value != 0 && room < answer.len() {
            return Outcome::status(CL_INVALID_VALUE);
        }
        memory::write_output(value, answer);
        memory::write_output(self.named("size_ret"), &[answer.len()]);
        Outcome::status(CL_SUCCESS)
    }

    /// The events that the call, or the command that it enqueues, waits for.
    pub fn awaited_events(&self) -> SmallVec<[usize; 4]> {
        let list = self.parameters().find_map(|(parameter, list)| match parameter.role {
            Role::WaitList { count } | Role::Handles { kind: HandleKind::Event, count } => {
                Some(memory::read_array(list, self.word(count)))
            }
            _ => None,
        });
        list.unwrap_or_default()
    }

    /// Whether the function can tell its caller an error code.
    pub fn has_status(&self) -> bool {
        !matches!(self.signature().returns, Returns::Address | Returns::Void)
    }

    pub fn enqueues(&self) -> bool {
        self.signature().event_out.is_some()
            || matches!(
                self.function,
                Function::clEnqueueBarrier | Function::clEnqueueWaitForEvents
            )
    }

    /// Whether the call returns only when commands have ended.
    pub fn blocks(&self) -> bool {
        matches!(self.function, Function::clFinish | Function::clWaitForEvents)
            || self.signature().blocking.is_some_and(|index| self.word(index) != 0)
    }
}
