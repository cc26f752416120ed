/* What becomes of a host process, and of its application. The built-in device is the vendor. */
#include "../../proxy/check.h"

/* The system's header has a constant of this name. */
#pragma push_macro("TRUE")
#undef TRUE
#include <windows.h>
#pragma pop_macro("TRUE")

#include <tlhelp32.h>

static HANDLE host_of(DWORD application)
{
    HANDLE list = CreateToolhelp32Snapshot(TH32CS_SNAPPROCESS, 0);
    PROCESSENTRY32 entry = {.dwSize = sizeof entry};
    TRUE(Process32First(list, &entry));
    while (entry.th32ParentProcessID != application || strcmp(entry.szExeFile, "cloison-host.exe"))
        TRUE(Process32Next(list, &entry));
    return OpenProcess(PROCESS_ALL_ACCESS, 0, entry.th32ProcessID);
}

static atomic_int final_status = 1;

static void CL_CALLBACK on_end(cl_event event UNUSED, cl_int status, void *user UNUSED)
{
    final_status = status;
}

static void killed(void)
{
    open_device("Cloison");
    cl_event gate = MADE(clCreateUserEvent, context), marker;
    OK(clEnqueueMarkerWithWaitList(queue, 1, &gate, &marker));
    OK(clSetEventCallback(marker, CL_COMPLETE, on_end, NULL));
    TRUE(TerminateProcess(host_of(GetCurrentProcessId()), 7));
    SOON(messages == 1 && final_status == CL_OUT_OF_RESOURCES);
    EQUAL(clWaitForEvents(1, &marker), CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
    EQUAL(status_of(marker), CL_OUT_OF_RESOURCES);
    EQUAL(clFinish(queue), CL_OUT_OF_RESOURCES);
    OK(clReleaseEvent(marker) | clReleaseEvent(gate) | clReleaseCommandQueue(queue));
    puts(last_message);
}

static void restarted(void)
{
    killed();
    context = MADE(clCreateContext, NULL, 1, &device, NULL, NULL);
    OK(clFinish(MADE(clCreateCommandQueue, context, device, 0)));
}

static void wild_kernel(void)
{
    open_device("Cloison");
    cl_kernel kernel = MADE(clCreateKernel, build("kernel void k(global int *p) { *p = 1; }"), "k");
    OK(clSetKernelArg(kernel, 0, sizeof(cl_mem), NULL));
    clEnqueueTask(queue, kernel, NO_EVENTS);
    EQUAL(clFinish(queue), CL_OUT_OF_RESOURCES);
    puts(last_message);
}

/* A host that held the writing end of this pipe would keep the read from failing. */
static void pipe_closes(void)
{
    HANDLE reading, writing;
    SECURITY_ATTRIBUTES inherited = {sizeof inherited, NULL, 1};
    TRUE(CreatePipe(&reading, &writing, &inherited, 0));
    open_device("Cloison");
    TRUE(host_of(GetCurrentProcessId()) && CloseHandle(writing));
    TRUE(!PeekNamedPipe(reading, NULL, 0, NULL, NULL, NULL) && GetLastError() == ERROR_BROKEN_PIPE);
}

/* Stops its host, which then cannot notice anything, and waits to be killed. */
static void victim(void)
{
    open_device("Cloison");
    HANDLE list = CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0);
    HANDLE host = host_of(GetCurrentProcessId());
    THREADENTRY32 entry = {.dwSize = sizeof entry};
    for (BOOL found = Thread32First(list, &entry); found; found = Thread32Next(list, &entry))
        if (entry.th32OwnerProcessID == GetProcessId(host))
            TRUE(SuspendThread(OpenThread(THREAD_SUSPEND_RESUME, 0, entry.th32ThreadID)) == 0);
    TRUE(SetEvent(CreateEventA(NULL, 0, 0, "cloison-test-victim")));
    Sleep(INFINITE);
}

static void orphan(void)
{
    char program[MAX_PATH], line[] = "hosts victim";
    STARTUPINFOA startup = {.cb = sizeof startup};
    PROCESS_INFORMATION child;
    HANDLE ready = CreateEventA(NULL, 0, 0, "cloison-test-victim");
    TRUE(GetModuleFileNameA(NULL, program, sizeof program));
    TRUE(CreateProcessA(program, line, NULL, NULL, 1, 0, NULL, NULL, &startup, &child));
    EQUAL(WaitForMultipleObjects(2, (HANDLE[]){ready, child.hProcess}, 0, INFINITE), WAIT_OBJECT_0);
    HANDLE host = host_of(child.dwProcessId);
    TRUE(TerminateProcess(child.hProcess, 1));
    EQUAL(WaitForSingleObject(host, 30000), WAIT_OBJECT_0);
}

int main(int argc, char **argv)
{
#define SCENE(name) if (argc > 1 && strcmp(argv[1], #name) == 0) return name(), 0;
    SCENE(killed) SCENE(restarted) SCENE(wild_kernel) SCENE(pipe_closes) SCENE(victim) SCENE(orphan)
    return 2;
}
