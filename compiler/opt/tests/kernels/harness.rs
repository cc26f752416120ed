use cloison_ir::interpret::{Arg, Code, Machine, NdRange};
use cloison_ir::{Function, Module, Op, verify};
use cloison_opt::{Axis, Geometry, Lowered, Prepared, Profile, Target};

const WORDS: usize = 1 << 13;
const N: i32 = 100;

const AVX2: Target = Target {
    vector_bits: 256,
    fma: true,
    masked_memory: true,
    masked_gathers: false,
    registers: 16,
    thorough: true,
};
const TARGETS: [Target; 4] = [
    AVX2,
    Target { vector_bits: 0, masked_memory: false, ..AVX2 },
    Target { vector_bits: 128, masked_memory: false, thorough: false, ..AVX2 },
    Target { vector_bits: 512, masked_gathers: true, registers: 32, ..AVX2 },
];

pub fn compile(source: &str) -> Module {
    compile_with(source, "")
}

pub fn compile_with(source: &str, options: &str) -> Module {
    let options = cloison_clc::Options::parse(options).unwrap();
    let output = cloison_clc::compile(
        source.as_bytes(),
        &options,
        &cloison_clc::NoIncludes,
        &cloison_builtins::Library,
    );
    let log = output.log();
    let mut module = output.module.expect(&log);
    cloison_builtins::resolve(&mut module, Default::default()).unwrap();
    module
}

/// The body of a kernel with the arguments `in`, `out` and `n`, and the ids `i` and `l`.
pub struct Case {
    module: Module,
    pub prepared: Prepared,
    pub range: NdRange,
    pub largest_buffer: u64,
    /// `in` and `out` are one buffer.
    pub overlaps: bool,
    pub profile: Profile,
    /// Overrules the cost model.
    pub gang: Option<[u8; 3]>,
}

impl Case {
    pub fn new(body: &str) -> Self {
        Self::with_functions("", body)
    }

    /// `functions` come before the kernel, and `CALLED` keeps one out of line.
    pub fn with_functions(functions: &str, body: &str) -> Self {
        let module = compile(&format!(
            "#define CALLED __attribute__((noinline))\n{functions}
             kernel void run(global int *in, global int *out, int n) {{
                 int i = get_global_id(0), l = get_local_id(0); {body} }}"
        ));
        let prepared = cloison_opt::prepare(&module, &module.kernels[0], &[]).unwrap();
        verify::function(&prepared.function).unwrap();
        Self {
            module,
            prepared,
            range: NdRange::linear(192, 64),
            largest_buffer: 1 << 20,
            overlaps: false,
            profile: Profile::default(),
            gang: None,
        }
    }

    pub fn axis(&self) -> Axis {
        cloison_opt::axis(&self.prepared.facts, self.range.global_size, self.range.local_size)
    }

    fn turned(&self) -> NdRange {
        let NdRange { dimensions, global_size, local_size, offset } = self.range;
        let [global_size, local_size, offset] =
            [global_size, local_size, offset].map(|it| self.axis().turn(it));
        NdRange { dimensions, global_size, local_size, offset }
    }

    fn lower(&self, target: &Target, local_size: [u64; 3]) -> Lowered {
        let geometry = Geometry {
            axis: self.axis(),
            local_size,
            share: self.turned().global_size[0],
            largest_id: self.range.offset[0] + self.range.global_size[0],
            largest_buffer: self.largest_buffer,
            distinct_buffers: !self.overlaps,
        };
        let mut key = self.prepared.variant_key(target, &geometry);
        key.gang = self.gang;
        let lowered = self.prepared.lower_with(target, &key, &self.profile);
        lowered.unit().functions().try_for_each(verify::function).unwrap();
        lowered
    }

    fn run(&self, target: Option<&Target>) -> Vec<u8> {
        let mut machine = Machine::new(&self.module).unwrap();
        machine.fuses = true;
        let words =
            (0..WORDS as u32).flat_map(|at| (at.wrapping_mul(2_654_435_761) >> 22).to_le_bytes());
        let input = machine.memory.allocate(words.collect::<Vec<_>>());
        let output =
            if self.overlaps { input } else { machine.memory.allocate(vec![0; 4 * WORDS]) };
        let before = machine.memory.contents(output).to_vec();
        let args =
            [Arg::address(input), Arg::address(output), Arg::Bytes(N.to_le_bytes().to_vec())];
        let kernel = &self.module.kernels[0];
        let code = |target, size| {
            let Lowered { function, callees, private, .. } = self.lower(target, size);
            Code {
                function,
                callees,
                local_bytes: self.prepared.facts.local_bytes,
                private_bytes: private.bytes(size),
            }
        };
        match target {
            Some(target) => {
                machine.run_lowered(kernel, &args, &self.turned(), |size| code(target, size))
            }
            None => machine.run_kernel(kernel, &args, &self.range),
        }
        .unwrap_or_else(|error| panic!("{target:?}: {error}"));
        assert!(machine.memory.contents(output) != before, "the case writes nothing");
        machine.memory.contents(output).to_vec()
    }

    /// Checks that every target computes what the source does, and gives the code for AVX2.
    pub fn check(&self) -> Lowered {
        self.check_against(self)
    }

    /// The same, with the code for AVX-512.
    pub fn check_widest(&self) -> Lowered {
        self.check();
        self.lower(&TARGETS[TARGETS.len() - 1], self.turned().local_size)
    }

    /// For a source that is undefined, and so has no meaning in the interpreter.
    pub fn check_against(&self, reference: &Self) -> Lowered {
        let expected = reference.run(None);
        for target in &TARGETS {
            assert!(self.run(Some(target)) == expected, "wrong result for {target:?}");
        }
        self.lower(&AVX2, self.turned().local_size)
    }
}

/// The instructions outside cold blocks for which `matches(operation, lanes)` holds.
pub fn count(func: &Function, matches: impl Fn(Op, u8) -> bool) -> usize {
    let hot = func.blocks.items().iter().filter(|block| !block.cold).flat_map(|block| &block.insts);
    hot.filter(|&&inst| matches(func.op(inst), func.ty(inst).lanes)).count()
}

pub fn is_gather(op: Op, _: u8) -> bool {
    matches!(op, Op::Gather { .. } | Op::Scatter { .. })
}

pub fn is_mask(op: Op, _: u8) -> bool {
    matches!(op, Op::MaskBits | Op::MaskedLoad(_) | Op::MaskedStore(_))
}

pub fn is_wide_load(op: Op, lanes: u8) -> bool {
    matches!(op, Op::Load(_) | Op::MaskedLoad(_)) && lanes == 8
}

/// Whole vectors move, with no masks and no gathers.
#[track_caller]
pub fn assert_plain(Lowered { function, .. }: &Lowered) {
    assert!(count(function, is_wide_load) > 0, "{function}");
    assert_eq!((count(function, is_mask), count(function, is_gather)), (0, 0), "{function}");
}

#[track_caller]
pub fn assert_remark(lowered: &Lowered, text: &str) {
    assert!(lowered.remarks.iter().any(|it| it.message.contains(text)), "{:?}", lowered.remarks);
}
