//! Packing a fill colour into an image's format.

use cloison_api::*;

use crate::raw::transfer::Pattern;

/// `color` holds the bits of four floats, or of four integers if the format stores integers.
pub fn pack(format: cl_image_format, mut color: [u32; 4]) -> Pattern {
    let (order, data_type) = (format.image_channel_order, format.image_channel_data_type);
    if matches!(order, CL_sRGB | CL_sRGBx | CL_sRGBA | CL_sBGRA) {
        for channel in &mut color[..3] {
            *channel = to_srgb(f32::from_bits(*channel)).to_bits();
        }
    }
    let [r, g, b, a] = color;
    let word = |bits: u32, size: usize| bits.to_le_bytes().into_iter().take(size);
    match data_type {
        CL_UNORM_SHORT_565 => word(unorm(r, 5) << 11 | unorm(g, 6) << 5 | unorm(b, 5), 2).collect(),
        CL_UNORM_SHORT_555 => word(unorm(r, 5) << 10 | unorm(g, 5) << 5 | unorm(b, 5), 2).collect(),
        CL_UNORM_INT_101010 => {
            word(unorm(r, 10) << 20 | unorm(g, 10) << 10 | unorm(b, 10), 4).collect()
        }
        CL_UNORM_INT_101010_2 => {
            let bits = unorm(r, 10) << 22 | unorm(g, 10) << 12 | unorm(b, 10) << 2 | unorm(a, 2);
            word(bits, 4).collect()
        }
        _ => {
            let stored = match order {
                CL_A => [a, 0, 0, 0],
                CL_RA => [r, a, 0, 0],
                CL_BGRA | CL_sBGRA => [b, g, r, a],
                CL_ARGB => [a, r, g, b],
                CL_ABGR => [a, b, g, r],
                _ => color,
            };
            let channels = format.channels().unwrap_or(4);
            let size = format.element_size().unwrap_or(16) / channels;
            let channel = |&value: &u32| word(convert(value, data_type, size as u32 * 8), size);
            stored[..channels].iter().flat_map(channel).collect()
        }
    }
}

fn convert(value: u32, data_type: cl_channel_type, bits: u32) -> u32 {
    let largest_signed = i32::MAX >> (32 - bits);
    match data_type {
        CL_UNORM_INT8 | CL_UNORM_INT16 => unorm(value, bits),
        CL_SNORM_INT8 | CL_SNORM_INT16 => {
            let scaled = (f32::from_bits(value) * largest_signed as f32).round_ties_even() as i32;
            scaled.clamp(!largest_signed, largest_signed).cast_unsigned()
        }
        CL_SIGNED_INT8 | CL_SIGNED_INT16 => {
            value.cast_signed().clamp(!largest_signed, largest_signed).cast_unsigned()
        }
        CL_UNSIGNED_INT8 | CL_UNSIGNED_INT16 => value.min((1 << bits) - 1),
        CL_HALF_FLOAT => half::f16::from_f32(f32::from_bits(value)).to_bits().into(),
        _ => value,
    }
}

fn unorm(float: u32, bits: u32) -> u32 {
    let largest = (1 << bits) - 1;
    ((f32::from_bits(float) * largest as f32).round_ties_even() as u32).min(largest)
}

fn to_srgb(linear: f32) -> f32 {
    if linear <= 0.003_130_8 { linear * 12.92 } else { 1.055 * linear.powf(1.0 / 2.4) - 0.055 }
}
