//! The optional features that this device lacks: pipes, device queues and built-in kernels.

use super::prelude::*;

const ABSENT: ClError = ClError(CL_INVALID_OPERATION);

pub fn clCreatePipe(
    _: &Shared<Context>,
    _flags: cl_mem_flags,
    _packet_size: cl_uint,
    _max_packets: cl_uint,
    _: PropertyList<cl_pipe_properties>,
) -> ClResult<cl_mem> {
    Err(ABSENT)
}

pub fn clGetPipeInfo(_: &Shared<Mem>, _: cl_pipe_info, _: InfoOut) -> ClResult {
    Err(ClError(CL_INVALID_MEM_OBJECT))
}

pub fn clSetDefaultDeviceCommandQueue(
    _: &Shared<Context>,
    _: &Shared<Device>,
    _: &Shared<Queue>,
) -> ClResult {
    Err(ABSENT)
}

/// For the destructors of program-scope variables, which OpenCL C does not have.
pub fn clSetProgramReleaseCallback(
    _: &Shared<Program>,
    _: ProgramNotify,
    _: *mut c_void,
) -> ClResult {
    Err(ABSENT)
}

pub fn clCreateProgramWithBuiltInKernels(
    context: &Shared<Context>,
    devices: Handles<cl_device_id>,
    _names: Option<&[u8]>,
) -> ClResult<cl_program> {
    let known = devices.required()?.iter().all(|device| device.is_among(&context.devices));
    Err(ClError(if known { CL_INVALID_VALUE } else { CL_INVALID_DEVICE }))
}

/// `cl_ext_device_fission` gave way to [`super::clCreateSubDevices`].
pub fn clCreateSubDevicesEXT(
    _: &Shared<Device>,
    _: *const cl_device_partition_property_ext,
    _: ListOut<cl_device_id>,
) -> ClResult {
    Err(ABSENT)
}
