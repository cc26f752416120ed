/* Runs identities.cl: identities ABSOLUTE_PATH LOCAL_SIZE... */
#include "kernel.h"

enum { ITEMS = 1003 };

int main(int argc, char **argv) {
    static uint64_t values[ITEMS];
    if (argc < 3) return 2;
    open_device();
    cl_kernel kernel = build_kernel("#include \"%s\"\n", argv[1]);
    for (int run = 2; run < argc; run++) {
        size_t local_size = strtoul(argv[run], NULL, 0);
        int lines[ITEMS] = {0};
        for (size_t i = 0; i < ITEMS; i++) values[i] = random_bits();
        Array arrays[] = {{lines, sizeof lines}, {values, sizeof values}};
        run_kernel(kernel, ITEMS, local_size, arrays, 2);
        for (size_t i = 0; i < ITEMS; i++) {
            if (lines[i] == 0) continue;
            fprintf(stderr, "%s:%d fails in work-item %zu with local size %zu\n", argv[1], lines[i],
                    i, local_size);
            return 1;
        }
    }
    return 0;
}
