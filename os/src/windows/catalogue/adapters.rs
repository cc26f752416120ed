//! Graphics adapters, from the graphics kernel and from DXGI. Their DLLs are loaded only now, so that
//! a program which never calls OpenCL is spared them.

use std::ffi::c_void;
use std::mem::offset_of;
use std::ptr::{NonNull, null_mut};

use windows_sys::Wdk::Graphics::Direct3D::*;
use windows_sys::Win32::Foundation::{LUID, NTSTATUS};
use windows_sys::Win32::System::Registry::{REG_MULTI_SZ, REG_SZ};
use windows_sys::core::{GUID, HRESULT};

use crate::catalogue::{Luid, Value};
use crate::windows::modules::Library;
use crate::windows::wide;

type Call<T> = unsafe extern "system" fn(*mut T) -> NTSTATUS;

pub fn of_kernel(value: &str) -> Option<Vec<(Luid, Value)>> {
    let gdi = Library::of_system("gdi32.dll")?;
    // SAFETY: the functions have these types, and the list has the room that is stated.
    unsafe {
        let list: Call<D3DKMT_ENUMADAPTERS2> = gdi.function(c"D3DKMTEnumAdapters2")?;
        let query: Call<D3DKMT_QUERYADAPTERINFO> = gdi.function(c"D3DKMTQueryAdapterInfo")?;
        let close: Call<D3DKMT_CLOSEADAPTER> = gdi.function(c"D3DKMTCloseAdapter")?;
        // Without a list, the call says how long one may have to be.
        let mut request = D3DKMT_ENUMADAPTERS2::default();
        (list(&mut request) >= 0).then_some(())?;
        let mut adapters = vec![D3DKMT_ADAPTERINFO::default(); request.NumAdapters as usize];
        request.pAdapters = adapters.as_mut_ptr();
        (list(&mut request) >= 0).then_some(())?;
        let describe = |adapter: &D3DKMT_ADAPTERINFO| {
            let read = |kind| read_value(query, adapter.hAdapter, value, kind);
            let value = read(REG_SZ).or_else(|| read(REG_MULTI_SZ)).unwrap_or_default();
            close(&mut D3DKMT_CLOSEADAPTER { hAdapter: adapter.hAdapter });
            (luid(adapter.AdapterLuid), value)
        };
        Some(adapters.iter().take(request.NumAdapters as usize).map(describe).collect())
    }
}

fn luid(luid: LUID) -> Luid {
    (luid.HighPart, luid.LowPart)
}

/// # Safety
/// `query` is `D3DKMTQueryAdapterInfo`.
unsafe fn read_value(
    query: Call<D3DKMT_QUERYADAPTERINFO>,
    adapter: u32,
    name: &str,
    kind: u32,
) -> Option<Value> {
    /// Asks for a path as this container or virtual machine sees it.
    const TRANSLATE_PATH: u32 = 1;
    type Header = D3DDDI_QUERYREGISTRY_INFO;

    let mut header = Header {
        QueryType: D3DDDI_QUERYREGISTRY_ADAPTERKEY,
        ValueType: kind,
        ..Default::default()
    };
    header.QueryFlags.Anonymous.Value = TRANSLATE_PATH;
    header.ValueName.iter_mut().zip(wide(name)).for_each(|(to, from)| *to = from);
    // The value follows the header. The first answer says how long it is.
    let mut room = 0_usize;
    for _ in 0..2 {
        let mut buffer = vec![header; 1 + room.div_ceil(size_of::<Header>())];
        let size = size_of_val(&buffer[..]);
        let mut request = D3DKMT_QUERYADAPTERINFO {
            hAdapter: adapter,
            Type: KMTQAITYPE_QUERYREGISTRY,
            pPrivateDriverData: buffer.as_mut_ptr().cast(),
            PrivateDriverDataSize: size as u32,
        };
        // SAFETY: the buffer has that size, and consists of integers with no padding between them.
        let bytes = unsafe {
            (query(&mut request) >= 0).then_some(())?;
            std::slice::from_raw_parts(buffer.as_ptr().cast::<u8>(), size)
        };
        room = buffer[0].OutputValueSize as usize;
        if buffer[0].Status == D3DDDI_QUERYREGISTRY_STATUS_SUCCESS {
            return Some(Value::decode(kind, bytes[offset_of!(Header, Anonymous)..].get(..room)?));
        } else if buffer[0].Status != D3DDDI_QUERYREGISTRY_STATUS_BUFFER_OVERFLOW {
            break;
        }
    }
    None
}

/// `DXGI_ADAPTER_DESC`.
#[repr(C)]
struct Description {
    name: [u16; 128],
    ids: [u32; 4],
    memory: [usize; 3],
    luid: LUID,
}

/// A COM object, which this releases.
struct Object(NonNull<c_void>);

impl Object {
    /// # Safety
    /// If `make` succeeds, it has stored an object that is ours to release.
    unsafe fn new(make: impl FnOnce(*mut *mut c_void) -> HRESULT) -> Option<Self> {
        let mut object = null_mut();
        let succeeded = make(&mut object) >= 0;
        NonNull::new(object).filter(|_| succeeded).map(Self)
    }

    /// # Safety
    /// The object has a method of type `F` in this slot.
    unsafe fn method<F: Copy>(&self, slot: usize) -> F {
        // SAFETY: the caller's promise. An object starts with a pointer to its methods.
        unsafe { *self.0.cast::<*const F>().read().add(slot) }
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        const RELEASE: usize = 2;
        // SAFETY: every object has this method.
        unsafe {
            self.method::<unsafe extern "system" fn(NonNull<c_void>) -> u32>(RELEASE)(self.0)
        };
    }
}

pub fn of_dxgi() -> Option<Vec<Luid>> {
    const FACTORY: GUID = GUID::from_u128(0x7b7166ec_21c7_44ae_b21a_c9ae321ae369);
    const ENUM_ADAPTERS: usize = 7;
    const GET_DESC: usize = 8;
    type Create = unsafe extern "system" fn(&GUID, *mut *mut c_void) -> HRESULT;
    type EnumAdapters =
        unsafe extern "system" fn(NonNull<c_void>, u32, *mut *mut c_void) -> HRESULT;
    type GetDesc = unsafe extern "system" fn(NonNull<c_void>, *mut Description) -> HRESULT;

    // SAFETY: these are the types and slots of `IDXGIFactory` and `IDXGIAdapter`, and a description
    // is plain data.
    unsafe {
        let create: Create = Library::of_system("dxgi.dll")?.function(c"CreateDXGIFactory")?;
        let factory = Object::new(|it| create(&FACTORY, it))?;
        let enumerate = factory.method::<EnumAdapters>(ENUM_ADAPTERS);
        let adapters = (0..).map_while(|index| Object::new(|it| enumerate(factory.0, index, it)));
        let identify = |adapter: Object| {
            let mut description: Description = std::mem::zeroed();
            (adapter.method::<GetDesc>(GET_DESC)(adapter.0, &mut description) >= 0)
                .then(|| luid(description.luid))
        };
        Some(adapters.filter_map(identify).collect())
    }
}
