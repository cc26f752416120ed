//! The calls that the layers make for themselves. Never made with the tracker locked.
//!
//! Every pointer that reaches the vendor from here is made here. A handle, or an SVM allocation,
//! is one that the checks have passed or that the vendor has just given.

#![allow(unsafe_code)]

use cloison_api::*;
use std::ffi::{CStr, CString};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

static NEXT: OnceLock<cl_icd_dispatch> = OnceLock::new();

/// `next` is the table that [`crate::install`] was given.
pub fn connect(next: &cl_icd_dispatch) {
    NEXT.get_or_init(|| *next);
}

/// The table below the layers.
#[inline]
pub fn table() -> &'static cl_icd_dispatch {
    NEXT.get().unwrap_or(&cl_icd_dispatch::EMPTY)
}

/// The function's result, or `None` if the vendor lacks it.
macro_rules! call {
    ($function:ident($($argument:expr),*)) => {
        // SAFETY: `install`'s promise, and what this module says of its arguments.
        table().$function.map(|function| unsafe { function($($argument),*) })
    };
}

/// The object that the function creates, if it does.
macro_rules! create {
    ($function:ident($($argument:expr),*)) => {
        call!($function($($argument,)* &mut 0)).filter(|handle| !handle.is_null())
    };
}

/// Everything that a function lists, if it ends in a capacity, an array and a count.
macro_rules! list {
    ($function:ident($($argument:expr),*)) => {{
        let mut count = 0;
        call!($function($($argument,)* 0, null_mut(), &mut count));
        let mut items = vec![Default::default(); count as usize];
        let (room, mut total) = (items.as_mut_ptr(), 0);
        if count == 0 || call!($function($($argument,)* count, room, &mut total)) != Some(CL_SUCCESS) {
            items.clear();
        }
        items
    }};
}

pub mod copies;
pub mod launches;
pub mod zones;

/// What info queries can be asked of.
pub trait Info: Copy {
    fn value<T: Plain>(self, name: cl_uint) -> Option<T>;
    fn list<T: Plain>(self, name: cl_uint) -> Vec<T>;

    fn text(self, name: cl_uint) -> Option<String> {
        let bytes = self.list(name);
        Some(CStr::from_bytes_until_nul(&bytes).ok()?.to_string_lossy().into_owned())
    }
}

/// A command's times.
#[derive(Clone, Copy)]
pub struct Profile(pub cl_event);

/// What only an image is asked.
#[derive(Clone, Copy)]
pub struct ImageInfo(pub cl_mem);

macro_rules! queries {
    ($($type:ty: $pattern:pat => $function:ident($($argument:expr),*);)*) => {$(
        const _: () = {
            fn asker(
                $pattern: $type,
                name: cl_uint,
            ) -> impl Fn(usize, *mut c_void, *mut usize) -> cl_int {
                move |size, value, size_ret| {
                    call!($function($($argument,)* name, size, value, size_ret))
                        .unwrap_or(CL_INVALID_OPERATION)
                }
            }

            impl Info for $type {
                fn value<T: Plain>(self, name: cl_uint) -> Option<T> {
                    query_value(asker(self, name)).ok()
                }

                fn list<T: Plain>(self, name: cl_uint) -> Vec<T> {
                    query_vec(asker(self, name)).unwrap_or_default()
                }
            }
        };
    )*};
}

queries! {
    cl_platform_id: platform => clGetPlatformInfo(platform);
    cl_device_id: device => clGetDeviceInfo(device);
    cl_context: context => clGetContextInfo(context);
    cl_command_queue: queue => clGetCommandQueueInfo(queue);
    cl_mem: mem => clGetMemObjectInfo(mem);
    ImageInfo: ImageInfo(image) => clGetImageInfo(image);
    cl_sampler: sampler => clGetSamplerInfo(sampler);
    cl_program: program => clGetProgramInfo(program);
    (cl_program, cl_device_id): (program, device) => clGetProgramBuildInfo(program, device);
    cl_kernel: kernel => clGetKernelInfo(kernel);
    (cl_kernel, cl_device_id): (kernel, device) => clGetKernelWorkGroupInfo(kernel, device);
    (cl_kernel, cl_uint): (kernel, index) => clGetKernelArgInfo(kernel, index);
    cl_event: event => clGetEventInfo(event);
    Profile: Profile(event) => clGetEventProfilingInfo(event);
}

