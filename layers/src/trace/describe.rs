//! Calls and their results as text, with flags and constants by name.

use crate::call::{Call, Outcome};
use crate::memory;
use crate::signature::{Parameter, Returns, Role};
use cloison_api::*;

const MAX_ITEMS: usize = 8;
const MAX_CHARACTERS: usize = 400;

/// Whether a call runs the vendor's compiler.
pub fn compiles(call: &Call) -> bool {
    matches!(
        call.function,
        Function::clBuildProgram | Function::clCompileProgram | Function::clLinkProgram
    )
}

fn pointer(address: usize) -> String {
    if address == 0 { "NULL".to_owned() } else { format!("{address:#x}") }
}

fn list(address: usize, count: usize, show: fn(usize) -> String) -> String {
    let items = memory::read_array::<usize>(address, count.min(MAX_ITEMS));
    if items.is_empty() {
        return pointer(address);
    }
    let more = if count > MAX_ITEMS { ", ..." } else { "" };
    format!("[{}{more}]", items.into_iter().map(show).collect::<Vec<_>>().join(", "))
}

fn quoted(text: &str) -> String {
    let more = if text.chars().nth(MAX_CHARACTERS).is_some() { "..." } else { "" };
    format!("{:?}{more}", text.chars().take(MAX_CHARACTERS).collect::<String>())
}

/// A few bytes as the number that they probably are.
fn small_value(address: usize, size: usize) -> Option<String> {
    match size {
        1 => memory::read::<u8>(address).map(|value| value.to_string()),
        2 => memory::read::<u16>(address).map(|value| value.to_string()),
        4 => memory::read::<u32>(address).map(|value| number(value.into())),
        8 => memory::read::<u64>(address).map(number),
        _ => None,
    }
}

fn number(value: u64) -> String {
    if value < 1 << 24 { value.to_string() } else { format!("{value:#x}") }
}

fn properties(call: &Call, keys: Names) -> String {
    let pair = |(key, value): (u64, u64)| {
        let is_flags = key == u64::from(CL_QUEUE_PROPERTIES);
        let value =
            if is_flags { QUEUE_FLAGS.describe_flags(value) } else { format!("{value:#x}") };
        format!("{}: {value}", keys.describe(key as i64))
    };
    format!("{{{}}}", call.properties().into_iter().map(pair).collect::<Vec<_>>().join(", "))
}

/// An input; `None` for what is only an output.
fn input(call: &Call, parameter: &Parameter, word: u64) -> Option<String> {
    let address = word as usize;
    let decimal = |value: usize| value.to_string();
    Some(match parameter.role {
        Role::Out | Role::Errcode | Role::EventOut => return None,
        Role::Number => word.to_string(),
        Role::Named(names) | Role::Query(names) => names.describe(word as i64),
        Role::Flags(names) => names.describe_flags(word),
        Role::Blocking => BOOLEANS.describe(word as i64),
        _ if address == 0 => pointer(0),
        Role::Handles { count, .. } | Role::WaitList { count } => {
            list(address, call.word(count), pointer)
        }
        Role::Array { count } => {
            let has_sizes = parameter.name.contains("size")
                || matches!(parameter.name, "lengths" | "global_offset");
            list(address, call.word(count), if has_sizes { decimal } else { pointer })
        }
        Role::Triple => list(address, 3, decimal),
        Role::Properties(keys) => properties(call, keys),
        Role::String => memory::read_text(address).map_or(pointer(address), |text| quoted(&text)),
        Role::Bytes { size } => small_value(address, call.word(size))
            .map_or(pointer(address), |value| format!("&{value}")),
        Role::ByRef if parameter.name == "format" => match memory::read::<cl_image_format>(address)
        {
            Some(cl_image_format {
                image_channel_order: order,
                image_channel_data_type: channel,
            }) => {
                format!(
                    "{{{}, {}}}",
                    CHANNEL_ORDERS.describe(order),
                    CHANNEL_TYPES.describe(channel)
                )
            }
            None => pointer(address),
        },
        Role::ByRef => match memory::read::<cl_uint>(address) {
            Some(kind) => {
                let sizes =
                    list(address + std::mem::offset_of!(cl_image_desc, image_width), 6, decimal);
                format!("{{{}, {sizes}}}", MEM_OBJECT_TYPES.describe(kind))
            }
            None => pointer(address),
        },
        _ => pointer(address),
    })
}

/// `clCreateBuffer(context=0x5f10, flags=CL_MEM_READ_ONLY, size=64, host_ptr=NULL)`.
pub fn describe_call(call: &Call) -> String {
    let inputs =
        call.signature().parameters.iter().zip(call.arguments).filter_map(|(parameter, word)| {
            Some(format!("{}={}", parameter.name, input(call, parameter, word)?))
        });
    format!("{}({})", call.name(), inputs.collect::<Vec<_>>().join(", "))
}

fn output(call: &Call, parameter: &Parameter, address: usize) -> Option<String> {
    match parameter.role {
        Role::Out => small_value(address, parameter.item_size),
        Role::EventOut => memory::read(address).map(pointer),
        Role::HandlesOut { capacity, total, .. } => {
            let total = memory::read::<cl_uint>(call.word(total)).map_or(1, |total| total as usize);
            Some(list(address, total.min(call.word(capacity)), pointer))
        }
        Role::InfoValue { size } => {
            let size = memory::read::<usize>(call.named("size_ret"))
                .unwrap_or(usize::MAX)
                .min(call.word(size));
            let bytes = memory::read_array::<u8>(address, size.min(MAX_CHARACTERS + 2));
            let length = bytes.iter().position(|&byte| byte == 0).unwrap_or(bytes.len());
            let is_text = length >= 3
                && bytes[..length]
                    .iter()
                    .all(|it| it.is_ascii_graphic() || it.is_ascii_whitespace());
            match std::str::from_utf8(&bytes[..length]) {
                Ok(text) if is_text && (length + 1 == size || !matches!(size, 4 | 8)) => {
                    Some(quoted(text))
                }
                _ => small_value(address, size),
            }
        }
        _ => None,
    }
}

/// `CL_SUCCESS, event=0x5f20`, or the handle that was made.
pub fn describe_result(call: &Call, outcome: Outcome) -> String {
    let mut result = match call.signature().returns {
        Returns::Void => "void".to_owned(),
        Returns::Status => ERRORS.describe(outcome.status),
        _ if outcome.succeeded() || outcome.status == Outcome::UNSET => pointer(outcome.value),
        _ => format!("{}, {}", pointer(outcome.value), ERRORS.describe(outcome.status)),
    };
    for (parameter, address) in call.parameters().filter(|it| it.1 != 0 && outcome.succeeded()) {
        if let Some(value) = output(call, parameter, address) {
            result += &format!(", {}={value}", parameter.name);
        }
    }
    result
}
