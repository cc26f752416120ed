/* Sets the machine up as its options say, and runs the program that follows "--":
 *
 *   vendor DLL NUMBER, layer DLL NUMBER   a value in that key of HKLM; the keys are emptied first
 *   user-vendor DLL                       a value in HKCU's key of vendors
 *   elevated                              keeps this program's rights, instead of limiting them
 *
 * The working directory's "local", "roaming" and "data" become the user's and the machine's folders. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

#define VENDORS "SOFTWARE\\Khronos\\OpenCL\\Vendors"
#define LAYERS "SOFTWARE\\Khronos\\OpenCL\\Layers"
#define MUST(condition) ((condition) ? 0 : (fprintf(stderr, "failed: %s\n", #condition), exit(99), 0))

static void set(HKEY root, const WCHAR *key, const WCHAR *name, DWORD number)
{
    MUST(RegSetKeyValueW(root, key, name, REG_DWORD, &number, sizeof number) == ERROR_SUCCESS);
}

static void set_folder(const char *variable, const char *name)
{
    char path[MAX_PATH];
    MUST(GetFullPathNameA(name, sizeof path, path, NULL) && SetEnvironmentVariableA(variable, path));
}

int wmain(int argc, WCHAR **argv)
{
    HANDLE token;
    MUST(OpenProcessToken(GetCurrentProcess(), TOKEN_ALL_ACCESS, &token));
    RegDeleteKeyA(HKEY_LOCAL_MACHINE, VENDORS);
    RegDeleteKeyA(HKEY_LOCAL_MACHINE, LAYERS);
    RegDeleteKeyA(HKEY_CURRENT_USER, VENDORS);
    TOKEN_ELEVATION_TYPE wanted = TokenElevationTypeLimited, type;
    for (int i = 1; i < argc && wcscmp(argv[i], L"--") != 0; i++) {
        if (wcscmp(argv[i], L"vendor") == 0)
            set(HKEY_LOCAL_MACHINE, L"" VENDORS, argv[i + 1], _wtoi(argv[i + 2])), i += 2;
        else if (wcscmp(argv[i], L"layer") == 0)
            set(HKEY_LOCAL_MACHINE, L"" LAYERS, argv[i + 1], _wtoi(argv[i + 2])), i += 2;
        else if (wcscmp(argv[i], L"user-vendor") == 0)
            set(HKEY_CURRENT_USER, L"" VENDORS, argv[++i], 0);
        else
            MUST(wcscmp(argv[i], L"elevated") == 0), wanted = TokenElevationTypeFull;
    }
    /* Wine hands out either of an administrator's two tokens, and versions start with either. */
    DWORD size, status;
    MUST(GetTokenInformation(token, TokenElevationType, &type, sizeof type, &size));
    if (type != wanted)
        MUST(GetTokenInformation(token, TokenLinkedToken, &token, sizeof token, &size));
    set_folder("LOCALAPPDATA", "local");
    set_folder("APPDATA", "roaming");
    set_folder("ProgramData", "data");

    STARTUPINFOW startup = {.cb = sizeof startup};
    PROCESS_INFORMATION child;
    WCHAR *line = wcsstr(GetCommandLineW(), L" -- ") + 4;
    MUST(CreateProcessAsUserW(token, NULL, line, NULL, NULL, TRUE, 0, NULL, NULL, &startup, &child));
    WaitForSingleObject(child.hProcess, INFINITE);
    MUST(GetExitCodeProcess(child.hProcess, &status));
    return status;
}
