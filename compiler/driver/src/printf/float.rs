//! The digits of floating-point numbers.

const FRACTION_BITS: u32 = 52;

pub fn widen(bits: u64, lane_bytes: usize) -> f64 {
    match lane_bytes {
        2 => half::f16::from_bits(bits as u16).to_f64(),
        4 => f32::from_bits(bits as u32).into(),
        _ => f64::from_bits(bits),
    }
}

/// A finite number without its sign or `0x`, in lower case. `alternate` is the `#` flag.
pub fn digits(number: f64, conversion: u8, precision: Option<usize>, alternate: bool) -> String {
    let places = precision.unwrap_or(6);
    let (mut digits, exponent) = match conversion {
        b'a' => hexadecimal(number, precision),
        b'e' => scientific(number, places),
        b'f' => (format!("{number:.places$}"), String::new()),
        _ => general(number, places.max(1), alternate),
    };
    if alternate && !digits.contains('.') {
        digits.push('.');
    }
    digits + &exponent
}

fn decimal(number: f64, places: usize) -> (String, i32) {
    let text = format!("{number:.places$e}");
    let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    (digits.into(), exponent.parse().unwrap_or(0))
}

fn scientific(number: f64, places: usize) -> (String, String) {
    let (digits, exponent) = decimal(number, places);
    (digits, format!("e{exponent:+03}"))
}

fn general(number: f64, significant: usize, keeps_zeros: bool) -> (String, String) {
    let (digits, exponent) = match decimal(number, significant - 1).1 {
        exponent if (-4..significant as i32).contains(&exponent) => {
            (format!("{number:.*}", (significant as i32 - 1 - exponent) as usize), String::new())
        }
        _ => scientific(number, significant - 1),
    };
    (if keeps_zeros { digits } else { trimmed(&digits) }, exponent)
}

fn trimmed(digits: &str) -> String {
    if digits.contains('.') { digits.trim_end_matches('0').trim_end_matches('.') } else { digits }
        .into()
}

fn hexadecimal(number: f64, precision: Option<usize>) -> (String, String) {
    const PLACES: usize = FRACTION_BITS as usize / 4;
    let (field, fraction) = (number.to_bits() >> FRACTION_BITS, (1 << FRACTION_BITS) - 1);
    let mut significand = number.to_bits() & fraction | field.min(1) << FRACTION_BITS;
    let exponent = if number == 0.0 { 0 } else { field.max(1) as i32 - 1023 };
    let dropped = 4 * PLACES.saturating_sub(precision.unwrap_or(PLACES));
    if dropped > 0 {
        significand += (1 << (dropped - 1)) - 1 + (significand >> dropped & 1);
    }
    let digits = format!("{:x}.{:0PLACES$x}", significand >> FRACTION_BITS, significand & fraction);
    let digits = match precision {
        None => trimmed(&digits),
        Some(0) => digits[..1].into(),
        Some(places) => format!("{digits:0<length$.length$}", length = places + 2),
    };
    (digits, format!("p{exponent:+}"))
}
