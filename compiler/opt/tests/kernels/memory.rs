//! The forms that loads, stores and atomics take.

use cloison_ir::interpret::NdRange;
use cloison_ir::{Op, Space};

use crate::harness::*;

#[test]
fn reversed_and_interleaved_accesses_become_shuffles() {
    assert_plain(
        &Case::new("out[400 - i] = in[300 - i] * in[2 * i + 1] / 3 + in[3 * i] / 5;").check(),
    );
}

#[test]
fn short_runs_of_adjacent_work_items_move_together() {
    let moves = [
        "out[(i >> 2) * 9 + (i & 3)] = in[i / 4 * 7 + i % 4] + in[i >> 2];",
        // These look like runs, and are none.
        "int j = i + n / 50; out[(j >> 2) * 9 + (j & 3)] = in[(j >> 2) * 7 + (j & 3)] + in[j >> 2];",
    ];
    for body in moves {
        let mut case = Case::new(&format!("out[4000 + i] = 1; {body}"));
        case.gang = Some([8, 2, 1]);
        let function = case.check().function;
        assert_eq!(count(&function, is_gather), 0, "{function}");
    }
}

#[test]
fn a_clamped_index_is_adjacent_under_a_mask() {
    let body = "out[4000 + i] = 1;
                if (in[i] & 3) out[min(i, n + 91)] = in[max(i - 1, 0)] + in[min(i - 2u, 150u)];";
    let mut case = Case::new(body);
    case.gang = Some([8, 2, 1]);
    let function = case.check().function;
    assert_eq!(count(&function, is_gather), 0, "{function}");
}

#[test]
fn one_work_item_of_a_row_stores_to_an_address_that_all_share() {
    let body = "int y = get_global_id(1), x = in[i + 64 * y]; out[40 + y] = x;
                if (x % 23 == 0) out[y] = x + i;
                if (l == 5) out[100 + l * n + y] = in[l * n + y];";
    for gang in [[8, 1, 1], [8, 4, 2], [16, 4, 2]] {
        let mut case = Case::new(body);
        case.range = NdRange { dimensions: 2, ..NdRange::linear(64, 64) };
        (case.range.global_size[1], case.range.local_size[1], case.gang) = (8, 2, Some(gang));
        let function = case.check().function;
        assert_eq!(count(&function, is_gather), 0, "{function}");
    }
}

#[test]
fn only_many_streams_with_work_between_them_are_prefetched() {
    let prefetches = |fields: usize, work: &str| {
        let field = |field| format!("x ^= in[i + {field} * 192]; {work}");
        let body =
            format!("uint x = 1; {} out[i] = x;", (0..fields).map(field).collect::<String>());
        count(&Case::new(&body).check().function, |op, _| op == Op::Prefetch)
    };
    let work = "x = x * x + 3 ^ x >> 7; ".repeat(4);
    assert!(prefetches(20, &work) >= 20);
    assert_eq!([prefetches(3, &work), prefetches(20, "")], [0, 0]);
}

#[test]
fn a_loop_prefetches_if_it_takes_long_steps_through_data_that_it_reads_once() {
    for (statement, prefetches) in [
        ("x += in[k * n + i];", true),
        ("x += *p; p += n;", true),
        ("x += in[k * 16 + i];", false),
        ("x += in[k * k + i];", false),
        ("for (int m = 0; m < n / 20; m++) x += in[m * n + i] ^ k;", false),
    ] {
        let mut case = Case::new(&format!(
            "int x = 0; global int *p = in + i;
             for (int k = 0; k < n / 10; k++) {{ {statement} }}
             out[i] = x;"
        ));
        case.gang = Some([8, 1, 1]);
        let function = case.check().function;
        assert_eq!(count(&function, |op, _| op == Op::Prefetch) > 0, prefetches, "{statement}");
    }
}