pub fn platforms() -> Vec<cl_platform_id> {
    list!(clGetPlatformIDs())
}

pub fn devices(platform: cl_platform_id) -> Vec<cl_device_id> {
    let of_type = |types| list!(clGetDeviceIDs(platform, types));
    [CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_CUSTOM].into_iter().flat_map(of_type).collect()
}

fn address_of(platform: cl_platform_id, function: Function) -> Option<usize> {
    let name = CString::new(function.name()).ok()?;
    call!(clGetExtensionFunctionAddressForPlatform(platform, name.as_ptr())).map(|it| it as usize)
}

/// Where a context's vendor has an extension function.
pub fn address_in(context: cl_context, function: Function) -> Option<usize> {
    let device: cl_device_id = *context.list(CL_CONTEXT_DEVICES).first()?;
    address_of(device.value(CL_DEVICE_PLATFORM)?, function).filter(|&address| address != 0)
}

/// What the function at `address` is, which came from `platform` unless that is NULL.
pub fn revision(platform: cl_platform_id, function: Function, address: usize) -> Revision {
    if !function.attributes().command_buffer {
        return Revision::Current;
    }
    let giver = || platforms().into_iter().find(|&it| address_of(it, function) == Some(address));
    let platform = if platform.is_null() { giver() } else { Some(platform) };
    let devices = platform.into_iter().flat_map(devices);
    let listed: Vec<_> =
        devices.flat_map(|it| it.list(CL_DEVICE_EXTENSIONS_WITH_VERSION)).collect();
    function.revision(&listed)
}

pub fn image_formats(
    context: cl_context,
    flags: cl_mem_flags,
    image_type: cl_mem_object_type,
) -> Vec<cl_image_format> {
    list!(clGetSupportedImageFormats(context, flags, image_type))
}

pub fn event_status(event: cl_event) -> Option<cl_int> {
    event.value(CL_EVENT_COMMAND_EXECUTION_STATUS)
}

pub fn has_ended(event: cl_event) -> bool {
    event_status(event).is_some_and(|status| status <= CL_COMPLETE)
}

/// Waits for commands that may themselves be waiting for the host, which `clWaitForEvents` would not
/// survive.
pub fn poll_until(patience: Duration, mut is_over: impl FnMut() -> bool) {
    let mut started = None;
    while !is_over() {
        match started.get_or_insert_with(Instant::now).elapsed() {
            waited if waited >= patience => break,
            waited if waited < Duration::from_micros(320) => std::thread::yield_now(),
            waited => std::thread::sleep((waited / 32).min(Duration::from_millis(2))),
        }
    }
}

/// A reference of the layers' own.
pub struct Event(pub cl_event);

impl Drop for Event {
    fn drop(&mut self) {
        release(self.0);
    }
}

pub fn kernel_name(kernel: cl_kernel) -> String {
    kernel.text(CL_KERNEL_FUNCTION_NAME).unwrap_or_default()
}

pub fn create_buffer(context: cl_context, size: usize) -> Option<cl_mem> {
    create!(clCreateBuffer(context, 0, size, null_mut()))
}

pub fn create_queue(context: cl_context, device: cl_device_id) -> Option<cl_command_queue> {
    create!(clCreateCommandQueue(context, device, 0))
}

pub fn create_user_event(context: cl_context) -> Option<cl_event> {
    create!(clCreateUserEvent(context))
}

/// A kernel that holds the only reference to its program.
pub fn build_kernel(
    context: cl_context,
    source: &CStr,
    options: Option<&CStr>,
    name: &CStr,
) -> Option<cl_kernel> {
    let program = create!(clCreateProgramWithSource(context, 1, &source.as_ptr(), null()))?;
    let options = options.map_or(null(), CStr::as_ptr);
    call!(clBuildProgram(program, 0, null(), options, None, null_mut()));
    let kernel = create!(clCreateKernel(program, name.as_ptr()));
    release(program);
    kernel
}

