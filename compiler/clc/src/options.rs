//! The options of `clBuildProgram`, `clCompileProgram` and `clLinkProgram`.

use std::fmt;

/// A version of OpenCL C; its number is that of `__OPENCL_C_VERSION__`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Version {
    V1_0 = 100,
    V1_1 = 110,
    #[default]
    V1_2 = 120,
    V2_0 = 200,
    V3_0 = 300,
    V3_1 = 310,
}

/// What a compilation is for, which decides the functions that are lowered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Mode {
    /// Kernels and what they reach. A function that is used but not defined is an error.
    #[default]
    Executable,
    /// For a later link: every external definition too, and the undefined are imports.
    Object,
}

/// A `-D` or `-U` option.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum MacroOption {
    /// `NAME`, `NAME=text` or `NAME(x)=text`.
    Define(String),
    Undefine(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Options {
    /// Set by the caller; no option changes it.
    pub mode: Mode,
    /// Set by the caller: what diagnostics call the source, instead of `<source>`.
    pub file_name: Option<String>,
    pub version: Version,
    pub macros: Vec<MacroOption>,
    pub include_dirs: Vec<String>,
    /// `-include`: files read before the source.
    pub forced_includes: Vec<String>,
    pub single_precision_constant: bool,
    pub denorms_are_zero: bool,
    pub correctly_rounded_divide_sqrt: bool,
    pub opt_disable: bool,
    pub mad_enable: bool,
    pub no_signed_zeros: bool,
    pub unsafe_math: bool,
    pub finite_math: bool,
    pub fast_relaxed_math: bool,
    pub uniform_work_group_size: bool,
    pub kernel_arg_info: bool,
    pub debug_info: bool,
    pub no_warnings: bool,
    pub warnings_are_errors: bool,
    /// Only from [`Options::parse_link`].
    pub create_library: bool,
    /// Only from [`Options::parse_link`].
    pub enable_link_options: bool,
}

/// Why an options string was refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OptionError(String);

impl fmt::Display for OptionError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for OptionError {}

impl Options {
    /// Reads the options of a build or a compilation.
    pub fn parse(text: &str) -> Result<Self, OptionError> {
        let mut options = Self::default();
        let mut words = split(text)?.into_iter();
        while let Some(word) = words.next() {
            let mut value = |flag: &str| match &word[flag.len()..] {
                "" => words.next().ok_or_else(|| OptionError(format!("'{flag}' needs a value"))),
                attached => Ok(attached.to_owned()),
            };
            if word.starts_with("-D") {
                options.macros.push(MacroOption::Define(value("-D")?));
            } else if word.starts_with("-U") {
                options.macros.push(MacroOption::Undefine(value("-U")?));
            } else if word.starts_with("-I") {
                options.include_dirs.push(value("-I")?);
            } else if word == "-include" {
                options.forced_includes.push(value("-include")?);
            } else if let Some(name) = word.strip_prefix("-cl-std=") {
                options.version = parse_version(name)?;
            } else if !options.set_math_flag(&word) && !options.set_compile_flag(&word) {
                return Err(OptionError(format!("unknown build option '{word}'")));
            }
        }
        Ok(options)
    }

    /// Reads the options of a link.
    pub fn parse_link(text: &str) -> Result<Self, OptionError> {
        let mut options = Self::default();
        for word in split(text)? {
            match &*word {
                "-create-library" => options.create_library = true,
                "-enable-link-options" => options.enable_link_options = true,
                "-cl-kernel-arg-info" => options.kernel_arg_info = true,
                "-g" => options.debug_info = true,
                _ if options.set_math_flag(&word) => {}
                _ => return Err(OptionError(format!("unknown link option '{word}'"))),
            }
        }
        if options.enable_link_options && !options.create_library {
            return Err(OptionError("'-enable-link-options' needs '-create-library'".into()));
        }
        Ok(options)
    }

    fn set_math_flag(&mut self, word: &str) -> bool {
        match word {
            "-cl-denorms-are-zero" => self.denorms_are_zero = true,
            "-cl-no-signed-zeros" | "-cl-no-signed-zeroes" => self.no_signed_zeros = true,
            "-cl-finite-math-only" => self.finite_math = true,
            "-cl-unsafe-math-optimizations" => {
                (self.unsafe_math, self.no_signed_zeros, self.mad_enable) = (true, true, true)
            }
            "-cl-fast-relaxed-math" => {
                (self.fast_relaxed_math, self.finite_math) = (true, true);
                self.set_math_flag("-cl-unsafe-math-optimizations");
            }
            "-cl-no-subgroup-ifp" => {}
            _ => return false,
        }
        true
    }

    fn set_compile_flag(&mut self, word: &str) -> bool {
        match word {
            "-cl-single-precision-constant" => self.single_precision_constant = true,
            "-cl-fp32-correctly-rounded-divide-sqrt" => self.correctly_rounded_divide_sqrt = true,
            "-cl-opt-disable" => self.opt_disable = true,
            "-cl-mad-enable" => self.mad_enable = true,
            "-cl-uniform-work-group-size" => self.uniform_work_group_size = true,
            "-cl-kernel-arg-info" => self.kernel_arg_info = true,
            "-g" => self.debug_info = true,
            "-w" => self.no_warnings = true,
            "-Werror" => self.warnings_are_errors = true,
            // Permissions and hints that change no result.
            "-cl-strict-aliasing" | "-O0" | "-O1" | "-O2" | "-O3" | "-Wall" | "-Wextra" => {}
            _ => return word.starts_with("-Wno-"),
        }
        true
    }
}

fn parse_version(name: &str) -> Result<Version, OptionError> {
    Ok(match &*name.to_ascii_uppercase() {
        "CL" | "CL1.0" => Version::V1_0,
        "CL1.1" => Version::V1_1,
        "CL1.2" => Version::V1_2,
        "CL2.0" => Version::V2_0,
        "CL3.0" => Version::V3_0,
        "CL3.1" => Version::V3_1,
        _ => return Err(OptionError(format!("unknown language version '-cl-std={name}'"))),
    })
}

/// Splits at white space. Quotes group and are dropped, `\"` is a quotation mark and `\ ` a
/// space; other backslashes stay, since Windows paths are full of them.
fn split(text: &str) -> Result<Vec<String>, OptionError> {
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    let mut quoted = false;
    let mut chars = text.trim_end_matches('\0').chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '"' => {
                quoted = !quoted;
                word.get_or_insert_default();
            }
            '\\' => {
                let escaped = chars.next_if(|&next| next == '"' || (next == ' ' && !quoted));
                word.get_or_insert_default().push(escaped.unwrap_or(c));
            }
            _ if c.is_ascii_whitespace() && !quoted => words.extend(word.take()),
            _ => word.get_or_insert_default().push(c),
        }
    }
    if quoted {
        return Err(OptionError("the options lack a closing quotation mark".into()));
    }
    words.extend(word);
    Ok(words)
}
