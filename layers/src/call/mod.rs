//! One call, in the form that every layer sees it.
//!
//! A layer takes a call apart by name and type, through [`Call::args`], or by role, through
//! [`Call::arguments`]. Only this module knows where an argument stands.
//!
//! A [`Call`] can be made only from what an application has passed, and altered only with borrows
//! that outlive it. So passing it on, and storing into its outputs, are safe.

#![allow(unsafe_code)]

mod altered;
mod args;
mod describe;
mod own;
mod signature;
mod update;
mod words;

pub use args::Args;
pub use describe::{describe_call, describe_result};
pub use signature::{Parameter, Returns, Role};
pub use update::LaunchUpdate;
pub use words::Word;

use crate::memory::{self, In, List};
use crate::vendor;
use cloison_api::*;
use signature::{SIGNATURES, Signature};
use smallvec::SmallVec;
use std::cell::Cell;
use std::marker::PhantomData;
use std::num::NonZeroUsize;

/// In the order of the C prototype; signed numbers are sign-extended. `clCommandCopyBufferRectKHR`
/// has the most.
type Words = [u64; 16];

#[derive(Clone)]
pub struct Call<'a> {
    function: Function,
    words: Words,
    /// What to call instead of the next table's slot, if the function was looked up by name.
    target: Option<NonZeroUsize>,
    borrowed: PhantomData<&'a ()>,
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

    pub fn handle(self) -> AnyHandle {
        AnyHandle(self.value)
    }
}

/// A parameter with its value, for what treats all of one role alike.
#[derive(Clone, Copy)]
pub struct Argument<'a> {
    pub parameter: &'static Parameter,
    /// A number, or an address.
    pub value: u64,
    call: &'a Call<'a>,
}

impl Argument<'_> {
    #[inline]
    pub fn address(self) -> usize {
        self.value as usize
    }

    /// The items that it points to, or has room for.
    #[inline]
    pub fn count(self) -> usize {
        match (self.parameter.count, self.parameter.role) {
            (Some(count), _) => self.call.argument(count).address(),
            (None, Role::Triple) => 3,
            (None, _) => 1,
        }
    }

    /// The parameter that gives [`Self::count`].
    pub fn count_name(self) -> &'static str {
        self.parameter.count.map_or("", |count| self.call.argument(count).parameter.name)
    }

    #[inline]
    pub fn item_size(self) -> usize {
        self.parameter.item_size
    }

    #[inline]
    pub fn items<T>(self) -> List<T> {
        debug_assert_eq!(size_of::<T>(), self.item_size());
        List::at(self.address(), self.count())
    }

    /// The keys and values of a property list; `None` if memory ends before it does.
    pub fn properties(self) -> Option<Vec<(u64, u64)>> {
        memory::read_properties(self.address(), self.item_size())
    }
}

/// What an info query asks, and where its answer goes.
#[derive(Clone, Copy)]
pub struct Query {
    pub name: cl_uint,
    pub room: List<u8>,
    pub size_ret: In<usize>,
}

/// What a call that records a command has beyond the parameters of the one that would enqueue it.
#[derive(Clone, Copy)]
pub struct Recording {
    /// NULL for the command buffer's own.
    pub queue: cl_command_queue,
    pub sync_points: List<cl_sync_point_khr>,
    pub sync_point: In<cl_sync_point_khr>,
    pub handle: In<cl_mutable_command_khr>,
}

