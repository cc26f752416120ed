//! Whose code a frame is: the user's, that of a language's bindings, or a library's.

use super::Frame;
use cloison_config::{Libraries, Pattern};

/// The headers of the C++ bindings.
const HEADERS: [&str; 3] = ["CL/opencl.hpp", "CL/cl2.hpp", "CL/cl.hpp"];
/// Python's packages and extension modules through which programs call OpenCL.
const PACKAGES: [&str; 2] = ["/pyopencl/", "/pytools/"];
const GENERATED: [&str; 2] = ["<generated", "<pyopencl invoker"];
const EXTENSIONS: [&str; 4] = ["_cl.", "_ctypes.", "_cffi_backend.", "libffi"];

/// The modules of pyopencl whose functions take no source from their callers.
const PYOPENCL_OWN: [&str; 4] = ["array.py", "clmath.py", "clrandom.py", "bitonic_sort.py"];
/// Those that put a caller's expressions into their kernels.
const PYOPENCL_TEMPLATES: [&str; 3] = ["scan.py", "reduction.py", "algorithm.py"];
/// How a finding names the memory that those keep to themselves.
const PYOPENCL_SCRATCH: [&str; 2] = [" local variable '", " argument 'psc_"];

/// Libraries that run only their own kernels: the name, how the file's begins, and the namespace.
const NATIVE: [(&str, &str, &str); 4] = [
    ("CLBlast", "clblast", "clblast::"),
    ("clBLAS", "clblas.", "clblas"),
    ("clFFT", "clfft", "clfft"),
    ("ArrayFire", "afopencl", "arrayfire::"),
];

impl Frame {
    fn path(&self) -> String {
        self.file.as_deref().unwrap_or_default().replace('\\', "/")
    }

    fn module_begins(&self, start: &str) -> bool {
        let name = self.module.as_deref().unwrap_or_default().to_lowercase();
        name.starts_with(start) || name.strip_prefix("lib").is_some_and(|it| it.starts_with(start))
    }

    /// A template's name comes after its result, and other namespaces may follow among its arguments.
    fn is_in(&self, namespace: &str) -> bool {
        let signature = self.function.as_deref().unwrap_or_default();
        let name = signature.split(['<', '(']).next().and_then(|it| it.rsplit(' ').next());
        name.is_some_and(|it| it.starts_with(namespace))
    }

    pub(super) fn is_of_bindings(&self) -> bool {
        let path = self.path();
        self.is_in("cl::")
            || self.is_in("boost::compute::")
            || HEADERS.iter().any(|it| path.ends_with(it))
            || self.is_python() && self.is_in_package()
            || self.is_python() && GENERATED.iter().any(|it| path.starts_with(it))
            || EXTENSIONS.iter().any(|it| self.module_begins(it))
    }

    /// A checkout of pyopencl has its examples and tests in a folder of the same name.
    fn is_in_package(&self) -> bool {
        let path = self.path();
        let folder = &path[..path.rfind('/').map_or(0, |at| at + 1)];
        PACKAGES.iter().any(|it| folder.ends_with(it))
    }

    fn matches(&self, pattern: &Pattern) -> bool {
        [&self.function, &self.file, &self.module]
            .into_iter()
            .flatten()
            .any(|it| pattern.matches(it))
    }
}

/// The library whose own kernel these frames, innermost first, build or launch. Where the user
/// has given it some of the source, the finding's `message` tells whose memory is at stake.
pub fn library_behind(frames: &[Frame], wanted: &Libraries, message: &str) -> Option<String> {
    let further = match wanted {
        Libraries::None => return None,
        Libraries::Known => &[][..],
        Libraries::KnownAnd(further) => further,
    };
    let (bindings, callers) =
        frames.split_at(frames.iter().take_while(|it| it.is_of_bindings()).count());
    let entry = bindings.iter().rev().find_map(|it| {
        Some(it.path().rsplit_once("/pyopencl/")?.1.to_owned()).filter(|_| it.is_python())
    });
    let is_scratch = PYOPENCL_SCRATCH.iter().any(|it| message.contains(it));
    if entry.is_some_and(|it| {
        PYOPENCL_OWN.contains(&&*it) || is_scratch && PYOPENCL_TEMPLATES.contains(&&*it)
    }) {
        return Some("pyopencl".into());
    }
    let caller = callers.first()?;
    let native = NATIVE.iter().find(|it| caller.module_begins(it.1) || caller.is_in(it.2));
    let known = native.map(|it| it.0).or_else(|| is_opencvs_own(callers).then_some("OpenCV"));
    known
        .map(str::to_owned)
        .or_else(|| Some(further.iter().find(|it| caller.matches(it))?.to_string()))
}

/// A user's source goes no further into OpenCV than `cv::ocl`, which is in its core.
fn is_opencvs_own(frames: &[Frame]) -> bool {
    let is_its_module = |it: &Frame| it.module_begins("opencv_") || it.module_begins("cv2.");
    let mut inside = frames.iter().take_while(|it| is_its_module(it) || it.is_in("cv::"));
    inside.any(|it| {
        let has_ocl = it.module_begins("opencv_core") || it.module_begins("opencv_world");
        is_its_module(it) && !has_ocl || it.is_in("cv::") && !it.is_in("cv::ocl::")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const USERS: &str = "at offset 0 of argument 'a'";
    const SCRATCH: [&str; 2] =
        ["at offset 0 of argument 'psc_sums'", "it comes from local variable 'k.flags'"];

    /// Each frame is a Python file, or a function and its module.
    fn library(stack: &[&str], message: &str) -> Option<String> {
        let frame = |text: &&str| match text.split_once(" in ") {
            Some((function, module)) => Frame {
                function: Some(function.into()),
                module: Some(module.into()),
                ..Frame::default()
            },
            None => Frame { file: Some(text.to_string()), line: Some(1), ..Frame::default() },
        };
        library_behind(&stack.iter().map(frame).collect::<Vec<_>>(), &Libraries::Known, message)
    }

    #[test]
    fn a_kernel_is_pyopencls_if_the_user_gave_it_no_source() {
        let called_by = |files: &[&str], message| {
            let inner = ["? in _cl.cpython-311.so", "<generated: 'pyopencl invoker'>"];
            library(&[&inner, files, &["/work/pyopencl/examples/a.py"]].concat(), message)
        };
        let (scan, array) = ("/site/pyopencl/scan.py", "/site/pyopencl/array.py");
        assert_eq!(called_by(&[scan, array], USERS).as_deref(), Some("pyopencl"));
        for message in SCRATCH {
            assert_eq!(called_by(&[scan], message).as_deref(), Some("pyopencl"));
        }
        assert_eq!(called_by(&[scan], USERS), None);
        assert_eq!(called_by(&[], SCRATCH[0]), None);
        assert_eq!(called_by(&["/work/array.py"], USERS), None);
    }

    #[test]
    fn a_kernel_is_opencvs_unless_the_user_ran_it() {
        let (run, main) = ("cv::ocl::Kernel::run(int) in libopencv_core.so.406", "main in app");
        assert_eq!(library(&["? in libopencv_core.so.406", run, main], USERS), None);
        for entry in ["cv::add(int) in libopencv_core.so.406", "? in libopencv_imgproc.so.406"] {
            assert_eq!(library(&[run, entry, main], USERS).as_deref(), Some("OpenCV"));
        }
        assert_eq!(library(&["void run<cv::Mat>(clblast::Layout) in app", main], USERS), None);
    }
}
