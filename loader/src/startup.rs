//! What happens on the first call.

use std::env::current_exe;
use std::path::Path;

use cloison_api::*;
use cloison_config::{Settings, Trace};
use cloison_os::signals::Handlers;
use cloison_os::{env, layout, panic, stderr};
use cloison_proxy::{StartError, Starting};

use crate::discovery::{BUILT_IN, Candidate, Source};
use crate::icd::{self, Platform};
use crate::plan::{self, Placement, Planned};
use crate::platforms::{self, Entry};
use crate::probe::{self, Freshness};
use crate::{dispatch, gate, hosted, layers, logging};

/// What the library has inside it besides the loader.
pub struct Parts {
    /// The CPU device's platform.
    pub platform: fn() -> cl_platform_id,
    /// Puts validation and tracing on top of a table, if the settings ask for either.
    pub layers: unsafe fn(&cl_icd_dispatch, &Settings) -> Option<&'static cl_icd_dispatch>,
}

/// Starts the loader unless it has been started.
#[inline]
pub fn ensure(parts: &Parts) {
    gate::once(|| {
        if let Err(bug) = panic::catch(|| start(parts)) {
            stderr::warn(format_args!("a bug stopped the search for OpenCL drivers: {bug}"));
        }
    });
}

/// To be called when the library's destructors run. Calls keep working afterwards.
pub extern "C" fn finish() {
    layers::finalise();
}

#[cold]
fn start(parts: &Parts) {
    cloison_os::modules::stay_loaded();
    #[cfg(windows)]
    cloison_os::process::at_unload(finish);
    if is_privileged_helper() {
        platforms::publish(Vec::new(), None);
        return dispatch::route(None);
    }
    let settings = cloison_config::settings();
    cloison_config::report_problems();
    logging::start(settings);

    gate::before_bounded_step();
    let plan = plan::make(settings, Freshness::Cached);
    let entries = load_all(&plan, settings, parts);
    // Ordering the platforms asks for their devices, which runs more of the vendors' code.
    gate::before_loading([]);
    platforms::publish(entries, settings.devices.as_ref());

    let external = layers::load(settings);
    let mut settings = settings.clone();
    if settings.trace == Trace::Off && logging::other_loaders_trace_calls() {
        settings.trace = Trace::Stderr;
    }
    // SAFETY: the table is complete and lives for ever, and this is the only call.
    let own = unsafe { (parts.layers)(external.unwrap_or(&dispatch::BASE), &settings) };
    dispatch::route(own.or(external));
    tracing::debug!("{} platforms are listed", platforms::all().len());
}

/// A privileged application's helpers are privileged too, and ignore [`probe::INERT_LOADER`]. A
/// vendor that calls the loader there would start probes of itself without end. On Windows the
/// helpers are vouched for, and obey.
fn is_privileged_helper() -> bool {
    let is_running = |name| layout::helper(name).is_some_and(|it| current_exe().ok() == Some(it));
    cfg!(unix)
        && env::is_privileged()
        && [probe::EXECUTABLE, hosted::EXECUTABLE].into_iter().any(is_running)
}

/// Each platform once, in the order of discovery.
fn load_all<'a>(plan: &'a [Planned], settings: &Settings, parts: &Parts) -> Vec<Entry<'a>> {
    let is_hosted = |vendor: &Planned| matches!(vendor.placement, Placement::Hosted(_));
    let launch = |it: &Planned| is_hosted(it).then(|| hosted::launch(&it.candidate, settings));
    let mut hosts: Vec<_> = plan.iter().map(launch).collect();
    let mut order = plan::load_order(plan);
    order.sort_by_key(|&index| is_hosted(&plan[index]));

    let mut loaded = vec![Vec::new(); plan.len()];
    for index in order {
        let Planned { candidate: Candidate { name, source, .. }, placement, .. } = &plan[index];
        tracing::info!("{name} ({source}): {placement}");
        match bring_in(&plan[index], hosts[index].take(), parts) {
            Ok(platforms) => loaded[index] = platforms,
            Err(why) => stderr::warn(format_args!(
                "the OpenCL driver {name} ({source}) is left out: {why}. `cloison doctor` says more."
            )),
        }
    }
    let mut entries = Vec::<Entry<'a>>::new();
    for (vendor, platforms) in plan.iter().zip(loaded) {
        for platform in platforms {
            if entries.iter().all(|(listed, _)| listed.id != platform.id) {
                entries.push((platform, &vendor.candidate));
            }
        }
    }
    // The device may also be installed as a vendor, for other loaders, under any file name.
    let is_copy =
        |platform: &Platform| platform.text(CL_PLATFORM_NAME).eq_ignore_ascii_case(BUILT_IN);
    if entries.iter().any(|(_, from)| from.source == Source::BuiltIn) {
        entries.retain(|(platform, from)| from.source == Source::BuiltIn || !is_copy(platform));
    }
    entries
}

fn bring_in(
    vendor: &Planned,
    host: Option<Result<Starting, StartError>>,
    parts: &Parts,
) -> Result<Vec<Platform>, String> {
    let Planned { candidate, report, placement } = vendor;
    let needs_host = candidate.rules.needs_own_process()
        || report.as_ref().is_some_and(|it| it.failure.is_some());
    match (placement, host) {
        (_, Some(Err(error))) if !needs_host => {
            stderr::warn(format_args!("{} cannot be isolated: {error}", candidate.name));
            load_here(vendor, parts)
        }
        (_, Some(host)) => {
            gate::before_bounded_step();
            host.and_then(hosted::finish).map_err(|error| error.to_string())
        }
        (Placement::Skipped(_), _) => Ok(Vec::new()),
        // The application's own libraries and search path may hold what the probe could not find.
        (Placement::LeftOut(fault), _) if fault.may_load_in_application() => {
            load_here(vendor, parts).map_err(|_| fault.to_string())
        }
        (Placement::LeftOut(fault), _) => Err(fault.to_string()),
        _ => load_here(vendor, parts),
    }
}

fn load_here(vendor: &Planned, parts: &Parts) -> Result<Vec<Platform>, String> {
    if vendor.candidate.source == Source::BuiltIn {
        // SAFETY: the device's platform is never destroyed.
        return Ok(vec![unsafe { Platform::own((parts.platform)()) }]);
    }
    let library = vendor.candidate.library.as_path();
    let needed = vendor.report.iter().flat_map(|report| &report.libraries).map(Path::new);
    gate::before_loading(needed.chain([library]));
    dispatch::keep_signal_handlers();
    let handlers = Handlers::save();
    // SAFETY: whoever lists a library as a vendor vouches for it.
    let platforms = unsafe { icd::load(library, |_| ()) };
    handlers.restore();
    platforms.map_err(|refusal| refusal.to_string())
}