impl Call<'_> {
    /// # Safety
    /// An application has passed these to `function`, and waits while the result lives.
    #[inline]
    pub unsafe fn new<const N: usize>(function: Function, given: [u64; N]) -> Self {
        let mut words = Words::default();
        words[..N].copy_from_slice(&given);
        Self { function, words, target: None, borrowed: PhantomData }
    }

    /// Its vendor is one without functions, and its outputs are the test's.
    #[cfg(test)]
    pub fn in_test<const N: usize>(function: Function, given: [u64; N]) -> Self {
        let words = std::array::from_fn(|index| given.get(index).copied().unwrap_or(0));
        Self { function, words, target: None, borrowed: PhantomData }
    }

    /// A call of the function at `target`, with arguments as they were in registers.
    ///
    /// # Safety
    /// As for [`Self::new`], and `target` is a vendor's `function`.
    pub unsafe fn through(target: usize, function: Function, registers: &[usize]) -> Self {
        let (mut words, mut registers) = (Words::default(), registers.iter());
        let mut next = || registers.next().map_or(0, |&register| register as u64);
        for (word, parameter) in words.iter_mut().zip(SIGNATURES[function as usize].parameters) {
            // On i386 a 64-bit number takes two words of the stack, the lower first.
            let is_split = parameter.size > size_of::<usize>();
            *word = (parameter.extend)(next() | if is_split { next() << 32 } else { 0 });
        }
        Self { function, words, target: NonZeroUsize::new(target), borrowed: PhantomData }
    }

    #[inline]
    pub fn function(&self) -> Function {
        self.function
    }

    pub fn name(&self) -> &'static str {
        self.function.name()
    }

    #[inline]
    pub fn attributes(&self) -> &'static Attributes {
        self.function.attributes()
    }

    #[inline]
    fn signature(&self) -> &'static Signature {
        &SIGNATURES[self.function as usize]
    }

    #[inline]
    pub fn returns(&self) -> Returns {
        self.signature().returns
    }

    /// Whether the function can tell its caller an error code.
    pub fn has_status(&self) -> bool {
        !matches!(self.returns(), Returns::Address | Returns::Void)
    }

    #[inline(never)]
    pub fn args(&self) -> Args {
        Args::decode(self.function, &self.words)
    }

    pub fn recording(&self) -> Option<Recording> {
        self.attributes().records?;
        let last = self.signature().parameters.len() as u8 - 1;
        Some(Recording {
            queue: Word::from_word(self.words[1]),
            sync_points: self.argument(last - 2).items(),
            sync_point: In::at(self.argument(last - 1).address()),
            handle: In::at(self.argument(last).address()),
        })
    }

    /// The arguments with which the command that the call records would be enqueued on `queue`.
    pub fn args_if_enqueued(&self, queue: cl_command_queue) -> Option<Args> {
        let (twin, mut words) = (self.attributes().records?, Words::default());
        for (word, wanted) in words.iter_mut().zip(SIGNATURES[twin as usize].parameters) {
            let own = self.arguments().find(|it| it.parameter.name == wanted.name);
            *word = own.map_or(0, |it| it.value);
        }
        words[0] = queue.into_word();
        Some(Args::decode(twin, &words))
    }

    /// For a hot path: with a constant `function`, nothing is left of the decoding.
    #[inline(always)]
    pub fn args_of(&self, function: Function) -> Option<Args> {
        if self.function == function { Some(Args::decode(function, &self.words)) } else { None }
    }

    #[inline]
    pub fn arguments(&self) -> impl Iterator<Item = Argument<'_>> {
        let parameters = self.signature().parameters.iter().zip(&self.words);
        parameters.map(|(parameter, &value)| Argument { parameter, value, call: self })
    }

    #[inline]
    fn argument(&self, index: u8) -> Argument<'_> {
        let index = usize::from(index);
        let parameter = &self.signature().parameters[index];
        Argument { parameter, value: self.words[index], call: self }
    }

    /// The object through which the call is dispatched; NULL if there is none.
    #[inline]
    pub fn subject(&self) -> AnyHandle {
        match self.signature().parameters.first().map(|parameter| parameter.role) {
            Some(Role::Handle(_) | Role::OptionalHandle(_)) => AnyHandle(self.words[0] as usize),
            _ => AnyHandle::NULL,
        }
    }

    /// The call's property list; empty if it has none.
    pub fn properties(&self) -> Vec<(u64, u64)> {
        let list = self.signature().properties.map(|index| self.argument(index));
        list.and_then(Argument::properties).unwrap_or_default()
    }

    pub fn property(&self, key: impl Into<u64>) -> Option<u64> {
        let key = key.into();
        self.properties().into_iter().find_map(|(found, value)| (found == key).then_some(value))
    }

    /// The events that the call, or the command that it enqueues, waits for.
    #[inline]
    pub fn awaited_events(&self) -> SmallVec<[cl_event; 4]> {
        self.signature().events.map(|index| self.argument(index).items().read()).unwrap_or_default()
    }

    /// The memory objects that are its arguments, or are in a list that is.
    pub fn memory_objects(&self) -> impl Iterator<Item = cl_mem> {
        self.arguments().flat_map(|argument| match argument.parameter.role {
            Role::Handle(HandleKind::Mem) => {
                smallvec::smallvec![cl_mem::from_addr(argument.address())]
            }
            Role::Handles(HandleKind::Mem) => argument.items().read(),
            _ => SmallVec::new(),
        })
    }

    /// Whether the call returns only when commands have ended.
    #[inline]
    pub fn blocks(&self) -> bool {
        self.attributes().waits || self.is_given(self.signature().blocking)
    }

    #[inline]
    fn is_given(&self, index: Option<u8>) -> bool {
        index.is_some_and(|index| self.argument(index).value != 0)
    }

    /// Whether it passes a function that the vendor is to call with `user_data`.
    #[inline]
    pub fn has_callback(&self) -> bool {
        self.is_given(self.signature().callback)
    }

    pub fn wants_errcode(&self) -> bool {
        self.is_given(self.signature().errcode)
    }

    /// Whether the function can give a command's event, and whether the call has room for it.
    #[inline]
    pub fn wants_event(&self) -> Option<bool> {
        self.signature().event_out.map(|index| self.is_given(Some(index)))
    }

    #[inline]
    pub fn query(&self) -> Option<Query> {
        let name = self.argument(self.signature().query?).value as cl_uint;
        let last = self.signature().parameters.len() as u8 - 1;
        let (room, size_ret) = (self.argument(last - 1), self.argument(last));
        Some(Query { name, room: room.items(), size_ret: In::at(size_ret.address()) })
    }

    /// The room for a list of handles, and for their number, if the call has room for the list.
    #[inline]
    pub fn handles_out(&self) -> Option<(Argument<'_>, In<cl_uint>)> {
        let list = self.signature().handles_out.filter(|&list| self.is_given(Some(list)))?;
        Some((self.argument(list), In::at(self.argument(list + 1).address())))
    }

    fn store<T: Plain>(&self, output: Option<u8>, values: &[T]) {
        let Some(output) = output.map(|index| self.argument(index)) else { return };
        assert!(size_of_val(values) <= output.count().saturating_mul(output.item_size()));
        // SAFETY: the parameter is one of the call's outputs, and has the room.
        unsafe { memory::write(output.address(), values) };
    }

    pub fn give_event(&self, event: cl_event) {
        self.store(self.signature().event_out, &[event]);
    }

    /// Answers an info query in the vendor's stead.
    pub fn answer_with(&self, answer: &[u8]) -> Outcome {
        let is_too_small = |query: Query| !query.room.is_null() && query.room.len() < answer.len();
        let Some(query) = self.query().filter(|&query| !is_too_small(query)) else {
            return Outcome::status(CL_INVALID_VALUE);
        };
        let last = self.signature().parameters.len() as u8 - 1;
        self.store((!query.room.is_null()).then_some(last - 1), answer);
        self.store(Some(last), &[answer.len()]);
        Outcome::status(CL_SUCCESS)
    }

    /// Gives an outcome to the application: stores `errcode_ret`, and returns the function's result.
    #[inline]
    pub fn conclude(&self, outcome: Outcome) -> usize {
        if self.returns() == Returns::Status {
            return outcome.status as usize;
        }
        if outcome.status != Outcome::UNSET {
            self.store(self.signature().errcode, &[outcome.status]);
        }
        outcome.value
    }

    #[inline]
    fn target(&self) -> usize {
        let slotted = || self.function.slot().map_or(0, |slot| vendor::table().addresses()[slot]);
        self.target.map_or_else(slotted, usize::from)
    }

    /// Hands the call to the vendor. Its `errcode_ret` is not written; the outcome has the status.
    #[inline]
    pub fn forward(&self) -> Outcome {
        let (signature, status) = (self.signature(), Cell::new(Outcome::UNSET));
        let forward = FORWARDERS[self.function as usize];
        let result = match signature.errcode {
            None => forward(self),
            index => {
                let mut altered = self.clone();
                altered.set(index, status.as_ptr());
                forward(&altered)
            }
        };
        match (result, signature.returns) {
            (None, _) => Outcome::status(CL_INVALID_OPERATION),
            (Some(status), Returns::Status) => Outcome::status(status as cl_int),
            (Some(value), Returns::Address | Returns::Void) => {
                Outcome { status: CL_SUCCESS, value: value as usize }
            }
            (Some(value), _) => Outcome { status: status.get(), value: value as usize },
        }
    }
}

