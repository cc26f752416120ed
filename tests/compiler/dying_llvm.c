/* Stands in for an LLVM that takes its process down. */
#include <stdlib.h>

__attribute__((constructor)) static void die(void) { abort(); }
