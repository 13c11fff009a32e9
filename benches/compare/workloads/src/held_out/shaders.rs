//! `naga`, as a type checker: a shader in WGSL is parsed, typed and validated. An operation is one
//! function.

use std::hint::black_box;

use naga::valid::{Capabilities, ValidationFlags, Validator};

use crate::Load;
use crate::random::Random;

const FUNCTIONS: usize = 400;

/// Each function has a structure of its own, and calls earlier ones.
fn shader(random: &mut Random) -> String {
    let mut text = "fn shade0(at: vec3f, depth: i32) -> vec3f { return at; }\n".to_owned();
    for index in 1..FUNCTIONS {
        let step = |step| {
            let (callee, weight) = (random.below(index), random.below(100));
            format!(
                "let ray{step} = normalize(light.position - at) * {weight}.5;\n\
                 if dot(ray{step}, sum) > light.power {{ sum += shade{callee}(ray{step}.zyx, depth - 1); }}\n"
            )
        };
        let steps: String = (0..1 + index % 8).map(step).collect();
        text += &format!(
            "struct Light{index} {{ position: vec3f, power: f32 }}\n\
             fn shade{index}(at: vec3f, depth: i32) -> vec3f {{\n\
             let light = Light{index}(vec3f(1, 2, {index}), 0.5); var sum = vec3f();\n\
             for (var i = 0; i < depth; i++) {{\n{steps}}}\n\
             return clamp(sum, vec3f(0), vec3f(1)); }}\n"
        );
    }
    text
}

pub fn run(load: Load) -> usize {
    load.on_each_thread(|index| {
        let text = shader(&mut Random::new(index));
        let repetitions = load.share(10);
        for _ in 0..repetitions {
            let module = naga::front::wgsl::parse_str(black_box(&text)).unwrap();
            Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module).unwrap();
            assert_eq!(module.functions.len(), FUNCTIONS, "a function was lost");
        }
        repetitions * FUNCTIONS
    })
}