/// Says whether the vendor takes NULL for the argument.
pub fn set_argument_to_null(kernel: cl_kernel, index: cl_uint, size: usize) -> bool {
    call!(clSetKernelArg(kernel, index, size, null())) == Some(CL_SUCCESS)
}

/// Maps a buffer and unmaps it again, and gives the address at which it was.
pub fn map_briefly(queue: cl_command_queue, buffer: cl_mem, size: usize) -> Option<usize> {
    map(queue, buffer, CL_MAP_READ, size).inspect(|&address| unmap(queue, buffer, address))
}

fn map(queue: cl_command_queue, buffer: cl_mem, flags: cl_map_flags, size: usize) -> Option<usize> {
    let (none, unwanted) = (null(), null_mut());
    create!(clEnqueueMapBuffer(queue, buffer, CL_TRUE, flags, 0, size, 0, none, unwanted))
        .map(|it| it as usize)
}

fn unmap(queue: cl_command_queue, buffer: cl_mem, address: usize) {
    call!(clEnqueueUnmapMemObject(queue, buffer, address as *mut c_void, 0, null(), null_mut()));
}

/// Returns when the bytes are in the buffer.
pub fn write_buffer(queue: cl_command_queue, buffer: cl_mem, offset: usize, bytes: &[u8]) {
    let (size, source) = (bytes.len(), bytes.as_ptr().cast());
    call!(clEnqueueWriteBuffer(
        queue,
        buffer,
        CL_TRUE,
        offset,
        size,
        source,
        0,
        null(),
        null_mut()
    ));
    call!(clFinish(queue));
}

pub fn enqueue_marker(queue: cl_command_queue, after: &[cl_event]) -> Option<cl_event> {
    let (list, mut event) =
        (if after.is_empty() { null() } else { after.as_ptr() }, cl_event::NULL);
    call!(clEnqueueMarkerWithWaitList(queue, after.len() as cl_uint, list, &mut event));
    (!event.is_null()).then_some(event)
}

/// Says whether the vendor will call `notify`, with `token`, when the event's command has ended.
pub fn call_when_ended(
    event: cl_event,
    notify: extern "system" fn(cl_event, cl_int, *mut c_void),
    token: *mut c_void,
) -> bool {
    call!(clSetEventCallback(event, CL_COMPLETE, Some(notify), token)) == Some(CL_SUCCESS)
}

pub fn set_user_event(event: cl_event, status: cl_int) {
    call!(clSetUserEventStatus(event, status));
}

pub fn flush(queue: cl_command_queue) {
    call!(clFlush(queue));
}

pub fn retain_event(event: cl_event) {
    call!(clRetainEvent(event));
}

pub fn free_svm(context: cl_context, start: usize) {
    call!(clSVMFree(context, start as *mut c_void));
}

pub fn free_usm(context: cl_context, start: usize) -> Option<cl_int> {
    let address = address_in(context, Function::clMemFreeINTEL)?;
    // SAFETY: the vendor gives this, or NULL, for that name; the allocation is one of its own.
    unsafe {
        let free = std::mem::transmute::<usize, Option<fns::clMemFreeINTEL>>(address)?;
        Some(free(context, start as *mut c_void))
    }
}

pub fn release<H: Handle>(handle: H) {
    release_as(H::KIND, handle.into());
}

pub fn release_as(kind: HandleKind, handle: AnyHandle) {
    match kind {
        // The layers hold none of these.
        HandleKind::Platform
        | HandleKind::CommandBuffer
        | HandleKind::MutableCommand
        | HandleKind::Semaphore => None,
        HandleKind::Device => call!(clReleaseDevice(handle.cast())),
        HandleKind::Context => call!(clReleaseContext(handle.cast())),
        HandleKind::Queue => call!(clReleaseCommandQueue(handle.cast())),
        HandleKind::Mem => call!(clReleaseMemObject(handle.cast())),
        HandleKind::Sampler => call!(clReleaseSampler(handle.cast())),
        HandleKind::Program => call!(clReleaseProgram(handle.cast())),
        HandleKind::Kernel => call!(clReleaseKernel(handle.cast())),
        HandleKind::Event => call!(clReleaseEvent(handle.cast())),
    };
}
