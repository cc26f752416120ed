//! Display devices, from the configuration manager.

use std::ptr::null_mut;

use windows_sys::Win32::Devices::DeviceAndDriverInstallation::*;
use windows_sys::Win32::System::Registry::KEY_QUERY_VALUE;

use super::registry::Key;
use super::terminated;
use crate::catalogue::{Device, Value};
use crate::windows::wide;

const DISPLAY_CLASS: &str = "{4d36e968-e325-11ce-bfc1-08002be10318}";

/// Each with its children, but not theirs.
pub fn displays(value: &str) -> Vec<Device> {
    let list = display_ids();
    let ids = list.split_inclusive(|&unit| unit == 0).filter(|id| matches!(id, [_, .., 0]));
    let locate = |id: &[u16]| {
        // SAFETY: the identifier is terminated.
        node(|it| unsafe { CM_Locate_DevNodeW(it, id.as_ptr(), CM_LOCATE_DEVNODE_NORMAL) })
    };
    let with_children = |display| {
        // SAFETY: the call checks the node.
        let first = node(|it| unsafe { CM_Get_Child(it, display, 0) });
        // SAFETY: as above.
        let next = |&child: &u32| node(|it| unsafe { CM_Get_Sibling(it, child, 0) });
        let children = std::iter::successors(first, next).map(|child| describe(child, value));
        Device { children: children.collect(), ..describe(display, value) }
    };
    ids.filter_map(locate).map(with_children).collect()
}

fn node(find: impl FnOnce(&mut u32) -> CONFIGRET) -> Option<u32> {
    let mut node = 0;
    (find(&mut node) == CR_SUCCESS).then_some(node)
}

/// Terminated strings, one after the other.
fn display_ids() -> Vec<u16> {
    let (class, flags) =
        (wide(DISPLAY_CLASS), CM_GETIDLIST_FILTER_CLASS | CM_GETIDLIST_FILTER_PRESENT);
    // A device may arrive between the two calls.
    let attempt = |_| {
        let mut length = 0;
        // SAFETY: the class is terminated, and the list has that much room.
        unsafe {
            CM_Get_Device_ID_List_SizeW(&mut length, class.as_ptr(), flags);
            let mut list = vec![0; length as usize];
            (length != 0
                && CM_Get_Device_ID_ListW(class.as_ptr(), list.as_mut_ptr(), length, flags)
                    == CR_SUCCESS)
                .then_some(list)
        }
    };
    (0..3).find_map(attempt).unwrap_or_default()
}

fn describe(node: u32, value: &str) -> Device {
    let (mut flags, mut problem, mut key, mut class) = (0, 0, null_mut(), [0_u16; 40]);
    let (text, mut size) = (class.as_mut_ptr().cast(), size_of_val(&class) as u32);
    // SAFETY: the calls check the node, and the buffer has that many bytes.
    unsafe {
        CM_Get_DevNode_Registry_PropertyW(node, CM_DRP_CLASSGUID, null_mut(), text, &mut size, 0);
        let status = CM_Get_DevNode_Status(&mut flags, &mut problem, node, 0);
        let opened = CM_Open_DevNode_Key(
            node,
            KEY_QUERY_VALUE,
            0,
            RegDisposition_OpenExisting,
            &mut key,
            CM_REGISTRY_SOFTWARE,
        );
        Device {
            class: String::from_utf16_lossy(terminated(&class)),
            status: (status == CR_SUCCESS).then_some((flags, problem)),
            value: if opened == CR_SUCCESS { Key(key).value(value) } else { Value::None },
            children: Vec::new(),
        }
    }
}
