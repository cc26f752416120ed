use cloison_tests::Target::Arm;

use super::*;

#[test]
fn the_runtime_works() {
    runtime_works(Arm);
}

#[test]
fn the_device_lives_with_signals_exits_and_small_stacks() {
    // The emulator has a thread of its own, and aborts when a forked child starts one.
    let wanted =
        |case: &str| !["no_thread", "idle", "fork", "children"].iter().any(|it| case.contains(it));
    device_cases(Arm, "device/process.c", wanted, |run| run);
}

#[test]
fn results_are_the_hosts_even_on_the_first_armv8_processors() {
    for backend in ["cranelift", "llvm"] {
        results_are_the_hosts(Arm, |run| {
            run.env("CLOISON_BACKEND", backend).env("QEMU_CPU", "cortex-a53")
        });
    }
}

/// The dynamic linker uses the rest of its last page, which the emulator maps only up to 4 KiB.
fn linker_with_a_whole_last_page() -> Vec<u8> {
    const FIRST_SEGMENT: usize = 64;
    const SEGMENT_BYTES: usize = 56;
    const MEMORY_SIZE: usize = 40;
    const WRITABLE_LOAD: [u8; 8] = [1, 0, 0, 0, 6, 0, 0, 0];
    let mut file = fs::read("/usr/aarch64-linux-gnu/lib/ld-linux-aarch64.so.1").unwrap();
    let mut segments = file[FIRST_SEGMENT..].chunks_mut(SEGMENT_BYTES);
    let data = segments.find(|segment| segment.starts_with(&WRITABLE_LOAD)).unwrap();
    let size = data[MEMORY_SIZE..].first_chunk_mut().unwrap();
    *size = (u64::from_le_bytes(*size) + (64 << 10)).to_le_bytes();
    file
}

#[test]
fn pages_may_have_64_kib() {
    let sandbox = Sandbox::for_target(Arm);
    sandbox.write("ld.so", linker_with_a_whole_last_page());
    let run = |file| {
        let client = build(Arm, file)
            .arg("-Wno-use-after-free")
            .arg("-O0")
            .arg("-Wl,--dynamic-linker=./ld.so");
        sandbox.command(client.finish()).env("QEMU_PAGESIZE", "65536")
    };
    for backend in ["cranelift", "llvm"] {
        let run = run("compiler/run_kernel.c").arg(source("compiler/format-1.bin"));
        let mut run = run.args(["global=4", "local=4", "words=4"]).env("CLOISON_BACKEND", backend);
        assert_eq!(run.succeeds_quietly(), SAMPLE_OUTPUT);
    }
    let faulty = run("validation/misuse.c").args(["copy_host_ptr_into_unmapped", "bad"]);
    let outcome = faulty.env("CLOISON_VALIDATE", "1").succeeds();
    assert!(outcome.stderr.contains("error[hostmem/"), "{outcome}");
}

#[test]
fn functions_match_their_definitions() {
    identities_hold(Arm, "cranelift");
    identities_hold(Arm, "llvm");
}

#[test]
fn maths_is_within_its_limits() {
    for function in ["sin", "exp", "log", "pow", "sqrt", "fma", "rint", "fmin", "fmod"] {
        built_ins_pass(Arm, "cranelift", "maths", &["64", "4", function]);
    }
}

/// The emulator runs with the host's strong ordering, so only the instructions can show this.
#[test]
fn atomics_and_fences_order_memory() {
    let sandbox = Sandbox::for_target(Arm);
    for (statement, instruction) in [
        ("*p = atomic_load_explicit(a, memory_order_acquire)", "ldar"),
        ("atomic_store_explicit(a, *p, memory_order_release)", "stlr"),
        ("*p = atomic_fetch_add(a, 1)", "ldaxr"),
        ("p[0] = 1; mem_fence(CLK_GLOBAL_MEM_FENCE); p[1] = 2", "dmb"),
        ("p[0] = 1; write_mem_fence(CLK_GLOBAL_MEM_FENCE); p[1] = 2", "dmb"),
    ] {
        sandbox.write(
            "k.cl",
            format!("kernel void k(global atomic_int *a, global int *p) {{ {statement}; }}"),
        );
        let options = ["cc", "k.cl", "--options=-cl-std=CL3.0", "--emit=asm"];
        let code = |backend| {
            sandbox.cloison().args(options).args(["--backend", backend]).succeeds_quietly()
        };
        let (cranelift, llvm) = (code("cranelift"), code("llvm"));
        // Cranelift lists its loop of exclusive accesses as one instruction.
        let is_loop = instruction == "ldaxr" && cranelift.contains("atomic_rmw_loop");
        assert!(is_loop || cranelift.contains(instruction), "{statement}: {cranelift}");
        assert!(llvm.contains(instruction), "{statement}: {llvm}");
    }
}

#[test]
fn bugs_with_memory_threads_and_kernels_are_diagnosed() {
    diagnoses(Arm, "validation/memory.c", |_, id| id.starts_with("hostmem"), |run| run);
    // Telling a deadlock needs the system calls of threads, which are the emulator's.
    diagnoses(Arm, "validation/threads.c", |_, id| id != "thread/deadlock", |run| run);
    diagnoses(Arm, "validation/kernels.c", |_, id| id.starts_with("kernel"), |run| run);
}

#[test]
fn a_finding_has_its_lines() {
    a_use_after_release_has_its_lines(Arm);
}

#[test]
fn a_vendor_is_probed_and_runs_in_a_host_process() {
    let sandbox = Sandbox::for_target(Arm).with_vendor("other", "./libother.so");
    sandbox.write("libother.so", fs::read(Arm.dist().join("lib/libcloison_icd.so")).unwrap());
    sandbox.write("k.cl", "kernel void k(global uint *out) { *out = 42; }");
    for isolate in ["none", "all"] {
        let run = run_kernel(&sandbox).arg("k.cl").env("CLOISON_CPU", "off");
        let mut run = run.env("CLOISON_ISOLATE", isolate).env("CLOISON_PROBE_TIMEOUT", "600");
        assert_eq!(run.succeeds_quietly(), "42\n");
    }
}
