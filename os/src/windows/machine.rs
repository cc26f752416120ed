//! What the machine offers this process: processors, memory, caches and a clock.

use std::mem::zeroed;
use std::ptr::null_mut;

use windows_sys::Win32::System::JobObjects::*;
use windows_sys::Win32::System::Performance::{QueryPerformanceCounter, QueryPerformanceFrequency};
use windows_sys::Win32::System::Registry::*;
use windows_sys::Win32::System::SystemInformation::*;
use windows_sys::Win32::System::Threading::*;

use super::wide;

/// The processors that the process can keep busy, given its affinity and its job.
pub fn processors() -> usize {
    let installed = group_sizes().iter().sum::<usize>().max(1);
    let allowed = affinity_limit().unwrap_or(installed);
    // SAFETY: the class goes with the type, whose union holds only integers.
    let rate = unsafe {
        job::<JOBOBJECT_CPU_RATE_CONTROL_INFORMATION>(JobObjectCpuRateControlInformation)
            .map(|it| (it.ControlFlags, it.Anonymous.CpuRate))
    };
    rate.and_then(|(flags, rate)| rate_limit(flags, rate, installed))
        .map_or(allowed, |it| it.min(allowed))
}

/// The processors' worth of time that a job's cap leaves. Rates are in ten-thousandths of them all.
fn rate_limit(flags: u32, rate: u32, installed: usize) -> Option<usize> {
    let has = |flag| {
        flags & (flag | JOB_OBJECT_CPU_RATE_CONTROL_ENABLE)
            == flag | JOB_OBJECT_CPU_RATE_CONTROL_ENABLE
    };
    let rate = if has(JOB_OBJECT_CPU_RATE_CONTROL_MIN_MAX_RATE) {
        rate >> 16
    } else {
        has(JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP).then_some(rate)?
    };
    Some((installed * rate as usize / 10_000).max(1))
}

/// The number of processors in each group; a machine with more than 64 has several groups.
pub(super) fn group_sizes() -> Vec<usize> {
    // SAFETY: neither call has preconditions.
    unsafe {
        (0..GetActiveProcessorGroupCount()).map(|it| GetActiveProcessorCount(it) as usize).collect()
    }
}

/// How many processors the process is confined to, if it is.
pub(super) fn affinity_limit() -> Option<usize> {
    let (mut own, mut all) = (0, 0);
    // SAFETY: both pointers are to live locals.
    unsafe { GetProcessAffinityMask(GetCurrentProcess(), &mut own, &mut all) };
    (own != 0 && own != all).then_some(own.count_ones() as usize)
}

/// The bytes of memory that the process may use, given its job.
pub fn memory() -> u64 {
    // SAFETY: both structures are plain data, and the class goes with the type.
    let (status, limits) = unsafe {
        let mut status =
            MEMORYSTATUSEX { dwLength: size_of::<MEMORYSTATUSEX>() as u32, ..zeroed() };
        GlobalMemoryStatusEx(&mut status);
        (status, job::<JOBOBJECT_EXTENDED_LIMIT_INFORMATION>(JobObjectExtendedLimitInformation))
    };
    let physical = if status.ullTotalPhys == 0 { 1 << 30 } else { status.ullTotalPhys };
    limits.as_ref().and_then(memory_limit).map_or(physical, |it| physical.min(it as u64))
}

fn memory_limit(job: &JOBOBJECT_EXTENDED_LIMIT_INFORMATION) -> Option<usize> {
    let limits = [
        (JOB_OBJECT_LIMIT_PROCESS_MEMORY, job.ProcessMemoryLimit),
        (JOB_OBJECT_LIMIT_JOB_MEMORY, job.JobMemoryLimit),
    ];
    let in_force = limits.iter().filter(|it| job.BasicLimitInformation.LimitFlags & it.0 != 0);
    in_force.map(|it| it.1).min()
}

/// Asks about the job that the process is in, if any.
///
/// # Safety
/// `T` is the plain structure of that class.
unsafe fn job<T>(class: JOBOBJECTINFOCLASS) -> Option<T> {
    // SAFETY: the caller's promise, and the size is the structure's.
    unsafe {
        let mut answer: T = zeroed();
        let (place, size) = ((&raw mut answer).cast(), size_of::<T>() as u32);
        (QueryInformationJobObject(null_mut(), class, place, size, null_mut()) != 0)
            .then_some(answer)
    }
}