#[test]
fn many_masked_gathers_get_no_second_copy() {
    let copies_of_each = |gathers: usize| {
        let chase = "x = in[x & 255]; ".repeat(gathers);
        let mut case = Case::new(&format!("int x = in[i]; if (x & 1) {{ {chase} }} out[i] = x;"));
        case.gang = Some([16, 1, 1]);
        count(&case.check_widest().function, is_gather) / gathers
    };
    assert_eq!(copies_of_each(4), 2 * copies_of_each(20));
    assert!(copies_of_each(20) > 0);
}

#[test]
fn structures_are_transposed() {
    let body = "typedef struct { int a, b, c, d; } record; record r = ((global record *)in)[i];
                for (int k = 0; k < n; k++) r.a ^= r.b * 3 + k, r.b += r.c & 255, r.c = r.d >> 1, r.d = r.a & 4095;
                ((global record *)out)[i] = r;";
    let function = Case::new(body).check().function;
    assert!(
        count(&function, |op, lanes| matches!(op, Op::Load(_)) && lanes == 4) >= 8,
        "{function}"
    );
    assert_eq!(count(&function, is_gather), 0);
}

#[test]
fn an_unsigned_index_may_wrap_in_a_lane_that_is_off() {
    let mut case = Case::new(
        "out[i] = 1; uint before = i - 3u; if (in[i] >= 0 && i >= 3) out[i] = in[before];",
    );
    assert_eq!(count(&case.check().function, is_gather), 0);
    case.largest_buffer = u64::MAX;
    assert_eq!(count(&case.check().function, is_gather), 0);
}

#[test]
fn a_wrapped_index_is_exact_as_data() {
    let mut case = Case::new(
        "uint u = get_global_id(0); ((global long *)out)[u + 9] = (long)u + (long)(int)(u + INT_MAX);",
    );
    case.range.offset[0] = (1 << 32) - 5;
    case.check();
}

#[test]
fn private_arrays_are_interleaved() {
    let body = "int a[100]; for (int k = 0; k < n; k++) a[k] = in[i + k] * 3;
                int sum = 0; for (int k = n - 1; k >= 0; k--) sum = sum / 2 + a[k]; out[i] = sum;";
    assert_plain(&Case::new(body).check());
}

#[test]
fn an_accumulator_in_memory_needs_distinct_buffers() {
    let mut case = Case::new("for (int k = 0; k < n / 10; k++) out[i] += in[i + k * 192];");
    assert!(case.prepared.facts.minds_overlap);
    let apart = case.check().function;
    let stores_in_loop = |block: &cloison_ir::BlockData| {
        let loads = block.insts.iter().filter(|&&it| matches!(apart.op(it), Op::Load(_))).count();
        loads > 0 && block.insts.iter().any(|&it| matches!(apart.op(it), Op::Store(_)))
    };
    assert!(!apart.blocks.items().iter().any(stores_in_loop), "{apart}");

    case = Case::new("for (int k = 0; k < n / 10; k++) out[i] += in[i + k % 2 * 192];");
    case.overlaps = true;
    case.check();
}

#[test]
fn a_loop_that_never_runs_touches_no_memory() {
    Case::new("out[i] = 1; for (int k = n; k < 50; k++) out[n * 100000] += in[n * 200000] + k;")
        .check();
}

#[test]
fn a_shared_counter_is_updated_once_for_a_gang() {
    let lowered =
        Case::new("int x = in[i] * 7 / 3; if (x & 1) out[1 + atomic_inc(out)] = 5;").check();
    assert_remark(&lowered, "vectorised");
    assert_eq!(count(&lowered.function, |op, _| matches!(op, Op::Atomic(_, Space::Global, _))), 1);
}

#[test]
fn gathers_are_reported_by_line() {
    let lowered = Case::new("float x = in[in[i]];\n out[i] = exp(x / 100) + sin(x);").check();
    let gathers: Vec<_> =
        lowered.remarks.iter().filter(|it| it.message.contains("is a gather")).collect();
    assert!(gathers.iter().any(|it| it.loc.line == 4), "{gathers:?}");
}
