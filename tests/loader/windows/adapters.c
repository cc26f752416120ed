/* Lists the platforms of a machine with graphics hardware. Wine has none, so OpenCL.dll is given the
 * fakes here, which check their arguments as the system would.
 *
 * The libraries are in the working directory. The kernel knows the adapters "integrated", one with
 * no driver, and "discrete", which DXGI prefers. One display device has "display", another has a
 * software component with "component", and the compatibility pack is in the folder "pack". */
#define CL_TARGET_OPENCL_VERSION 300
#define CONST_VTABLE
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

#include <cfgmgr32.h>
#include <initguid.h>

#include <dxgi.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"
#define MUST(condition) ((condition) ? 0 : (printf("line %d: %s\n", __LINE__, #condition), exit(1), 0))

static int open_objects;

/* Returns the path's size in bytes, with its terminator. */
static DWORD full_path(const WCHAR *name, WCHAR *path)
{
    return (GetFullPathNameW(name, MAX_PATH, path, NULL) + 1) * sizeof *path;
}

/* ---- The graphics kernel ---- */

struct adapter { UINT handle; LUID luid; ULONG sources; BOOL precise; };
struct adapter_list { ULONG count; struct adapter *adapters; };
struct query { UINT handle, type; void *data; UINT size; };
struct registry_query {
    UINT key, flags;
    WCHAR name[MAX_PATH];
    ULONG type, physical_adapter, size, status;
    UINT64 output;
};

static LONG WINAPI list_adapters(struct adapter_list *list)
{
    for (UINT i = 0; list->adapters && i < 3; i++, open_objects++) {
        MUST(i < list->count);
        list->adapters[i] = (struct adapter){.handle = 10 + i, .luid = {100 + i, 1}};
    }
    list->count = list->adapters ? 3 : 8;
    return 0;
}

static LONG WINAPI query_adapter(struct query *query)
{
    struct registry_query *asked = query->data;
    MUST(query->type == 48 && query->size >= sizeof *asked && asked->key == 1 && asked->flags == 1);
    MUST(wcscmp(asked->name, L"OpenCLDriverName") == 0);
    if (query->handle == 11 || asked->type != (query->handle == 10 ? REG_SZ : REG_MULTI_SZ))
        return (LONG)0xC0000034;
    WCHAR path[MAX_PATH + 1] = {0};
    asked->size = full_path(query->handle == 10 ? L"integrated.dll" : L"discrete.dll", path) +
                  (asked->type == REG_MULTI_SZ ? sizeof *path : 0);
    asked->status = query->size < offsetof(struct registry_query, output) + asked->size;
    if (asked->status == 0)
        memcpy((char *)query->data + offsetof(struct registry_query, output), path, asked->size);
    return 0;
}

static LONG WINAPI close_adapter(UINT *handle)
{
    MUST(*handle >= 10 && *handle <= 12);
    return open_objects--, 0;
}

/* ---- DXGI ---- */

static ULONG WINAPI release(void *object) { return open_objects--, 0; }
static HRESULT WINAPI describe(IDXGIAdapter *adapter, DXGI_ADAPTER_DESC *description);
static const IDXGIAdapterVtbl adapter_methods = {.Release = (void *)release, .GetDesc = describe};
static IDXGIAdapter preferred[3] = {{&adapter_methods}, {&adapter_methods}, {&adapter_methods}};

static HRESULT WINAPI describe(IDXGIAdapter *adapter, DXGI_ADAPTER_DESC *description)
{
    *description = (DXGI_ADAPTER_DESC){.AdapterLuid = {102 - (adapter - preferred), 1}};
    return S_OK;
}

static HRESULT WINAPI enumerate(IDXGIFactory *factory, UINT index, IDXGIAdapter **adapter)
{
    return index < 3 ? (open_objects++, *adapter = &preferred[index], S_OK) : DXGI_ERROR_NOT_FOUND;
}

static HRESULT WINAPI create_factory(REFIID kind, void **out)
{
    static const IDXGIFactoryVtbl methods = {.Release = (void *)release, .EnumAdapters = enumerate};
    static IDXGIFactory factory = {&methods};
    MUST(IsEqualGUID(kind, &IID_IDXGIFactory));
    return open_objects++, *out = &factory, S_OK;
}

/* ---- The configuration manager. Nodes 1 to 3 are displays; 4 and 5 are the children of 2. ---- */

static const WCHAR display_ids[] = L"1\0" L"2\0" L"3\0";

static CONFIGRET WINAPI list_size(ULONG *length, const WCHAR *filter, ULONG flags)
{
    MUST(_wcsicmp(filter, L"{4D36E968-E325-11CE-BFC1-08002BE10318}") == 0 && flags == 0x300);
    return *length = ARRAYSIZE(display_ids), CR_SUCCESS;
}

static CONFIGRET WINAPI list_ids(const WCHAR *filter, WCHAR *list, ULONG length, ULONG flags)
{
    ULONG needed;
    MUST(list_size(&needed, filter, flags) == CR_SUCCESS && length >= needed);
    return memcpy(list, display_ids, sizeof display_ids), CR_SUCCESS;
}

static CONFIGRET WINAPI locate(DEVINST *node, WCHAR *id, ULONG flags)
{
    MUST((*node = _wtoi(id)) != 0);
    return CR_SUCCESS;
}

static CONFIGRET WINAPI child(DEVINST *found, DEVINST node, ULONG flags)
{
    return node == 2 ? (*found = 4, CR_SUCCESS) : CR_NO_SUCH_DEVNODE;
}

