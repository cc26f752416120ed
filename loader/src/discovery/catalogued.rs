//! The vendors and layers that are installed on Windows.

use std::path::PathBuf;

use cloison_os::catalogue::{Catalogue, Device, Value};

const VENDORS_KEY: &str = r"SOFTWARE\Khronos\OpenCL\Vendors";
const LAYERS_KEY: &str = r"SOFTWARE\Khronos\OpenCL\Layers";
const MAPPING_LAYERS: &str = "Microsoft.D3DMappingLayers_8wekyb3d8bbwe";
const SOFTWARE_COMPONENT: &str = "{5c4c3332-344d-483c-8739-259e934c9cc8}";

const ADAPTER: &str = "a graphics adapter's driver";
const DISPLAY: &str = "a display device's driver";
const PACKAGE: &str = "Microsoft's compatibility pack";
const REGISTRY: &str = r"HKLM\SOFTWARE\Khronos\OpenCL\Vendors";

/// Each library once, with where it was first found, in the Khronos loader's order.
pub fn vendors(machine: &impl Catalogue) -> Vec<(&'static str, PathBuf)> {
    let value = if machine.is_wow64() { "OpenCLDriverNameWow" } else { "OpenCLDriverName" };
    let displays = machine.display_devices(value);
    let packages = machine.package_folders(MAPPING_LAYERS).into_iter();
    let registered = machine.machine_values(VENDORS_KEY).into_iter();
    let sources: [(_, Vec<PathBuf>); 4] = [
        (ADAPTER, of_adapters(machine, value)),
        (DISPLAY, displays.iter().filter_map(of_display).collect()),
        (PACKAGE, packages.take(1).map(of_package).collect()),
        (
            REGISTRY,
            registered.filter(|it| it.1 == Value::Number(0)).map(|it| it.0.into()).collect(),
        ),
    ];
    let mut found: Vec<(_, PathBuf)> = Vec::new();
    for (source, libraries) in sources {
        for library in libraries {
            let is_listed =
                found.iter().any(|(_, it)| it.as_os_str().eq_ignore_ascii_case(&library));
            if !is_listed && !library.as_os_str().is_empty() {
                found.push((source, library));
            }
        }
    }
    found
}

fn library(value: &Value) -> Option<PathBuf> {
    match value {
        Value::Text(path) if !path.is_empty() => Some(path.into()),
        _ => None,
    }
}

/// DXGI puts first the adapter that the user has chosen for this program.
fn of_adapters(machine: &impl Catalogue, value: &str) -> Vec<PathBuf> {
    let adapters = machine.kernel_adapters(value).into_iter();
    let mut drivers: Vec<_> = adapters.filter_map(|(id, it)| Some((id, library(&it)?))).collect();
    if drivers.iter().any(|(_, library)| *library != drivers[0].1) {
        let order = machine.preferred_adapters();
        drivers.sort_by_key(|(id, _)| order.iter().position(|it| it == id).unwrap_or(order.len()));
    }
    drivers.into_iter().map(|(_, library)| library).collect()
}

fn of_display(display: &Device) -> Option<PathBuf> {
    let is_component = |it: &&Device| it.class.eq_ignore_ascii_case(SOFTWARE_COMPONENT);
    let components = display.children.iter().filter(is_component).filter(|it| is_usable(it));
    let mut places = [display].into_iter().chain(components);
    places.find_map(|it| library(&it.value)).filter(|_| is_usable(display))
}

/// Until a restart, an updated library would meet the kernel driver of the release before.
fn is_usable(device: &Device) -> bool {
    const DN_NEED_RESTART: u32 = 0x100;
    const DN_HAS_PROBLEM: u32 = 0x400;
    const CM_PROB_NEED_RESTART: u32 = 14;
    device.status.is_some_and(|(flags, problem)| {
        flags & DN_NEED_RESTART == 0
            && (flags & DN_HAS_PROBLEM == 0 || problem != CM_PROB_NEED_RESTART)
    })
}

fn of_package(folder: PathBuf) -> PathBuf {
    let architecture = match std::env::consts::ARCH {
        "x86_64" => "x64",
        "aarch64" => "arm64",
        other => other,
    };
    folder.join(architecture).join("OpenCLOn12.dll")
}

/// Innermost first.
pub fn layers(machine: &impl Catalogue) -> Vec<PathBuf> {
    let ranked = |(name, value): (String, Value)| match value {
        Value::Number(priority) if !name.is_empty() => Some((priority, name)),
        _ => None,
    };
    let mut layers: Vec<_> =
        machine.machine_values(LAYERS_KEY).into_iter().filter_map(ranked).collect();
    layers.sort_by_key(|(priority, _)| *priority);
    layers.into_iter().map(|(_, name)| name.into()).collect()
}

#[cfg(test)]
mod tests {
    use cloison_os::catalogue::Luid;

    use super::*;

    /// A text that is `NAME` here is read as `NAME.dll`, or as `NAME32.dll` by a 32-bit program.
    #[derive(Default)]
    struct Fake {
        is_wow64: bool,
        adapters: Vec<(u32, &'static str)>,
        /// `None` where DXGI must not be asked.
        preferred: Option<Vec<u32>>,
        displays: Vec<Device>,
        packages: Vec<&'static str>,
        values: Vec<(&'static str, &'static str, Value)>,
    }

    impl Catalogue for Fake {
        fn is_wow64(&self) -> bool {
            self.is_wow64
        }

        fn kernel_adapters(&self, value: &str) -> Vec<(Luid, Value)> {
            let read = |name| match (name, value) {
                ("", _) => Value::None,
                (_, "OpenCLDriverName") => text(&format!("{name}.dll")),
                (_, "OpenCLDriverNameWow") => text(&format!("{name}32.dll")),
                _ => Value::None,
            };
            self.adapters.iter().map(|&(id, name)| ((0, id), read(name))).collect()
        }