/// Gives the result, unless the vendor lacks the function.
type Forwarder = fn(&Call) -> Option<u64>;

macro_rules! define_forwarders {
    ($(
        $export:tt $dispatch:tt $(#$attribute:tt)*
        fn $name:ident($($arg:ident: $type:ty $([$($role:tt)*])?),*) -> $ret:ty [$returns:ident];
    )*) => {
        static FORWARDERS: [Forwarder; [$(Function::$name),*].len()] = [$(|call| {
            let (target, [$($arg,)* ..]) = (call.target(), call.words);
            // SAFETY: the target is NULL or is this function, and the arguments are the application's
            // own or borrow from the layers.
            let result = unsafe {
                std::mem::transmute::<usize, Option<fns::$name>>(target)?($(Word::from_word($arg)),*)
            };
            Some(result.into_word())
        }),*];
    };
}

functions!(define_forwarders);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_roles_lead_to_the_same_arguments() {
        let events = [cl_event::from_addr(8), cl_event::from_addr(16)];
        let words = [1, 2, 1, 4, 5, 6, 2, events.as_ptr() as u64, 0];
        let call = Call::in_test(Function::clEnqueueReadBuffer, words);
        let Args::clEnqueueReadBuffer { buffer, offset, size, ptr, wait_list, .. } = call.args()
        else {
            panic!("another function's arguments")
        };
        assert_eq!((buffer.addr(), offset, size, ptr), (2, 4, 5, 6));
        assert_eq!((&*wait_list.read(), &*call.awaited_events()), (&events[..], &events[..]));
        assert_eq!((call.subject(), call.wants_event()), (AnyHandle(1), Some(false)));
        assert!(call.blocks() && call.query().is_none());
    }

    #[test]
    fn an_answer_stays_within_its_room() {
        let (mut room, mut size) = ([7u8; 4], 0usize);
        let words = [1, CL_DEVICE_NAME.into(), 3, &raw mut room as u64, &raw mut size as u64];
        let call = Call::in_test(Function::clGetDeviceInfo, words);
        assert!(call.answer_with(b"ab").succeeded() && !call.answer_with(b"wxyz").succeeded());
        assert_eq!((room, size), (*b"ab\x07\x07", 2));
    }
}