/// The bytes of the largest cache.
pub fn cache_size() -> u64 {
    type Record = SYSTEM_LOGICAL_PROCESSOR_INFORMATION;
    let mut bytes = 0;
    // SAFETY: the records are plain data, the length is theirs, and a cache's holds a descriptor.
    let largest = unsafe {
        GetLogicalProcessorInformation(null_mut(), &mut bytes);
        let mut records = vec![zeroed::<Record>(); (bytes as usize).div_ceil(size_of::<Record>())];
        GetLogicalProcessorInformation(records.as_mut_ptr(), &mut bytes);
        let caches = records.iter().filter(|it| it.Relationship == RelationCache);
        caches.map(|it| it.Anonymous.Cache.Size).max()
    };
    largest.map_or(1 << 20, u64::from)
}

/// The processor's model name.
pub fn processor_name() -> Option<String> {
    let text = first_processor_value("ProcessorNameString", RRF_RT_REG_SZ)?;
    let name = String::from_utf16_lossy(text.split(|&unit| unit == 0).next()?);
    Some(name.trim().to_owned()).filter(|name| !name.is_empty())
}

/// The processor's rated frequency.
pub fn megahertz() -> Option<u32> {
    let [low, high, ..] = first_processor_value("~MHz", RRF_RT_REG_DWORD)?;
    Some(u32::from(high) << 16 | u32::from(low))
}

fn first_processor_value(name: &str, kind: REG_ROUTINE_FLAGS) -> Option<[u16; 128]> {
    let key = wide(r"HARDWARE\DESCRIPTION\System\CentralProcessor\0");
    let (name, mut value) = (wide(name), [0; 128]);
    let (place, mut size) = (value.as_mut_ptr().cast(), size_of_val(&value) as u32);
    // SAFETY: both names are terminated, and the size is the value's.
    let status = unsafe {
        RegGetValueW(
            HKEY_LOCAL_MACHINE,
            key.as_ptr(),
            name.as_ptr(),
            kind,
            null_mut(),
            place,
            &mut size,
        )
    };
    (status == 0).then_some(value)
}

const NANOSECONDS: u64 = 1_000_000_000;

/// Nanoseconds on the monotonic clock that applications read too.
#[inline]
pub fn now() -> u64 {
    let (mut ticks, rate) = (0, tick_rate());
    // SAFETY: the pointer is to a live local.
    unsafe { QueryPerformanceCounter(&mut ticks) };
    ticks as u64 / rate * NANOSECONDS + ticks as u64 % rate * NANOSECONDS / rate
}

/// The nanoseconds between two ticks of that clock.
pub fn clock_resolution() -> usize {
    NANOSECONDS.div_ceil(tick_rate()) as usize
}

#[inline]
fn tick_rate() -> u64 {
    let mut rate = 1;
    // SAFETY: the pointer is to a live local.
    unsafe { QueryPerformanceFrequency(&mut rate) };
    rate as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_cap_on_a_jobs_rate_limits_the_processors() {
        let on = JOB_OBJECT_CPU_RATE_CONTROL_ENABLE;
        let capped = on | JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP;
        assert_eq!(rate_limit(capped, 2500, 16), Some(4));
        assert_eq!(rate_limit(capped, 1, 16), Some(1));
        assert_eq!(
            rate_limit(on | JOB_OBJECT_CPU_RATE_CONTROL_MIN_MAX_RATE, 5000 << 16 | 100, 16),
            Some(8)
        );
        assert_eq!(rate_limit(on | JOB_OBJECT_CPU_RATE_CONTROL_WEIGHT_BASED, 5, 16), None);
        assert_eq!(rate_limit(JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP, 2500, 16), None);
    }

    #[test]
    fn the_tightest_memory_limit_in_force_counts() {
        let mut job = JOBOBJECT_EXTENDED_LIMIT_INFORMATION {
            ProcessMemoryLimit: 512,
            JobMemoryLimit: 4096,
            ..Default::default()
        };
        assert_eq!(memory_limit(&job), None);
        job.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_JOB_MEMORY;
        assert_eq!(memory_limit(&job), Some(4096));
        job.BasicLimitInformation.LimitFlags |= JOB_OBJECT_LIMIT_PROCESS_MEMORY;
        assert_eq!(memory_limit(&job), Some(512));
    }
}
