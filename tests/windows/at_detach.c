/* A DLL that calls back as it is detached at exit, when Windows has ended all other threads. */
#include <windows.h>

static void (*last_calls)(void);

__declspec(dllexport) void at_detach(void (*function)(void)) { last_calls = function; }

BOOL WINAPI DllMain(HINSTANCE module, DWORD reason, void *reserved) {
    (void)module, (void)reserved;
    if (reason == DLL_PROCESS_DETACH && last_calls) last_calls();
    return TRUE;
}