        fn preferred_adapters(&self) -> Vec<Luid> {
            self.preferred.as_ref().expect("no need for DXGI").iter().map(|&id| (0, id)).collect()
        }

        fn display_devices(&self, _: &str) -> Vec<Device> {
            self.displays.clone()
        }

        fn package_folders(&self, family: &str) -> Vec<PathBuf> {
            assert_eq!(family, "Microsoft.D3DMappingLayers_8wekyb3d8bbwe");
            self.packages.iter().map(PathBuf::from).collect()
        }

        fn machine_values(&self, key: &str) -> Vec<(String, Value)> {
            let below = key.strip_prefix(r"SOFTWARE\Khronos\OpenCL\");
            let values = self.values.iter().filter(|it| Some(it.0) == below);
            values.map(|(_, name, value)| (name.to_string(), value.clone())).collect()
        }
    }

    fn text(text: &str) -> Value {
        Value::Text(text.into())
    }

    fn device(library: &str, children: Vec<Device>) -> Device {
        let class = SOFTWARE_COMPONENT.to_uppercase();
        Device { class, status: Some((0xA, 0)), value: text(library), children }
    }

    fn names(machine: &Fake) -> Vec<String> {
        let name = |(_, path): (_, PathBuf)| path.file_name().unwrap().display().to_string();
        vendors(machine).into_iter().map(name).collect()
    }

    #[test]
    fn all_four_sources_count_and_each_library_once() {
        let machine = Fake {
            adapters: vec![(1, "gpu")],
            displays: vec![device("GPU.DLL", vec![]), device("old.dll", vec![])],
            packages: vec!["pack", "older"],
            values: vec![
                ("Vendors", "cpu.dll", Value::Number(0)),
                ("Vendors", "off.dll", Value::Number(1)),
                ("Vendors", "text.dll", text("0")),
                ("Vendors", "", Value::Number(0)),
                ("Vendors", "old.dll", Value::Number(0)),
                ("Layers", "layer.dll", Value::Number(0)),
            ],
            ..Fake::default()
        };
        assert_eq!(names(&machine), ["gpu.dll", "old.dll", "OpenCLOn12.dll", "cpu.dll"]);
        let (sources, paths): (Vec<_>, Vec<_>) = vendors(&machine).into_iter().unzip();
        assert_eq!(sources, [ADAPTER, DISPLAY, PACKAGE, REGISTRY]);
        let folder = if cfg!(target_arch = "aarch64") { "pack/arm64" } else { "pack/x64" };
        assert_eq!(paths[2].parent(), Some(folder.as_ref()));
    }

    #[test]
    fn adapters_follow_dxgi_and_those_that_it_lacks_come_last() {
        let adapters = vec![(1, "compute"), (2, "integrated"), (3, ""), (4, "discrete")];
        let mut machine = Fake { adapters, preferred: Some(vec![4, 3, 2]), ..Fake::default() };
        assert_eq!(names(&machine), ["discrete.dll", "integrated.dll", "compute.dll"]);
        machine.preferred = Some(Vec::new());
        assert_eq!(names(&machine), ["compute.dll", "integrated.dll", "discrete.dll"]);
    }

    #[test]
    fn dxgi_is_not_asked_about_one_driver() {
        let machine = Fake { adapters: vec![(1, "gpu"), (2, "gpu"), (3, "")], ..Fake::default() };
        assert_eq!(names(&machine), ["gpu.dll"]);
    }

    #[test]
    fn a_32_bit_program_gets_the_32_bit_library() {
        let machine = Fake { is_wow64: true, adapters: vec![(1, "gpu")], ..Fake::default() };
        assert_eq!(names(&machine), ["gpu32.dll"]);
    }

    #[test]
    fn a_display_without_a_library_has_that_of_its_first_usable_component() {
        let children = vec![
            Device {
                class: "{4d36e96e-e325-11ce-bfc1-08002be10318}".into(),
                ..device("monitor.dll", vec![])
            },
            Device { status: Some((0x100, 0)), ..device("updated.dll", vec![]) },
            Device { value: Value::Template("%X%.dll".into()), ..device("", vec![]) },
            device("component.dll", vec![]),
            device("second.dll", vec![]),
        ];
        let displays =
            vec![device("", children), device("own.dll", vec![device("child.dll", vec![])])];
        assert_eq!(names(&Fake { displays, ..Fake::default() }), ["component.dll", "own.dll"]);
    }

    #[test]
    fn displays_that_await_a_restart_are_skipped_with_their_components() {
        let with =
            |status, name| Device { status, ..device(name, vec![device("child.dll", vec![])]) };
        let displays = vec![
            with(Some((0x100, 0)), ""),
            with(Some((0x400, 14)), "stopped.dll"),
            with(None, "unknown.dll"),
            with(Some((0x400, 22)), "other-problem.dll"),
            with(Some((0, 14)), "stale-number.dll"),
        ];
        let found = names(&Fake { displays, ..Fake::default() });
        assert_eq!(found, ["other-problem.dll", "stale-number.dll"]);
    }

    #[test]
    fn layers_go_by_ascending_priority() {
        let values = vec![
            ("Layers", "outer.dll", Value::Number(10)),
            ("Layers", "text.dll", text("1")),
            ("Layers", "inner.dll", Value::Number(2)),
            ("Vendors", "cpu.dll", Value::Number(0)),
        ];
        assert_eq!(
            layers(&Fake { values, ..Fake::default() }),
            ["inner.dll", "outer.dll"].map(PathBuf::from)
        );
    }
}