static CONFIGRET WINAPI sibling(DEVINST *found, DEVINST node, ULONG flags)
{
    return node == 4 ? (*found = 5, CR_SUCCESS) : CR_NO_SUCH_DEVNODE;
}

static CONFIGRET WINAPI status(ULONG *flags, ULONG *problem, DEVINST node, ULONG unused)
{
    *flags = node == 3 ? DN_HAS_PROBLEM : DN_STARTED;
    *problem = node == 3 ? CM_PROB_NEED_RESTART : 0;
    return CR_SUCCESS;
}

static CONFIGRET WINAPI property(DEVINST node, ULONG which, ULONG *type, void *out, ULONG *size, ULONG flags)
{
    MUST(which == CM_DRP_CLASSGUID && *size >= 39 * sizeof(WCHAR));
    wcscpy(out, node == 5 ? L"{5c4c3332-344d-483c-8739-259e934c9cc8}" : L"{4d36e968-e325-11ce-bfc1-08002be10318}");
    return CR_SUCCESS;
}

static CONFIGRET WINAPI open_key(DEVINST node, REGSAM access, ULONG profile, REGDISPOSITION how, HKEY *key, ULONG flags)
{
    MUST(how == RegDisposition_OpenExisting && flags == CM_REGISTRY_SOFTWARE);
    if (node == 2)
        return CR_NO_SUCH_REGISTRY_KEY;
    WCHAR path[MAX_PATH];
    DWORD size = full_path(node == 1 ? L"display.dll" : node == 5 ? L"component.dll" : L"unwanted.dll", path);
    MUST(!RegCreateKeyW(HKEY_CURRENT_USER, L"Software\\CloisonTestDevice", key));
    MUST(!RegSetValueExW(*key, L"OpenCLDriverName", 0, REG_SZ, (BYTE *)path, size));
    return CR_SUCCESS;
}

/* ---- Packages ---- */

static LONG WINAPI packages(const WCHAR *family, UINT32 *count, WCHAR **names, UINT32 *length, WCHAR *text)
{
    MUST(wcscmp(family, L"Microsoft.D3DMappingLayers_8wekyb3d8bbwe") == 0);
    if (*count < 1 || *length < 5)
        return *count = 1, *length = 5, ERROR_INSUFFICIENT_BUFFER;
    return *names = wcscpy(text, L"pack"), ERROR_SUCCESS;
}

static LONG WINAPI package_path(const WCHAR *name, UINT32 *length, WCHAR *path)
{
    MUST(*length >= MAX_PATH);
    return *length = full_path(name, path) / sizeof *path, ERROR_SUCCESS;
}

/* ---- Putting the fakes in OpenCL.dll's way ---- */

static FARPROC WINAPI look_up(HMODULE library, const char *name);

#define FAKE(name, function) {#name, function}
static const struct { const char *name; void *function; } fakes[] = {
    FAKE(D3DKMTEnumAdapters2, list_adapters),     FAKE(D3DKMTQueryAdapterInfo, query_adapter),
    FAKE(D3DKMTCloseAdapter, close_adapter),      FAKE(CreateDXGIFactory, create_factory),
    FAKE(CM_Get_Device_ID_List_SizeW, list_size), FAKE(CM_Get_Device_ID_ListW, list_ids),
    FAKE(CM_Locate_DevNodeW, locate),             FAKE(CM_Get_Child, child),
    FAKE(CM_Get_Sibling, sibling),                FAKE(CM_Get_DevNode_Status, status),
    FAKE(CM_Open_DevNode_Key, open_key),          FAKE(CM_Get_DevNode_Registry_PropertyW, property),
    FAKE(GetPackagesByPackageFamily, packages),   FAKE(GetPackagePathByFullName, package_path),
    FAKE(GetProcAddress, look_up),
};

static void *fake(const char *name)
{
    for (size_t i = 0; i < ARRAYSIZE(fakes); i++)
        if (strcmp(fakes[i].name, name) == 0)
            return fakes[i].function;
    return NULL;
}

static FARPROC WINAPI look_up(HMODULE library, const char *name)
{
    return fake(name) ? (FARPROC)fake(name) : GetProcAddress(library, name);
}

static void replace_imports(char *base)
{
    IMAGE_NT_HEADERS *headers = (void *)(base + ((IMAGE_DOS_HEADER *)base)->e_lfanew);
    IMAGE_IMPORT_DESCRIPTOR *library =
        (void *)(base + headers->OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_IMPORT].VirtualAddress);
    for (; library->Name; library++) {
        void **slot = (void *)(base + library->FirstThunk);
        for (ULONG_PTR *entry = (void *)(base + library->OriginalFirstThunk); *entry; entry++, slot++) {
            void *function = fake(((IMAGE_IMPORT_BY_NAME *)(base + *entry))->Name);
            DWORD before;
            if (function && VirtualProtect(slot, sizeof *slot, PAGE_READWRITE, &before))
                *slot = function;
        }
    }
}

int main(void)
{
    replace_imports((char *)GetModuleHandleA("OpenCL.dll"));
    cl_platform_id platforms[16];
    cl_uint count = 0;
    MUST(clGetPlatformIDs(16, platforms, &count) == CL_SUCCESS && open_objects == 0);
    for (cl_uint i = 0; i < count; i++) {
        char name[64];
        MUST(clGetPlatformInfo(platforms[i], CL_PLATFORM_NAME, sizeof name, name, NULL) == CL_SUCCESS);
        printf("%s%s", i ? "," : "", name);
    }
    return 0;
}
