//! External layers.

use cloison_tests::Build;

use super::{assert_contains, client, with_mocks};

fn layer(name: &str) -> Build {
    Build::library("loader/layer.c", &format!("lib{name}.so")).define("NAME", format!("{name:?}"))
}

#[test]
fn the_last_loaded_is_outermost_and_is_finalised_first() {
    let old = layer("old").finish();
    let [inner, outer] = ["inner", "outer"].map(|name| layer(name).define("MODERN", 1).finish());
    let sandbox = with_mocks(&["a"]);
    sandbox.write("layers/2.lay", format!("{}\r\n", old.display()));
    sandbox.write("layers/1.lay", inner.to_str().unwrap());
    let run = || {
        let listed = std::env::join_paths([&inner, &outer]).unwrap();
        client(&sandbox, "late_calls")
            .env("OPENCL_LAYER_PATH", "layers")
            .env("OPENCL_LAYERS", listed)
    };
    let calls = "outer\nold\ninner\nhandler 0\ndestructor 0\n";
    assert_eq!(run().succeeds_quietly(), format!("{calls}outer ends\ninner ends\n"));
    assert_eq!(run().env("OCL_ICD_FORCE_LEGACY_TERMINATION", "1").succeeds_quietly(), calls);
}

#[test]
fn an_unusable_layer_is_named_and_left_out() {
    let future = layer("future").define("API_VERSION", 200).finish();
    let listed = std::env::join_paths([future, "/gone.so".into(), layer("fine").finish()]).unwrap();
    let sandbox = with_mocks(&["a"]);
    let run = client(&sandbox, "late_calls").env("OPENCL_LAYERS", listed).succeeds();
    assert_eq!(run.stdout, "fine\nhandler 0\ndestructor 0\n");
    assert_contains(&run.stderr, &["libfuture.so is left out", "/gone.so is left out"]);
}
