//! The list that applications see: its order, its default, and which devices it shows.

use std::cmp::Reverse;

use cloison_api::*;
use cloison_config::{DeviceFacts, DeviceFilter, DeviceKind};
use cloison_os::env;
use once_cell::race::OnceBox;

use crate::discovery::{Candidate, Source};
use crate::dispatch::BASE;
use crate::icd::{self, Platform};

/// A platform on its way into the list, and where it came from.
pub(crate) type Entry<'a> = (Platform, &'a Candidate);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Group {
    /// From `OCL_ICD_FILENAMES`, which keeps its own order.
    Named,
    Discovered,
    BuiltIn,
}

type TypedDevice = (cl_device_id, cl_device_type);

#[derive(Default)]
struct List {
    shown: Vec<Platform>,
    default: cl_platform_id,
    /// Under a device filter, every platform with the devices that it is left with.
    chosen: Vec<(cl_platform_id, Vec<TypedDevice>)>,
}

static LIST: OnceBox<List> = OnceBox::new();

/// Empty until the vendors have been loaded.
pub(crate) fn all() -> &'static [Platform] {
    LIST.get().map_or(&[], |list| &list.shown)
}

pub(crate) fn find(id: cl_platform_id) -> Option<&'static Platform> {
    all().iter().find(|platform| platform.id == id)
}

/// A vendor that calls back while it is being loaded may name a platform that is not yet listed.
pub(crate) fn is_known(id: cl_platform_id) -> bool {
    find(id).is_some() || (LIST.get().is_none() && !id.is_null())
}

#[inline]
pub(crate) fn or_default(id: cl_platform_id) -> cl_platform_id {
    if id.is_null() { LIST.get().map_or(id, |list| list.default) } else { id }
}

/// The devices of these types that the filter leaves; `None` if there is no filter.
pub(crate) fn chosen_devices(
    id: cl_platform_id,
    kinds: cl_device_type,
) -> Option<ClResult<Vec<cl_device_id>>> {
    let (_, devices) = LIST.get()?.chosen.iter().find(|(platform, _)| *platform == id)?;
    let defined = CL_DEVICE_TYPE_CUSTOM * 2 - 1;
    if kinds != CL_DEVICE_TYPE_ALL && (kinds == 0 || kinds & !defined != 0) {
        return Some(Err(ClError(CL_INVALID_DEVICE_TYPE)));
    }
    let wanted = devices.iter().enumerate().filter(|(index, (_, kind))| {
        let default = if *index == 0 { CL_DEVICE_TYPE_DEFAULT } else { 0 };
        kinds & (kind & !CL_DEVICE_TYPE_DEFAULT | default) != 0
    });
    Some(Ok(wanted.map(|(_, (device, _))| *device).collect()))
}

/// Puts platforms in the order in which they are listed. `count` gives the number of a platform's
/// devices that are of some types.
pub fn sort<T>(entries: &mut [(T, &Candidate)], count: impl Fn(&T, cl_device_type) -> usize) {
    let group = |candidate: &Candidate| match candidate.source {
        Source::BuiltIn => Group::BuiltIn,
        Source::Variable("OCL_ICD_FILENAMES") => Group::Named,
        _ => Group::Discovered,
    };
    // Counting devices starts a vendor's runtime, so it is done only where it can change the order.
    // On Windows, the order of discovery is the user's preference among the adapters.
    let by_devices = env::var("OCL_ICD_PLATFORM_SORT").map_or(cfg!(unix), |value| value != "none")
        && entries.iter().filter(|(_, from)| group(from) == Group::Discovered).count() > 1;
    entries.sort_by_cached_key(|(platform, from)| {
        let kinds = [CL_DEVICE_TYPE_GPU, CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_ALL];
        let counted = by_devices && group(from) == Group::Discovered;
        let counts = counted.then(|| kinds.map(|kinds| count(platform, kinds)));
        (from.rules.order.unwrap_or(0), group(from), Reverse(counts))
    });
}

pub(crate) fn publish(mut entries: Vec<Entry<'_>>, filter: Option<&DeviceFilter>) {
    // SAFETY: platforms are never destroyed.
    sort(&mut entries, |platform, kinds| unsafe { icd::devices(&BASE, platform.id, kinds) }.len());
    let mut list = match filter {
        Some(filter) => filtered(entries, filter),
        None => List { shown: entries.into_iter().map(|it| it.0).collect(), ..List::default() },
    };
    let index = env::var("OCL_ICD_DEFAULT_PLATFORM").map_or(Some(0), |it| it.trim().parse().ok());
    list.default =
        index.and_then(|it: usize| list.shown.get(it)).map(|it| it.id).unwrap_or_default();
    let _ = LIST.set(Box::new(list));
}

/// A platform takes the place of its best device, and is hidden with its last.
fn filtered(entries: Vec<Entry<'_>>, filter: &DeviceFilter) -> List {
    let (mut list, mut ranked_platforms, mut index) = (List::default(), Vec::new(), 0);
    for (platform, from) in entries {
        let mut vendor_names = from.names();
        vendor_names.extend([CL_PLATFORM_NAME, CL_PLATFORM_VENDOR].map(|it| platform.text(it)));
        let mut ranked = Vec::new();
        // SAFETY: platforms and their devices are never destroyed.
        for device in unsafe { icd::devices(&BASE, platform.id, CL_DEVICE_TYPE_ALL) } {
            // SAFETY: as above.
            let (name, kinds) = unsafe { icd::describe(&BASE, device) };
            let facts = DeviceFacts {
                index,
                kind: kind_of(kinds),
                name,
                vendor_names: vendor_names.clone(),
            };
            let rank = filter.rank(&facts);
            tracing::debug!("device {index}, {}: rank {rank:?}", facts.name);
            ranked.extend(rank.map(|rank| (rank, (device, kinds))));
            index += 1;
        }
        ranked.sort_by_key(|(rank, _)| *rank);
        list.chosen.push((platform.id, ranked.iter().map(|(_, device)| *device).collect()));
        ranked_platforms.extend(ranked.first().map(|(rank, _)| (*rank, platform)));
    }
    ranked_platforms.sort_by_key(|(rank, _)| *rank);
    list.shown = ranked_platforms.into_iter().map(|(_, platform)| platform).collect();
    if list.shown.is_empty() && index > 0 {
        cloison_os::stderr::warn("CLOISON_DEVICES hides every device; `cloison doctor` lists them");
    }
    list
}

/// The one kind that a `cl_device_type` is filtered as.
pub fn kind_of(kinds: cl_device_type) -> DeviceKind {
    let named = [
        (CL_DEVICE_TYPE_GPU, DeviceKind::Gpu),
        (CL_DEVICE_TYPE_CPU, DeviceKind::Cpu),
        (CL_DEVICE_TYPE_ACCELERATOR, DeviceKind::Accelerator),
    ];
    named.into_iter().find(|(bit, _)| kinds & bit != 0).map_or(DeviceKind::Custom, |(_, kind)| kind)
}
