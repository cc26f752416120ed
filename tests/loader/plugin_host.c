/* Opens the loader that its argument names, uses it and closes it, many times over, as a program
 * with plug-ins does. Prints the name of the last platform. */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <stdio.h>

enum { ROUNDS = 1000, PLATFORM_NAME = 0x0902 };

static int entries_in(const char *path)
{
    int count = 0;
    DIR *folder = opendir(path);
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

int main(int argc, char **argv)
{
    char name[256] = "none";
    int after_first = 0;
    for (int round = 0; round < ROUNDS && argc > 1; round++) {
        void *loader = dlopen(argv[1], RTLD_NOW), *platforms[16];
        if (!loader)
            return puts(dlerror()), 1;
        int (*list)(unsigned, void **, unsigned *) = dlsym(loader, "clGetPlatformIDs");
        int (*info)(void *, unsigned, size_t, void *, size_t *) = dlsym(loader, "clGetPlatformInfo");
        unsigned count = 0;
        if (list(16, platforms, &count) == 0)
            info(platforms[count - 1], PLATFORM_NAME, sizeof name, name, NULL);
        dlclose(loader);

        int held = entries_in("/proc/self/fd") + entries_in("/proc/self/task");
        if (round > 0 && held != after_first)
            return printf("round %d leaked a thread or a descriptor\n", round), 1;
        after_first = held;
    }
    printf("%s", name);
    return 0;
}
