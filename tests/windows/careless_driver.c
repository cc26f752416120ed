/* Looks like a driver, and as it starts leaves a critical section twice if LEAVE_TWICE is set. */
#include <windows.h>

__declspec(dllexport) void *clGetExtensionFunctionAddress(const char *name)
{
    (void)name;
    return NULL;
}

BOOL WINAPI DllMain(HINSTANCE module, DWORD reason, void *reserved)
{
    static CRITICAL_SECTION section;
    (void)module, (void)reserved;
    if (reason == DLL_PROCESS_ATTACH) {
        InitializeCriticalSection(&section);
        EnterCriticalSection(&section);
        LeaveCriticalSection(&section);
        if (GetEnvironmentVariableA("LEAVE_TWICE", NULL, 0))
            LeaveCriticalSection(&section);
    }
    return TRUE;
}
