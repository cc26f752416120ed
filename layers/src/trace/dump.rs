//! Every program's source, options and log, written to a folder.

use crate::call::{Call, Outcome};
use crate::memory;
use crate::vendor::Info;
use cloison_api::*;
use cloison_os::stderr;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

pub struct Dump {
    folder: PathBuf,
    /// Each program's number, by its handle, and the last number given.
    numbers: Mutex<(FxHashMap<usize, u32>, u32)>,
}

impl Dump {
    pub fn new(folder: &Path) -> Option<Self> {
        let made = fs::create_dir_all(folder).and_then(|()| std::path::absolute(folder));
        let complain = |error: &_| {
            stderr::warn(format_args!("cannot dump programs to {}: {error}", folder.display()))
        };
        Some(Self { folder: made.inspect_err(complain).ok()?, numbers: Mutex::default() })
    }

    fn append(&self, program: usize, extension: &str, contents: &[u8]) {
        let Some(number) = self.numbers.lock().0.get(&program).copied() else { return };
        let path = self.path(number, extension);
        let file = File::options().create(true).append(true).open(&path);
        if let Err(error) = file.and_then(|mut file| file.write_all(contents)) {
            stderr::warn(format_args!("cannot write {}: {error}", path.display()));
        }
    }

    fn path(&self, number: u32, extension: &str) -> PathBuf {
        self.folder.join(format!("{}-{number:04}.{extension}", std::process::id()))
    }

    /// Numbers a new program, passing over files that an earlier process of the same id left.
    fn admit(&self, program: usize) {
        let (numbers, last) = &mut *self.numbers.lock();
        let is_taken = |number| {
            ["cl", "spv", "bin", "options"].iter().any(|it| self.path(number, it).exists())
        };
        *last = (*last + 1..).find(|&number| !is_taken(number)).unwrap_or(0);
        numbers.insert(program, *last);
    }

    fn append_options(&self, program: usize, call: &Call) {
        let options = memory::read_string(call.named("options")).unwrap_or_default();
        self.append(program, "options", &[&options[..], b"\n"].concat());
    }

    /// Options are written before the build, which may be the last thing that the process does.
    pub fn before(&self, call: &Call) {
        if matches!(call.function, Function::clBuildProgram | Function::clCompileProgram) {
            self.append_options(call.word(0), call);
        }
    }

    pub fn after(&self, call: &Call, outcome: Outcome) {
        use Function::*;
        let program = outcome.value;
        let bytes = |start, length| memory::read_array::<u8>(start, length).into_vec();
        let pieces = |name| {
            let lengths = memory::read_array::<usize>(call.named("lengths"), call.word(1));
            let starts = memory::read_array::<usize>(call.named(name), call.word(1)).into_iter();
            starts.enumerate().map(move |(index, start)| match lengths.get(index) {
                Some(&length @ 1..) => bytes(start, length),
                _ => memory::read_string(start).unwrap_or_default(),
            })
        };
        let (extension, contents) = match call.function {
            clBuildProgram | clCompileProgram => return self.append_logs(call.word(0), outcome),
            _ if program == 0 => return,
            clCreateProgramWithSource => ("cl", pieces("strings").flatten().collect()),
            clCreateProgramWithBinary => ("bin", pieces("binaries").next().unwrap_or_default()),
            clCreateProgramWithIL => ("spv", bytes(call.word(1), call.word(2))),
            clLinkProgram | clCreateProgramWithBuiltInKernels => {
                self.admit(program);
                self.append_options(program, call);
                return self.append_logs(program, outcome);
            }
            _ => return,
        };
        self.admit(program);
        self.append(program, extension, &contents);
    }

    fn append_logs(&self, program: usize, outcome: Outcome) {
        // After any other status, the handle may not be a program.
        let failures =
            [CL_BUILD_PROGRAM_FAILURE, CL_COMPILE_PROGRAM_FAILURE, CL_LINK_PROGRAM_FAILURE];
        if !outcome.succeeded() && !failures.contains(&outcome.status) {
            return;
        }
        for device in Info(Function::clGetProgramInfo, [program]).list(CL_PROGRAM_DEVICES) {
            let log =
                Info(Function::clGetProgramBuildInfo, [program, device]).text(CL_PROGRAM_BUILD_LOG);
            if let Some(log) = log.filter(|log| !log.trim().is_empty()) {
                self.append(program, "log", log.as_bytes());
            }
        }
    }
}
